import { useQuery } from "@tanstack/react-query";
import { lazy, useMemo } from "react";
import { type Api, api, call } from "../../api/client";
import { plot } from "../../evidence/charting";
import { count, day, dollars } from "../../ui/format";
import { Boundary, Loaded } from "../../ui/States";

const Canvas = lazy(() => import("../../evidence/Canvas"));

export function Usage() {
  const usage = useQuery({ queryKey: ["usage"], queryFn: () => call(api.GET("/api/v1/me/usage")), staleTime: 0 });
  return (
    <Loaded query={usage}>
      {(data) => (
        <>
          {data.budgets.map((budget, index) => (
            <Budget key={index} {...budget} />
          ))}
          {data.days.length ? (
            <History {...data} />
          ) : (
            <p className="hint">You have not called a model in the last 30 days.</p>
          )}
        </>
      )}
    </Loaded>
  );
}

function Budget({ name, unit, limit, spent, resetsOn }: Api["BudgetStanding"]) {
  return (
    <div className="stack tight">
      <p>
        {name}:{" "}
        {unit === "cost"
          ? `${dollars(spent)} of ${dollars(limit)}`
          : `${spent.toLocaleString("en")} of ${count(limit, "token")}`}
        . <span className="hint">It resets on {day(resetsOn)}.</span>
      </p>
      <progress aria-label={name} value={spent} max={limit} />
    </div>
  );
}

function History({ since, days }: Api["OwnUsage"]) {
  const sum = (some: typeof days, field: "calls" | "tokens" | "cost") =>
    some.reduce((total, one) => total + (one[field] ?? 0), 0);
  // biome-ignore lint/correctness/useExhaustiveDependencies: `sum` reads nothing
  const chart = useMemo(() => {
    const dates = Array.from({ length: 30 }, (_, after) =>
      new Date(Date.parse(since) + after * 86_400_000).toISOString().slice(0, 10),
    );
    const rows = dates.map((date) => [
      day(date).replace(/,.*/, ""),
      `${sum(
        days.filter((one) => one.day === date),
        "tokens",
      )}`,
    ]);
    const columns = [
      { name: "day", type: "text" },
      { name: "tokens", type: "bigint" },
    ];
    return plot({ columns, rows }, { kind: "bar", x: 0, y: 1, series: -1 });
  }, [since, days]);
  return (
    <>
      <div className="canvas">
        <Boundary>
          <Canvas plot={chart} x="day (UTC)" y="tokens" />
        </Boundary>
      </div>
      <div className="table-scroll" tabIndex={0}>
        <table className="listing">
          <thead>
            <tr>
              <th>The last 30 days</th>
              <th className="number">Calls</th>
              <th className="number">Tokens</th>
              <th className="number">Cost</th>
            </tr>
          </thead>
          <tbody>
            {[...Map.groupBy(days, (one) => one.model)].map(([model, some]) => (
              <tr key={model}>
                <th scope="row">{model}</th>
                <td className="number">{sum(some, "calls").toLocaleString("en")}</td>
                <td className="number">{sum(some, "tokens").toLocaleString("en")}</td>
                <td className="number">
                  {some.some((one) => one.cost === null) ? "unknown" : dollars(sum(some, "cost"))}
                </td>
              </tr>
            ))}
          </tbody>
        </table>
      </div>
    </>
  );
}
