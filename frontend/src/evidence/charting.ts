/** Which chart suits a result, by its columns' types and its rows alone. */
import type { Api } from "../api/client";
import { type Cell, isDated, isNumeric, moment } from "./values";

export type Kind = "line" | "bar" | "scatter" | "number";
/** Columns are named by their places, and -1 is none. */
export type Spec = { kind: Kind | "none"; x: number; y: number; series: number };
type Rows = Pick<Api["Result"], "columns" | "rows">;

export type Point = { x: number; y: number | null; label: string; exact: Cell };
export type Plot = {
  kind: Kind;
  axis: "time" | "number" | "labels";
  labels: string[];
  lines: { name: string; points: Point[] }[];
  note: string;
};

const MOST_SERIES = 8;
const MOST_BARS = 40;
const KEY = /(^|_)(id|no|code|zip|rank|rn|row_number)$/i;
const PERIOD = /(^|_)(year|yr|quarter|month|week|day|dow|hour)$/i;

const valuesOf = ({ rows }: Rows, at: number) => rows.map((row) => row[at] ?? null);
const distinct = (result: Rows, ...places: number[]) =>
  new Set(result.rows.map((row) => JSON.stringify(places.map((at) => row[at])))).size;

function isTime(result: Rows, at: number) {
  const column = result.columns[at];
  const values = valuesOf(result, at).filter((value) => value !== null);
  return (
    !!column && (isDated(column) || (values.length > 0 && values.every((value) => /^\d{4}-\d\d(-\d\d)?$/.test(value))))
  );
}

export const numericPlaces = ({ columns }: Rows) =>
  [...columns.keys()].filter((at) => columns[at] && isNumeric(columns[at]));

export function suggest(result: Rows): Spec {
  const { columns, rows } = result;
  const name = (at: number) => columns[at]?.name ?? "";
  const numbers = numericPlaces(result);
  const times = [...columns.keys()].filter(
    (at) => isTime(result, at) || (numbers.includes(at) && PERIOD.test(name(at)) && numbers.length > 1),
  );
  const measures = numbers.filter(
    (at) => !times.includes(at) && !isKey(name(at)) && valuesOf(result, at).some(Boolean),
  );
  const labels = [...columns.keys()].filter((at) => !numbers.includes(at) && !times.includes(at));
  const y = measures[0] ?? numbers.at(-1) ?? -1;
  const none: Spec = { kind: "none", x: times[0] ?? labels[0] ?? 0, y, series: -1 };
  // Many columns are a listing of records, and not a summary.
  if (!measures.length || columns.length > 6) return none;
  if (rows.length === 1) return columns.length <= 3 ? { ...none, kind: "number" } : none;

  const keys = numbers.filter((at) => isKey(name(at)));
  for (const x of [...times, ...labels, ...(columns.length === 2 ? keys : [])]) {
    const kind = times.includes(x) && distinct(result, x) > 2 ? "line" : "bar";
    const others = [...labels, ...times].filter((at) => at !== x);
    // A date beside each name is a fact about it, and not a series in time.
    if (
      times.includes(x) &&
      labels.some((at) => distinct(result, at) === rows.length) &&
      distinct(result, x) === rows.length
    )
      continue;
    if (distinct(result, x) === rows.length) {
      if (kind === "bar" && rows.length > MOST_BARS && measures.length > 1) break;
      return { kind, x, y, series: -1 };
    }
    const series = others.find((at) => distinct(result, at) <= MOST_SERIES && distinct(result, x, at) === rows.length);
    if (
      series !== undefined &&
      distinct(result, x) > 1 &&
      (kind === "line" || distinct(result, x) >= distinct(result, series))
    )
      return { kind, x, y, series };
  }
  const [first, second] = measures;
  return first !== undefined && second !== undefined ? { kind: "scatter", x: first, y: second, series: -1 } : none;
}

const isKey = (name: string) => KEY.test(name.replace(/([a-z])([A-Z])/g, "$1_$2"));

/** Rows are drawn as they are: nothing is summed, and what is left out is said. */
export function plot(result: Rows, { kind, x, y, series }: Spec & { kind: Kind }): Plot {
  const column = result.columns[x];
  const axis =
    kind === "bar" ? "labels" : isTime(result, x) ? "time" : column && isNumeric(column) ? "number" : "labels";
  const groups = [
    ...Map.groupBy(result.rows, (row) => (series < 0 ? (result.columns[y]?.name ?? "") : (row[series] ?? "NULL"))),
  ];
  const places = new Map<string, number>();
  const labels: string[] = [];
  const lines = groups.slice(0, MOST_SERIES).map(([name, rows]) => {
    const seen = new Map<string, number>();
    const points = rows.map((row): Point => {
      const [label, exact] = [row[x] ?? "NULL", row[y] ?? null];
      const value = exact === null || !Number.isFinite(Number(exact)) ? null : Number(exact);
      if (axis !== "labels") return { x: axis === "time" ? moment(label) : Number(label), y: value, label, exact };
      // A label that repeats gets another place, so that no bar hides another.
      const key = `${seen.set(label, (seen.get(label) ?? 0) + 1).get(label)} ${label}`;
      if (!places.has(key)) places.set(key, labels.push(label) - 1);
      return { x: places.get(key) ?? 0, y: value, label, exact };
    });
    const kept = points.filter((point) => Number.isFinite(point.x) && (kind !== "bar" || point.x < MOST_BARS));
    return { name, points: kept.sort((one, other) => one.x - other.x) };
  });
  const drawn = lines.reduce((sum, line) => sum + line.points.filter((point) => point.y !== null).length, 0);
  const note = drawn < result.rows.length ? `The chart shows ${drawn} of these ${result.rows.length} rows.` : "";
  return { kind, axis, labels: kind === "bar" ? labels.slice(0, MOST_BARS) : labels, lines, note };
}
