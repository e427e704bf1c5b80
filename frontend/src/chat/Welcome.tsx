import { useQuery } from "@tanstack/react-query";
import { Link } from "wouter";
import { api, call } from "../api/client";
import { useDatabases } from "../api/resources";
import { useUser } from "../shell/Shell";
import { Problem } from "../ui/States";
import type { Ask } from "./ChatPage";

export function Welcome({ database, ask, busy }: { database: string; ask: Ask; busy: boolean }) {
  const databases = useDatabases();
  const { isAdmin } = useUser();
  const starters = useQuery({
    queryKey: ["starters", database],
    queryFn: () => call(api.GET("/api/v1/databases/{database}/starters", { params: { path: { database } } })),
    enabled: !!database,
    staleTime: 300_000,
  });
  return (
    <div className="scroller welcome">
      <div className="column">
        <h2>What would you like to know?</h2>
        {database ? (
          <p className="hint">
            Ask <strong>{database}</strong> in plain language. Every answer shows its SQL and its rows.
          </p>
        ) : (
          databases.data && (
            <p className="hint">
              You have no database yet.{" "}
              {isAdmin ? <Link href="/setup">Connect one</Link> : "An administrator can grant you one"}, or ask about
              your <Link href="/documents">documents</Link>.
            </p>
          )
        )}
        <Problem retry={databases.refetch}>{databases.error?.message}</Problem>
        <Problem retry={starters.refetch}>{starters.error?.message}</Problem>
        <ul className="line" aria-label="Questions to start with">
          {starters.data?.questions.map((query) => (
            <li key={query}>
              <button type="button" className="starter" disabled={busy} onClick={() => ask({ query })}>
                {query}
              </button>
            </li>
          ))}
        </ul>
      </div>
    </div>
  );
}
