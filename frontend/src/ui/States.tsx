import type { UseQueryResult } from "@tanstack/react-query";
import { CircleAlert, type LucideIcon } from "lucide-react";
import { Component, type ReactNode, Suspense } from "react";
import { Button } from "./Buttons";

export function Loading({ children = "Loading" }: { children?: ReactNode }) {
  return (
    <p className="loading" role="status">
      <span className="pulse" />
      {children}
    </p>
  );
}

export function Problem({ children, retry }: { children: ReactNode; retry?: () => void }) {
  if (!children) return null;
  return (
    <div className="notice bad" role="alert">
      <CircleAlert />
      <p>{children}</p>
      {retry && <Button onClick={() => retry()}>Try again</Button>}
    </div>
  );
}

export function Empty({ icon: Icon, title, children }: { icon: LucideIcon; title: string; children?: ReactNode }) {
  return (
    <div className="empty">
      <Icon />
      <h2>{title}</h2>
      {children}
    </div>
  );
}

type Query<T> = Pick<UseQueryResult<T>, "data" | "error"> & { refetch: () => unknown };

export function Loaded<T>({ query, children }: { query: Query<T>; children: (data: T) => ReactNode }) {
  if (query.data !== undefined) return children(query.data);
  return (
    <div className="awaited">
      {query.error ? <Problem retry={query.refetch}>{query.error.message}</Problem> : <Loading />}
    </div>
  );
}

/** Around what is loaded on demand, which fails when the server is away or has been upgraded. */
export class Boundary extends Component<{ children: ReactNode; fallback?: ReactNode }, { failed?: boolean }> {
  state = { failed: false };
  static getDerivedStateFromError = () => ({ failed: true });

  render() {
    if (this.state.failed) return <Problem retry={() => location.reload()}>This part could not be shown.</Problem>;
    return <Suspense fallback={this.props.fallback ?? <Loading />}>{this.props.children}</Suspense>;
  }
}
