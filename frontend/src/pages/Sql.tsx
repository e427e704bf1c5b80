import { useDatabase } from "../api/resources";
import Evidence from "../evidence/Evidence";
import { PageHeader } from "../shell/Shell";
import { DatabasePicker } from "../ui/Fields";
import { NoDatabase } from "./NoDatabase";

export default function Sql() {
  const [database, pick] = useDatabase();
  const initial = history.state?.sql ?? sessionStorage.getItem("sql") ?? "";
  function keep(text: string) {
    history.replaceState(null, "");
    sessionStorage.setItem("sql", text);
  }
  return (
    <>
      <PageHeader title="SQL editor">
        <DatabasePicker value={database} onChange={pick} />
      </PageHeader>
      {database ? (
        <div className="scroller">
          <div className="column wide sql-page">
            <Evidence key={database} database={database} initial={initial} onChange={keep} />
            <p className="hint">Ctrl+Enter runs the query. It can only read, and shows up to 1,000 rows.</p>
          </div>
        </div>
      ) : (
        <NoDatabase />
      )}
    </>
  );
}
