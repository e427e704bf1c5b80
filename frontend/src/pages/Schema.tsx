import { Tabs } from "@base-ui/react/tabs";
import { ArrowLeft, Eye, KeyRound, Play, Table2, TableProperties } from "lucide-react";
import { useDeferredValue, useState } from "react";
import { Link, useSearchParams } from "wouter";
import type { Api } from "../api/client";
import { useDatabase, useSchema } from "../api/resources";
import { PageHeader } from "../shell/Shell";
import { DatabasePicker, SearchBox } from "../ui/Fields";
import { count } from "../ui/format";
import { Empty, Loaded } from "../ui/States";
import { NoDatabase } from "./NoDatabase";
import { AddNote, AllNotes, NotesOn, useNotes } from "./schema/Notes";
import { Queries } from "./schema/Queries";

type Table = Api["Table"];

const MOST_LISTED = 500;
const folded = (text: string) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const linkTo = (sqlName: string) => `/schema?table=${encodeURIComponent(sqlName)}`;

export default function Schema() {
  const [database, pick] = useDatabase();
  return (
    <>
      <PageHeader title="Schema">
        <DatabasePicker value={database} onChange={pick} />
      </PageHeader>
      {database ? <Views key={database} database={database} /> : <NoDatabase />}
    </>
  );
}

function Views({ database }: { database: string }) {
  const schema = useSchema(database);
  const [query, setQuery] = useSearchParams();
  const view = ["notes", "verified"].find((one) => one === query.get("view")) ?? "tables";
  return (
    <Tabs.Root className="schema-views" value={view} onValueChange={(view) => setQuery({ view })}>
      <Tabs.List className="tabs" aria-label="View">
        <Tabs.Tab value="tables">Tables</Tabs.Tab>
        <Tabs.Tab value="notes">Notes</Tabs.Tab>
        <Tabs.Tab value="verified">Verified queries</Tabs.Tab>
      </Tabs.List>
      <Tabs.Panel value="tables" className="schema-views">
        <Loaded query={schema}>{({ tables }) => <Browser database={database} tables={tables} />}</Loaded>
      </Tabs.Panel>
      <Tabs.Panel value="notes" className="scroller">
        <div className="column wide stack">
          <AllNotes database={database} />
        </div>
      </Tabs.Panel>
      <Tabs.Panel value="verified" className="scroller">
        <div className="column wide stack">
          <Queries database={database} />
        </div>
      </Tabs.Panel>
    </Tabs.Root>
  );
}

function Browser({ database, tables }: { database: string; tables: Table[] }) {
  const { notes = [], mayCurate = false } = useNotes(database).data ?? {};
  const [typed, setTyped] = useState("");
  const words = folded(useDeferredValue(typed)).split(/\s+/).filter(Boolean);
  const mentions = (...texts: (string | undefined)[]) => words.some((word) => folded(texts.join(" ")).includes(word));
  const matching = tables
    .filter((table) => {
      const text = words.length
        ? folded(
            [
              table.sqlName,
              table.comment,
              ...notes.filter((note) => note.table === table.sqlName).map((note) => note.text),
              ...(table.columns ?? []).flatMap(({ name, comment }) => [name, comment]),
            ].join(" "),
          )
        : "";
      return words.every((word) => text.includes(word));
    })
    .sort((one, other) => +mentions(other.sqlName) - +mentions(one.sqlName));
  const [query] = useSearchParams();
  const chosen = tables.find(({ sqlName }) => sqlName === query.get("table"));
  const shown = chosen ?? matching[0];
  if (!tables.length) return <Empty icon={TableProperties} title="This database has no table that you can read" />;
  return (
    <div className="schema" data-chosen={chosen ? "" : undefined}>
      <nav aria-label="Tables">
        <SearchBox label="Search tables and columns" value={typed} onChange={setTyped} />
        <ul>
          {matching.slice(0, MOST_LISTED).map((table) => (
            <li key={table.sqlName}>
              <Link href={linkTo(table.sqlName)} className="place" aria-current={table === shown ? "true" : undefined}>
                {table.kind.endsWith("view") ? <Eye /> : <Table2 />} <span className="clipped">{table.sqlName}</span>
              </Link>
            </li>
          ))}
        </ul>
        <p className="hint" role="status">
          {matching.length ? count(matching.length, "table") : "Nothing has those words."}
          {matching.length > MOST_LISTED && `, of which the first ${MOST_LISTED} are listed. Search for the others.`}
        </p>
      </nav>
      {shown && <Details key={shown.sqlName} table={shown} {...{ mentions, database, notes, mayCurate }} />}
    </div>
  );
}

type Detailed = {
  table: Table;
  mentions: (...texts: (string | undefined)[]) => boolean;
  database: string;
  notes: Api["Note"][];
  mayCurate: boolean;
};

function Details({ table, mentions, ...noted }: Detailed) {
  const { database, mayCurate } = noted;
  const { sqlName, columns = [], primaryKey = [], foreignKeys = [], referencedBy = [] } = table;
  const facts = [
    table.kind,
    table.rowEstimate != null && `about ${count(table.rowEstimate, "row")}`,
    table.partitionCount && count(table.partitionCount, "partition"),
  ];
  const joins = [
    ...foreignKeys.map((key) => [key.targetTable, key] as const),
    ...referencedBy.filter((key) => key.table !== sqlName).map((key) => [key.table, key] as const),
  ];
  return (
    <section className="scroller" aria-label={sqlName} tabIndex={0}>
      <div className="column wide stack">
        <Link href="/schema" className="back">
          <ArrowLeft /> All tables
        </Link>
        <div className="row wrap between">
          <div className="grow">
            <h2>{sqlName}</h2>
            <p className="hint">{facts.filter(Boolean).join(" · ")}</p>
          </div>
          {mayCurate && <AddNote database={database} table={sqlName} />}
          <Link href="/sql" state={{ sql: `SELECT *\nFROM ${sqlName}\nLIMIT 100` }} className="button">
            <Play /> Query it
          </Link>
        </div>
        {table.comment && <p className="plain">{table.comment}</p>}
        <NotesOn {...noted} table={sqlName} />
        <div className="table-scroll" tabIndex={0}>
          <table className="listing">
            <thead>
              <tr>
                <th>Column</th>
                <th>Type</th>
                <th>Comment</th>
              </tr>
            </thead>
            <tbody>
              {columns.map(({ name, type, nullable, comment, labels }) => (
                <tr key={name} data-match={mentions(name, comment) || undefined}>
                  <th scope="row">
                    <code>{name}</code>{" "}
                    {primaryKey.includes(name) && <KeyRound role="img" aria-label="primary key" aria-hidden={false} />}
                  </th>
                  <td className="unbroken">
                    <code>{type}</code> {nullable === false && <small>not null</small>}
                  </td>
                  <td>
                    <div className="row">
                      <div className="grow">
                        {comment} {labels && <small>One of: {labels.join(", ")}</small>}
                      </div>
                      {mayCurate && <AddNote database={database} table={sqlName} column={name} />}
                    </div>
                    <NotesOn {...noted} table={sqlName} column={name} />
                  </td>
                </tr>
              ))}
            </tbody>
          </table>
        </div>
        {joins.length > 0 && <h3>Joins</h3>}
        <ul className="line" aria-label="Joins">
          {joins.map(([other, key], index) => (
            <li key={index}>
              <Link href={linkTo(other)}>{other}</Link>
              <p className="hint">
                <code>
                  {key.columns
                    .map((name, at) => `${key.table}.${name} = ${key.targetTable}.${key.targetColumns[at]}`)
                    .join(" AND ")}
                </code>
              </p>
            </li>
          ))}
        </ul>
      </div>
    </section>
  );
}
