import { Hourglass } from "lucide-react";
import { Link } from "wouter";
import { useReadiness } from "../api/resources";
import { useUser } from "../shell/Shell";

export function ModelProgress({ inChat }: { inChat?: boolean }) {
  const { waitingFor, progress } = useReadiness().data ?? {};
  const { isAdmin } = useUser();
  return (
    <section className="notice" aria-label="The model is not ready">
      <Hourglass />
      <div className="stack tight">
        <p>{waitingFor?.join(" ")}</p>
        {progress != null && (
          <progress aria-label="The model's download" value={progress < 0.99 ? progress : undefined} />
        )}
        <p className="hint">
          Meanwhile, the <Link href="/schema">schema browser</Link> and the <Link href="/sql">SQL editor</Link> work.{" "}
          {isAdmin && inChat && <Link href="/setup">Use a hosted model instead</Link>}
        </p>
      </div>
    </section>
  );
}
