/** Which chart suits a result, by its columns' types and its rows alone. */
import type { Api } from "../api/client";
import { type Cell, decimal, isDated, isNumeric, moment } from "./values";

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
const KEY = /(^|_)(id|no|nr|code|key|zip|rank|rn|\w+_num(ber)?)$|\w{3}(?<!pa|val|liqu|pyram|hybr|sol|rap)id$/i;
const PERIOD =
  /^((?!.*_(per|this|last|previous|prior|next)_)\w+_)?(year|yr|quarter|month|week|day|dow|hour)(_num(ber)?)?$|^(extract|date_part)$/i;
const AGGREGATE = /total|sum|count|avg|average|revenue|amount|sales/i;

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
  [...columns.keys()].filter((at) => columns[at] && (isNumeric(columns[at]) || columns[at].type === "money"));

const isSmallWhole = (result: Rows, at: number) =>
  valuesOf(result, at).every((value) => /^\d{1,4}$/.test(value ?? "0"));

export const isKey = (name: string) => KEY.test(name.replace(/([a-z])([A-Z])/g, "$1_$2"));
export const isPeriod = (result: Rows, at: number) =>
  PERIOD.test(result.columns[at]?.name ?? "") && isSmallWhole(result, at);

export function suggest(result: Rows): Spec {
  const { columns, rows } = result;
  const name = (at: number) => columns[at]?.name ?? "";
  const unique = (...places: number[]) => distinct(result, ...places) === rows.length;
  const numbers = numericPlaces(result);
  const periods = numbers.length > 1 ? numbers.filter((at) => isPeriod(result, at)) : [];
  const times = [...columns.keys()].filter((at) => isTime(result, at) || periods.includes(at));
  const labels = [...columns.keys()].filter((at) => !numbers.includes(at) && !times.includes(at));
  const measures = numbers.filter(
    (at) => !times.includes(at) && !isKey(name(at)) && valuesOf(result, at).some(Boolean),
  );
  const [first = -1, second] = measures;
  const none: Spec = {
    kind: "none",
    x: times[0] ?? labels[0] ?? 0,
    y: measures[0] ?? numbers.at(-1) ?? -1,
    series: -1,
  };
  // Many columns are a listing of records, and not a summary.
  if (first < 0 || columns.length > 6) return none;
  if (rows.length === 1) return columns.length <= 3 ? { ...none, kind: "number" } : none;

  // Months of several years are in no order by themselves, so each year gets a line.
  const varying = periods
    .filter((at) => distinct(result, at) > 1)
    .sort((one, other) => coarseness(name(other)) - coarseness(name(one)));
  const [coarse = -1, fine] = varying;
  if (fine !== undefined) return unique(coarse, fine) ? { kind: "line", x: fine, y: first, series: coarse } : none;

  // A date beside each name is a fact about it, and not a series in time.
  const named = labels.some((at) => unique(at));
  const keys = columns.length === 2 ? numbers.filter((at) => !measures.includes(at)) : [];
  for (const x of [...times.filter((at) => !(named && unique(at))), ...labels, ...keys]) {
    const kind = times.includes(x) && distinct(result, x) > 2 ? "line" : "bar";
    if (unique(x) && kind === "bar" && rows.length > MOST_BARS && second !== undefined) break;
    if (unique(x)) return { kind, x, y: first, series: -1 };
    const most = kind === "line" ? MOST_SERIES : Math.min(MOST_SERIES, distinct(result, x));
    const series = [...labels, ...times].find((at) => distinct(result, at) <= most && unique(x, at));
    if (series !== undefined && distinct(result, x) > 1) return { kind, x, y: first, series };
  }
  if (second === undefined) return none;
  const tally = columns.length === 2 && AGGREGATE.test(name(second)) && isSmallWhole(result, first) && unique(first);
  return { kind: tally && rows.length <= MOST_BARS ? "bar" : "scatter", x: first, y: second, series: -1 };
}

const coarseness = (name: string) =>
  ["hour", "d(ay|ow)", "week", "month", "quarter", "y(ea)?r"].findIndex((unit) =>
    new RegExp(`${unit}(_num(ber)?)?$`, "i").test(name),
  );

/** Rows are drawn as they are: nothing is summed, and what is left out is said. */
export function plot(result: Rows, { kind, x, y, series }: Spec & { kind: Kind }): Plot {
  const column = result.columns[x];
  const axis =
    kind === "bar" ? "labels" : isTime(result, x) ? "time" : column && isNumeric(column) ? "number" : "labels";
  const amount = result.columns[y]?.type === "money" ? (text: string) => Number(decimal(text)) : Number;
  const labels: string[] = [];
  const places = new Map<string, number>();
  const seen = new Map<string, number>();
  // A label that repeats within a series gets another place, so that no bar hides another.
  function placeOf(label: string, name: string) {
    const pair = JSON.stringify([label, name]);
    const key = `${seen.set(pair, (seen.get(pair) ?? 0) + 1).get(pair)} ${label}`;
    if (!places.has(key)) places.set(key, labels.push(label) - 1);
    return places.get(key) ?? 0;
  }
  const points = result.rows.map((row) => {
    const name = series < 0 ? (result.columns[y]?.name ?? "") : (row[series] ?? "NULL");
    const [label, exact] = [row[x] ?? "NULL", row[y] ?? null];
    const value = amount(exact ?? "NaN");
    const place = axis === "labels" ? placeOf(label, name) : axis === "time" ? moment(label) : Number(label);
    return { name, label, exact, x: place, y: exact !== null && Number.isFinite(value) ? value : null };
  });
  const kept = points.filter((point) => Number.isFinite(point.x) && (kind !== "bar" || point.x < MOST_BARS));
  const lines = [...Map.groupBy(kept, ({ name }) => name)]
    .slice(0, MOST_SERIES)
    .map(([name, some]) => ({ name, points: some.sort((one, other) => one.x - other.x) }));
  const drawn = lines.reduce((sum, line) => sum + line.points.filter((point) => point.y !== null).length, 0);
  const note = drawn < result.rows.length ? `The chart shows ${drawn} of these ${result.rows.length} rows.` : "";
  return { kind, axis, labels: kind === "bar" ? labels.slice(0, MOST_BARS) : labels, lines, note };
}
