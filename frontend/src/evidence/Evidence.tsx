/** A query with its rows and chart, which can be edited and run again where it stands. */
import { useMutation } from "@tanstack/react-query";
import { Download, Pencil, Play, Square, Undo2 } from "lucide-react";
import { lazy, useEffect, useRef, useState } from "react";
import { type Api, api, call, INLINE } from "../api/client";
import { Button, CopyButton } from "../ui/Buttons";
import { count, download, duration } from "../ui/format";
import { Boundary, Problem } from "../ui/States";
import { toast } from "../ui/Toasts";
import { ChartPanel } from "./ChartPanel";
import Code from "./Code";
import { Grid } from "./Grid";

const Editor = lazy(() => import("./Editor"));

type Run = Api["EditorResult"];

/** A chat's step, which has run already, or else the text that the editor's own page starts with. */
type Props =
  { first: Run } | { first?: undefined; database: string; initial: string; onChange: (text: string) => void };

export default function Evidence(props: Props) {
  const { first } = props;
  const database = props.first ? props.first.result.database : props.database;
  const [text, setText] = useState(props.first ? props.first.result.query : props.initial);
  const [editing, setEditing] = useState(!first);
  const [rerun, setRerun] = useState<Run & { number: number }>();
  const stopper = useRef<AbortController>(null);
  useEffect(() => () => stopper.current?.abort(), []);

  const running = useMutation({
    mutationFn() {
      stopper.current = new AbortController(); // a hang-up cancels the query
      return call(
        api.POST("/api/v1/query", { body: { query: text, database, limit: 1000 }, signal: stopper.current.signal }),
      );
    },
    onSuccess: (run) => setRerun({ ...run, number: (rerun?.number ?? 0) + 1 }),
    ...INLINE,
  });
  const run = () => text.trim() && !running.isPending && running.mutate();
  function write(typed: string) {
    setText(typed);
    if (!props.first) props.onChange(typed);
  }
  function revert() {
    stopper.current?.abort();
    running.reset();
    // The edited text is kept, for the next edit.
    setEditing(false);
    setRerun(undefined);
  }
  const original = first?.result.query ?? "";
  const shown = running.error ? undefined : (rerun ?? first);

  return (
    <section className="evidence" aria-label="Query">
      {editing ? (
        <Boundary fallback={<Code language="sql" text={text} />}>
          <Editor initial={text} database={database} onChange={write} onRun={run} />
        </Boundary>
      ) : (
        <Code language="sql" text={original} />
      )}
      <div className="toolbar">
        {editing && (
          <Button
            icon={running.isPending ? Square : Play}
            className={running.isPending ? "small" : "primary small"}
            disabled={!text.trim() && !running.isPending}
            onClick={running.isPending ? () => stopper.current?.abort() : run}
          >
            {running.isPending ? "Cancel" : "Run"}
          </Button>
        )}
        <p role={editing ? "status" : undefined}>{running.isPending ? "Running…" : shown && summary(shown)}</p>
        {first && (
          <Button
            icon={editing ? Undo2 : Pencil}
            className="quiet small"
            onClick={editing ? revert : () => setEditing(true)}
          >
            {editing ? "Back to the original" : "Edit SQL"}
          </Button>
        )}
        {shown && <Export result={shown.result} format="csv" />}
        {shown && <Export result={shown.result} format="xlsx" />}
        <CopyButton text={editing ? text : original} label="Copy the SQL" />
      </div>
      <Problem>{running.error?.name === "AbortError" ? "You cancelled the query." : running.error?.message}</Problem>
      {shown && <Rows key={rerun?.number} result={shown.result} />}
      {first && rerun && shown && (
        <p className="foot">These are the rows of your own run. The answer was written from the original.</p>
      )}
    </section>
  );
}

function summary({ result: { rowCount, truncated, offset, database }, durationMs }: Run) {
  const rows =
    offset && rowCount
      ? `Rows ${offset + 1} to ${offset + rowCount}`
      : `${truncated ? "First " : ""}${count(rowCount, "row")}`;
  return [rows, durationMs && duration(durationMs), database].filter(Boolean).join(" · ");
}

function Rows({ result }: { result: Api["Result"] }) {
  return (
    <>
      <ChartPanel result={result} />
      {result.columns.length > 0 && <Grid result={result} />}
      {!result.rows.length && <p className="foot">The query returned no rows.</p>}
      {result.unmatched && <p className="foot warn">{result.note}</p>}
      {result.truncated && (
        <p className="foot warn">
          There are more rows than these {result.rowCount.toLocaleString("en")}. Sorting and the chart cover only those
          shown; download the result for the rest.
        </p>
      )}
    </>
  );
}

function Export({ result: { query, database }, format }: { result: Api["Result"]; format: "csv" | "xlsx" }) {
  const writing = useMutation({
    mutationFn: () => call(api.POST("/api/v1/exports", { body: { query, database, format } })),
    onSuccess({ url, notes }) {
      download(url);
      for (const note of notes) toast(note);
    },
  });
  const name = format.toUpperCase();
  return (
    <Button
      icon={Download}
      className="quiet small"
      title={`Run it again, and download every row as ${name}`}
      disabled={writing.isPending}
      onClick={() => writing.mutate()}
    >
      {writing.isPending ? "Writing…" : name}
    </Button>
  );
}
