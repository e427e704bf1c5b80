import { lazy, useMemo, useState } from "react";
import type { Api } from "../api/client";
import { Picker } from "../ui/Fields";
import { Boundary } from "../ui/States";
import { useVisible } from "../ui/visibility";
import { isKey, isPeriod, type Kind, numericPlaces, plot, type Spec, suggest } from "./charting";
import { grouped } from "./values";

const Canvas = lazy(() => import("./Canvas"));

const KINDS = Object.entries({ none: "None", line: "Line", bar: "Bar", scatter: "Scatter", number: "Number" });

export function ChartPanel({ result }: { result: Api["Result"] }) {
  const [spec, setSpec] = useState(() => suggest(result));
  const { kind } = spec;
  if (spec.y < 0 || !result.rows.length) return null;
  const named = (at: number) => [`${at}`, result.columns[at]?.name ?? "None"] as const;
  const every = [...result.columns.keys()];
  const column = (label: string, field: "x" | "y" | "series", places: number[]) => (
    <Picker
      label={label}
      value={`${spec[field]}`}
      options={places.map(named)}
      onChange={(at) => setSpec({ ...spec, [field]: Number(at) })}
    />
  );
  const drawn = kind !== "none" && kind !== "number";
  return (
    <div className="chart">
      {result.columns.length * result.rows.length > 1 && (
        <div className="row wrap">
          <Picker
            label="Chart"
            value={kind}
            options={KINDS}
            onChange={(chosen) => setSpec({ ...spec, kind: chosen as Kind })}
          />
          {drawn && column("X", "x", every)}
          {kind !== "none" && column(drawn ? "Y" : "Value", "y", numericPlaces(result))}
          {drawn && every.length > 2 && column("Series", "series", [-1, ...every])}
        </div>
      )}
      {kind === "number" && <BigNumber result={result} at={spec.y} />}
      {drawn && <Drawing result={result} spec={spec} />}
    </div>
  );
}

function BigNumber({ result: { columns, rows }, at }: { result: Api["Result"]; at: number }) {
  const [row = []] = rows;
  const name = columns[at]?.name ?? "";
  const about = row.filter((cell, place) => cell && !numericPlaces({ columns, rows }).includes(place));
  return (
    <figure className="big-number">
      <strong>{isKey(name) || isPeriod({ columns, rows }, at) ? row[at] : grouped(row[at] ?? "NULL")}</strong>
      <figcaption>{[name, ...about, ...(rows.length > 1 ? ["the first row"] : [])].join(" · ")}</figcaption>
    </figure>
  );
}

/** Drawn only while it is on the screen, since a long chat has hundreds. */
function Drawing({ result, spec }: { result: Api["Result"]; spec: Spec }) {
  const [ref, visible] = useVisible();
  const data = useMemo(() => plot(result, { ...spec, kind: spec.kind as Kind }), [result, spec]);
  const name = (at: number) => result.columns[at]?.name ?? "";
  return (
    <>
      <div className="canvas" ref={ref}>
        <Boundary fallback={<span />}>{visible && <Canvas plot={data} x={name(spec.x)} y={name(spec.y)} />}</Boundary>
      </div>
      {data.note && <p className="hint">{data.note}</p>}
    </>
  );
}
