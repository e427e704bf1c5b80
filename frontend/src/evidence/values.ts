/** PostgreSQL's text for a value is shown as it is. These read it for sorting and for charts. */
import type { Api } from "../api/client";

export type Cell = string | null;

export const isNumeric = ({ type }: Api["Column"]) =>
  /^(smallint|integer|bigint|numeric|real|double precision)$/.test(type);
export const isDated = ({ type }: Api["Column"]) => /^(date|timestamp with(out)? time zone)$/.test(type);

const DECIMAL = /^(-?\d+)(?:\.(\d+))?$/;
const collator = new Intl.Collator();

/** Without rounding, which would tie the integers past 2^53. NaN is the largest, as in PostgreSQL. */
function compareNumbers(one: string, other: string) {
  const [a, b] = [one.match(DECIMAL), other.match(DECIMAL)];
  if (!a || !b) return +(one === "NaN") - +(other === "NaN") || Math.sign(Number(one) - Number(other)) || 0;
  const scale = Math.max(a[2]?.length ?? 0, b[2]?.length ?? 0);
  const whole = ([, units, fraction = ""]: RegExpMatchArray) => BigInt(units + fraction.padEnd(scale, "0"));
  return Math.sign(Number(whole(a) - whole(b)));
}

/** A value with no zone is taken as UTC, so that the browser's own never moves it. */
export function moment(text: string) {
  const [, date, time = "00:00", zone] = text.match(/^(\d{4}-\d\d(?:-\d\d)?)(?: ([\d:.]+)([+-][\d:]+)?)?$/) ?? [];
  return Date.parse(`${date?.padEnd(10, "-01")}T${time}${zone?.padEnd(6, ":00").slice(0, 6) ?? "Z"}`);
}

/** An amount of money in any locale, whose last mark is the decimal one unless three digits follow it. */
export const decimal = (money: string) =>
  (/[-(]/.test(money) ? "-" : "") +
  money
    .replace(/[.,](?=\d{1,2}\D*$)/, "#")
    .replace(/[^\d#]/g, "")
    .replace("#", ".");

function seconds(interval: string) {
  const units: Record<string, number> = { y: 360 * 86_400, m: 30 * 86_400, d: 86_400 };
  const [, sign, hours = 0, minutes = 0, rest = 0] = interval.match(/(-?)(\d+):(\d+):([\d.]+)/) ?? [];
  const days = [...interval.matchAll(/(-?\d+) ([ymd])/g)].map(([, n, unit]) => Number(n) * (units[unit ?? ""] ?? 0));
  return days.reduce((sum, one) => sum + one, (sign ? -1 : 1) * (+hours * 3600 + +minutes * 60 + +rest));
}

export function comparer(column: Api["Column"]): (one: string, other: string) => number {
  if (isNumeric(column)) return compareNumbers;
  if (column.type === "money") return (one, other) => compareNumbers(decimal(one), decimal(other));
  if (column.type === "interval" || column.type === "time without time zone")
    return (one, other) => seconds(one) - seconds(other);
  if (!isDated(column)) return collator.compare;
  const time = (text: string) =>
    moment(text) || (/^-inf|BC$/.test(text) ? -Infinity : text === "infinity" ? Infinity : 0);
  return (one, other) => time(one) - time(other) || +(one > other) - +(one < other);
}

/** Thousands are marked, and no digit is changed. */
export const grouped = (text: string) =>
  text.replace(/^(-?)(\d+)(?=\.|$)/, (_, sign, units) => sign + BigInt(units).toLocaleString("en"));
