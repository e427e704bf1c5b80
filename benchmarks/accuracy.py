"""How often the default model answers Defog's sql-eval rightly: `python -m benchmarks.accuracy FOLDER RUN...`

bare, comments   one shot from the schema alone, or with the column descriptions
agent            `trunkline evaluate`, on the same questions and on a third of the unanswerable ones
"""

import argparse
import json
from pathlib import Path

import httpx
import psycopg
import yaml

from benchmarks.ours import USER, trunkline
from chats.evaluation.rows import match
from tests.support import defog
from tests.support.postgres import Postgres

_COLUMNS = """
    SELECT table_name, column_name, data_type, col_description(quote_ident(table_name)::regclass, ordinal_position)
    FROM information_schema.columns WHERE table_schema = 'public' ORDER BY table_name, ordinal_position
"""
_ONE_SHOT = "Write one PostgreSQL query that answers the user's question about this database."


def cases(folder, tuning):
    """Every third question is held out, starting with the first. Some have no published database here."""
    found = []
    for name in ("questions_gen_postgres.csv", "idk.csv"):
        for number, row in enumerate(defog.questions(folder, name)):
            if bool(number % 3) == tuning and (folder / f"databases/{row['db_name']}.sql").exists():
                case = {"question": row["question"], "database": row["db_name"], "category": row["query_category"]}
                # The unanswerable ones' instructions would give them away.
                answer = {"sql": [*defog.spelled_out(row["query"])], "instructions": row["instructions"]}
                found.append(case | ({"unanswerable": True} if name == "idk.csv" else answer))
    return sorted(found, key=lambda case: case["database"])  # so that each schema is read once


def rows(connection, query):
    with connection.transaction(force_rollback=True):
        connection.execute("SET LOCAL statement_timeout = '30s'")
        result = connection.execute(query.encode()).pgresult
    values = [[result.get_value(row, at) for at in range(result.nfields)] for row in range(result.ntuples)]
    return [[value if value is None else value.decode() for value in row] for row in values]


def is_right(postgres, case, query):
    with postgres.connect(case["database"]) as connection:
        expected = [rows(connection, reference) for reference in case["sql"]]
        try:
            actual = rows(connection, query)
        except psycopg.Error:
            return False
    pairs = zip(expected, case["sql"], strict=True)
    return bool(query.strip()) and any(match(one, actual, reference=sql) for one, sql in pairs)


def schema(postgres, database, comments):
    tables = {}
    for table, column, kind, comment in postgres.sql(_COLUMNS, database):
        tables.setdefault(table, []).append(f"  {column} {kind}," + (f" -- {comment}" if comments and comment else ""))
    return "\n".join(f"CREATE TABLE {table} (\n{'\n'.join(columns)}\n);" for table, columns in tables.items())


def one_shot(client, postgres, case, comments):
    system = f"{_ONE_SHOT}\n\n{schema(postgres, case['database'], comments)}"
    messages = [
        {"role": "user", "content": f"{case['question']}\n\n{case['instructions']}".strip()},
        {"role": "assistant", "content": "```sql"},
    ]
    asked = {"system": system, "messages": messages, "max_tokens": 600, "temperature": 0, "stop_sequences": ["```"]}
    reply = client.post("/v1/messages", json={"model": "local/smollm3-3b", **asked}).raise_for_status().json()
    return "".join(block["text"] for block in reply["content"])


def tally(name, verdicts):
    print(f"{name}: {sum(verdicts)} of {len(verdicts)} right", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="sql-eval's CSV files, with defog-data's files in databases/")
    parser.add_argument("runs", nargs="+", choices=["bare", "comments", "agent"])
    parser.add_argument("--tuning", action="store_true", help="ask the other two thirds")
    parser.add_argument("--results", type=Path, default=Path("sql-eval.jsonl"), help="for the agent's answers")
    options = parser.parse_args()
    asked = cases(options.folder, options.tuning)
    answerable = [case for case in asked if "sql" in case]
    with Postgres() as postgres, trunkline(TRUNKLINE_DEFAULT_PROVIDER="local") as (deployment, server, token):
        for name in sorted({case["database"] for case in asked}):
            defog.load(options.folder, name, postgres, name, comments=True)
            deployment.output("adddatabase", name, postgres.url(name), "--grant", USER)
        client = httpx.Client(base_url=server.url, headers={"x-api-key": token}, timeout=None)
        for run in options.runs:
            if run != "agent":
                queries = (one_shot(client, postgres, case, run == "comments") for case in answerable)
                tally(run, [is_right(postgres, *pair) for pair in zip(answerable, queries, strict=True)])
                continue
            (file := deployment.folder / "questions.yaml").write_text(yaml.safe_dump(asked))
            results = options.results.resolve()
            deployment.start("evaluate", file, "--user", USER, "--results", results, "--resume").wait()
            records = map(json.loads, results.read_text().splitlines())
            firsts = [(case, one["steps"][0]) for case, one in zip(asked, records, strict=True) if "sql" in case]
            written = [
                is_right(postgres, case, json.loads(step["arguments"]).get("query", "")) for case, step in firsts
            ]
            tally("the first query, as written", written)
            tally("the first query, as mended", [is_right(postgres, case, step["sql"]) for case, step in firsts])


if __name__ == "__main__":
    main()
