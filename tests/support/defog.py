"""Defog's sql-eval: its databases, its questions, and its notation for accepted answers."""

import csv
import itertools
import json
import re

from psycopg.sql import SQL, Identifier, Literal


def questions(folder, name="questions_gen_postgres.csv"):
    with (folder / name).open() as file:
        return list(csv.DictReader(file))


def spelled_out(gold):
    """`;` separates alternatives, `{a, b}` stands for any of those columns, and `GROUP BY {}` for the same ones."""
    for query in filter(str.strip, gold.split(";")):
        if not (choice := re.search(r"\{(.+?)\}", query)):
            yield query.strip()
            continue
        columns = choice[1].split(",")
        for size in range(len(columns), 0, -1):
            for chosen in map(",".join, itertools.combinations(columns, size)):
                yield query.replace(choice[0], chosen).replace("{}", chosen).strip()


def load(folder, source, postgres, name, comments=False):
    postgres.sql(f"CREATE DATABASE {name}")
    postgres.sql((folder / f"databases/{source}.sql").read_text(), name)
    if not comments:
        return
    described = json.loads((folder / f"databases/{source}.json").read_text())["table_metadata"]
    with postgres.connect(name) as connection:
        existing = set(connection.execute("SELECT table_name, column_name FROM information_schema.columns"))
        for table, columns in described.items():
            for column in columns:
                if (key := (table.lower(), column["column_name"].lower())) in existing:
                    text = Literal(column["column_description"])
                    connection.execute(SQL("COMMENT ON COLUMN {} IS {}").format(Identifier(*key), text))
