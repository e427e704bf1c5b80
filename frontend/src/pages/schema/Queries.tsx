import { useMutation, useQuery } from "@tanstack/react-query";
import { BadgeCheck, Pencil, Play, Plus, Trash2, TriangleAlert } from "lucide-react";
import { useState } from "react";
import { Link } from "wouter";
import { type Api, api, cache, call } from "../../api/client";
import Code from "../../evidence/Code";
import { Button, IconButton } from "../../ui/Buttons";
import { day } from "../../ui/format";
import { Confirm } from "../../ui/Overlays";
import { Empty, Loaded } from "../../ui/States";
import { ALL, ONE, QueryForm } from "./QueryForm";

export function Queries({ database }: { database: string }) {
  const [adding, setAdding] = useState(false);
  const listing = useQuery({
    queryKey: ["verified", database],
    queryFn: () => call(api.GET(ALL, { params: { path: { database } } })),
  });
  return (
    <Loaded query={listing}>
      {({ queries, mayCurate }) => (
        <>
          <div className="row wrap between">
            <p className="hint">Models are offered these for similar questions. An answer that uses one says so.</p>
            {mayCurate && (
              <Button icon={Plus} onClick={() => setAdding(true)}>
                Add a query
              </Button>
            )}
          </div>
          {!queries.length && <Empty icon={BadgeCheck} title="No verified queries yet" />}
          {queries.map((query) => (
            <Query key={query.id} {...{ database, query, mayCurate }} />
          ))}
          {adding && <QueryForm database={database} onClose={() => setAdding(false)} />}
        </>
      )}
    </Loaded>
  );
}

function Query({ database, query, mayCurate }: { database: string; query: Api["VerifiedQuery"]; mayCurate: boolean }) {
  const [doing, setDoing] = useState<"editing" | "deleting">();
  const close = () => setDoing(undefined);
  const remove = useMutation({
    mutationFn: () => call(api.DELETE(ONE, { params: { path: { database, id: query.id } } })),
    onSettled: () => cache.invalidateQueries({ queryKey: ["verified", database] }),
  });
  return (
    <article className="verified-query stack tight" aria-label={query.question}>
      <div className="row">
        <h2 className="grow plain" dir="auto">
          {query.question}
        </h2>
        <Link href="/sql" state={{ sql: query.exampleSql }} className="button small">
          <Play /> Try it
        </Link>
        {mayCurate && <IconButton icon={Pencil} label="Edit the query" onClick={() => setDoing("editing")} />}
        {mayCurate && <IconButton icon={Trash2} label="Delete the query" onClick={() => setDoing("deleting")} />}
      </div>
      {query.problem && (
        <div className="notice warn">
          <TriangleAlert /> <p>Withheld until it fits the schema again: {query.problem}</p>
        </div>
      )}
      <Code language="sql" text={query.sql} />
      {query.parameters.map(({ name, type, example, description }, index) => (
        <p key={name} className="hint plain">
          <code>
            ${index + 1} {name} {type}
          </code>
          , such as {example}. {description}
        </p>
      ))}
      <small className="plain">
        Verified by {query.verifiedBy} · {day(query.verifiedAt)}
        {query.toolName && ` · Published as the tool ${query.toolName}`}
      </small>
      {doing === "editing" && <QueryForm database={database} query={query} onClose={close} />}
      {doing === "deleting" && (
        <Confirm title="Delete this query?" action="Delete" onConfirm={remove.mutate} onClose={close}>
          Models will no longer be offered it{query.toolName && `, and the tool ${query.toolName} will be gone`}.
        </Confirm>
      )}
    </article>
  );
}
