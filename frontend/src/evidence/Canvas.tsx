import {
  BarController,
  BarElement,
  CategoryScale,
  Chart,
  type ChartConfiguration,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  ScatterController,
  Tooltip,
} from "chart.js";
import { useEffect, useRef } from "react";
import { useTheme } from "../ui/preferences";
import type { Plot, Point } from "./charting";
import { grouped } from "./values";

Chart.register(
  BarController,
  BarElement,
  CategoryScale,
  Legend,
  LinearScale,
  LineController,
  LineElement,
  PointElement,
  ScatterController,
  Tooltip,
);
Chart.defaults.font.family = '"IBM Plex Sans Variable", system-ui, sans-serif';

const COLOURS = {
  light: {
    series: ["#1a8573", "#d98a1f", "#4a6fb5", "#b8506b", "#7a9a3a", "#8a5fb0", "#3aa0b8", "#8a7b66"],
    text: "#5f6561",
    grid: "#e9e6dc",
  },
  dark: {
    series: ["#5cc4ae", "#f0b35a", "#8aa9e8", "#e88ba3", "#aac96b", "#bd9ae0", "#72cde0", "#bfb09a"],
    text: "#a0a8a3",
    grid: "#2b3230",
  },
};
const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 5 });

type Props = { plot: Plot; x: string; y: string };

export default function Canvas(props: Props) {
  const canvas = useRef<HTMLCanvasElement>(null);
  const { dark } = useTheme();
  const { plot, x, y } = props;
  useEffect(() => {
    const chart = new Chart(canvas.current as HTMLCanvasElement, configuration({ plot, x, y }, dark));
    return () => chart.destroy();
  }, [plot, x, y, dark]);
  return <canvas ref={canvas} role="img" aria-label={`A ${plot.kind} chart of ${y} by ${x}`} />;
}

function configuration({ plot, x, y }: Props, dark: boolean) {
  const { series, text, grid } = COLOURS[dark ? "dark" : "light"];
  const { kind, axis, labels, lines } = plot;
  const points = lines.flatMap((line) => line.points);
  const names = new Map(points.map((point) => [point.x, point.label]));
  const short = shortener(axis === "labels" ? labels : [...names.values()]);
  // Names are easier to read beside their bars than under them.
  const sideways =
    kind === "bar" && labels.length * lines.length <= 16 && labels.some((label) => short(label).length > 10);
  const common = { border: { display: false }, grid: { color: grid } };
  const title = (name: string) => ({ display: true, text: name, color: text });
  const values = {
    ...common,
    type: "linear",
    beginAtZero: kind === "bar",
    title: title(y),
    ticks: { color: text, maxTicksLimit: 6, callback: compact.format },
  };
  const marked = axis === "time" || (axis === "number" && kind === "line"); // at its own values, and not at round ones
  const places = {
    ...common,
    type: axis === "labels" ? "category" : "linear",
    bounds: marked ? "data" : "ticks",
    grid: { color: grid, display: kind === "scatter" },
    title: sideways ? {} : title(x),
    afterBuildTicks(scale: { ticks: { value: number }[]; width: number }) {
      if (marked) scale.ticks = spread([...names.keys()], Math.max(2, scale.width / 110)).map((value) => ({ value }));
    },
    ticks: {
      color: text,
      maxRotation: axis === "labels" ? 45 : 0,
      callback: (at: number) =>
        axis === "labels" ? short(labels[at] ?? "") : marked ? short(names.get(at) ?? "") : compact.format(at),
    },
  };
  const datasets = lines.map(({ name, points: data }, at) => ({
    label: name,
    // Given a number in place of a label, Chart.js would go by the order within each series.
    data: axis === "labels" ? data.map((point) => ({ ...point, x: `${point.x}` })) : data,
    borderColor: series[at],
    backgroundColor: kind === "scatter" ? `${series[at]}99` : series[at],
    borderWidth: kind === "line" ? 2 : 0,
    borderRadius: 3,
    maxBarThickness: 44,
    pointRadius: kind === "scatter" ? 3.5 : data.length > 40 ? 0 : 2.5,
  }));
  const pointOf = (item: { raw: unknown }) => item.raw as Point;
  const options = {
    animation: false,
    maintainAspectRatio: false,
    indexAxis: sideways ? "y" : "x",
    parsing: sideways ? { xAxisKey: "y", yAxisKey: "x" } : {},
    interaction: { mode: "nearest", intersect: false, axis: kind === "bar" ? (sideways ? "y" : "x") : "xy" },
    scales: sideways ? { x: values, y: places } : { x: places, y: values },
    plugins: {
      legend: { display: lines.length > 1, align: "start", labels: { color: text, boxWidth: 10, boxHeight: 10 } },
      tooltip: {
        callbacks: {
          title: (items: { raw: unknown }[]) => items.slice(0, 1).map((item) => pointOf(item).label),
          label: (item: { raw: unknown; dataset: { label: string } }) =>
            `${item.dataset.label}: ${grouped(pointOf(item).exact ?? "NULL")}`,
        },
      },
    },
  };
  return {
    type: kind,
    data: { labels: [...labels.keys()].map(String), datasets },
    options,
  } as unknown as ChartConfiguration;
}

/** Drops the end of a date where all have the same, and the end of a long name. */
function shortener(labels: string[]) {
  const ends = [/(?<=^\d{4})-01-01( 00:00:00\S*)?$/, /(?<=^\d{4}-\d\d)-01( 00:00:00\S*)?$/, / 00:00:00\S*$/];
  const end = ends.find((pattern) => labels.every((label) => pattern.test(label)));
  return (label: string) => (end ? label.replace(end, "") : label.length > 24 ? `${label.slice(0, 23)}…` : label);
}

/** Up to so many of the values, none close to the next. */
function spread(values: number[], most: number) {
  const sorted = values.toSorted((one, other) => one - other);
  const gap = ((sorted.at(-1) ?? 0) - (sorted[0] ?? 0)) / most;
  const kept: number[] = [];
  for (const value of sorted) if (value - (kept.at(-1) ?? -Infinity) >= gap) kept.push(value);
  return kept;
}
