"""The statements that cost a database most, from pg_stat_statements."""

from typing import Literal

import msgspec

from databases.dba import extensions
from databases.errors import SqlError
from databases.results import copy_text
from databases.runner import Runner

Measure = Literal["total_time", "mean_time", "calls", "rows", "blocks_read"]

_PRELOAD = "Add pg_stat_statements to shared_preload_libraries and restart PostgreSQL"
_NOT_LOADED = "55000"
# Unlike a query's constants, a password in a utility statement is recorded as it was written.
_TOP = r"""
    SELECT round(sum(total_exec_time)::numeric, 1) AS total_time,
           round((sum(total_exec_time) / nullif(sum(calls), 0))::numeric, 2) AS mean_time,
           sum(calls) AS calls, sum(rows) AS rows, sum(shared_blks_read) AS blocks_read,
           round((100 * sum(total_exec_time) / nullif(sum(sum(total_exec_time)) OVER (), 0))::numeric, 1),
           left(regexp_replace(regexp_replace(query, '\s+', ' ', 'g'),
                               '(password|connection)\M.*(''|\$([a-z_]\w*)?\$).*', '\1 [hidden]', 'i'), 1000)
    FROM {schema}.pg_stat_statements
    WHERE dbid = (SELECT oid FROM pg_catalog.pg_database WHERE datname = current_database())
      AND query !~* '^(begin|commit|rollback|set|discard)\M'
    GROUP BY queryid, query
    ORDER BY {measure} DESC NULLS LAST
    LIMIT {limit}
"""
_COLUMNS = ("total_ms", "mean_ms", "calls", "rows", "blocks_read", "percent_of_time", "query")


class Workload(msgspec.Struct):
    database: str
    queries: list[dict[str, str | None]]

    def text(self) -> str:
        table = copy_text([_COLUMNS, *(tuple(query.values()) for query in self.queries)])
        hidden = "<insufficient privilege>" in table
        return (
            f"Database: {self.database}\n\n{table}"
            + hidden * "\n\nGrant this role pg_monitor to see other roles' queries."
        )


async def top(runner: Runner, measure: Measure, limit: int) -> Workload:
    schema = await extensions.schema_of(runner, "pg_stat_statements", _PRELOAD)
    try:
        rows = await runner.ask(_TOP.format(schema=schema, measure=measure, limit=limit).encode())
    except SqlError as error:
        if error.sqlstate == _NOT_LOADED:
            error.hint = f"{_PRELOAD}."
        raise
    return Workload(runner.target.name, [dict(zip(_COLUMNS, row, strict=True)) for row in rows])
