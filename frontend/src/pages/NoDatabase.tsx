import { Database } from "lucide-react";
import { Link } from "wouter";
import { useDatabases } from "../api/resources";
import { useUser } from "../shell/Shell";
import { Empty, Loaded } from "../ui/States";

export function NoDatabase() {
  const { isAdmin } = useUser();
  return (
    <Loaded query={useDatabases()}>
      {() => (
        <Empty icon={Database} title="You have no database yet">
          <p>{isAdmin ? <Link href="/setup">Connect one</Link> : "An administrator can grant you one."}</p>
        </Empty>
      )}
    </Loaded>
  );
}
