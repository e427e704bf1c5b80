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

type Table = Api["Table"];

const MOST_LISTED = 500;
const folded = (text: string) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();
const linkTo = (sqlName: string) => `/schema?table=${encodeURIComponent(sqlName)}`;

export default function Schema() {
  const [database, pick] = useDatabase();
  const schema = useSchema(database);
  return (
    <>
      <PageHeader title="Schema">
        <DatabasePicker value={database} onChange={pick} />
      </PageHeader>
      {database ? <Loaded query={schema}>{({ tables }) => <Browser tables={tables} />}</Loaded> : <NoDatabase />}
    </>
  );
}

function Browser({ tables }: { tables: Table[] }) {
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
      {shown && <Details key={shown.sqlName} table={shown} mentions={mentions} />}
    </div>
  );
}

function Details({ table, mentions }: { table: Table; mentions: (...texts: (string | undefined)[]) => boolean }) {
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
          <div>
            <h2>{sqlName}</h2>
            <p className="hint">{facts.filter(Boolean).join(" · ")}</p>
          </div>
          <Link href="/sql" state={{ sql: `SELECT *\nFROM ${sqlName}\nLIMIT 100` }} className="button">
            <Play /> Query it
          </Link>
        </div>
        {table.comment && <p className="plain">{table.comment}</p>}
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
                    {comment} {labels && <small>One of: {labels.join(", ")}</small>}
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
