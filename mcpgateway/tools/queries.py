"""Tools that read a database's rows and schema."""

from typing import Annotated

from databases import schema
from databases.results import Result
from databases.runner import DEFAULT_ROWS, MAX_ROWS
from mcpgateway.tool import Arguments, Call, Tool, about


class OnDatabase(Arguments, kw_only=True):
    database: Annotated[str, about("Connection name. Default: the current one.", max_length=200)] = ""


class Query(OnDatabase):
    query: Annotated[str, about("One PostgreSQL statement.")]
    limit: Annotated[int, about(f"Rows to return: {DEFAULT_ROWS} by default, at most {MAX_ROWS}.")] = 0
    offset: Annotated[int, about("Rows to skip.", ge=0, le=2**53)] = 0


async def query_database(call: Call, arguments: Query) -> Result:
    runner = await call.runner(arguments.database)
    result = await runner.query(arguments.query, arguments.limit, arguments.offset)
    call.rows = result.row_count
    return result


class SchemaFilter(OnDatabase):
    schema_name: Annotated[str, about("Only this schema.", max_length=200)] = ""
    table_name: Annotated[str, about("One table in full, with indexes and joins both ways.", max_length=200)] = ""
    search: Annotated[str, about("Words to find in table names, column names and comments.", max_length=500)] = ""
    compact: Annotated[bool, about("Table names only.")] = False
    vector_tables_only: Annotated[bool, about("Only tables with a pgvector column.")] = False
    include_partitions: Annotated[bool, about("List partitions too.")] = False


async def get_schema_info(call: Call, arguments: SchemaFilter) -> schema.Schema:
    return await schema.describe(
        await call.runner(arguments.database),
        schema_name=arguments.schema_name,
        table_name=arguments.table_name,
        search=arguments.search,
        compact=arguments.compact,
        vector_tables_only=arguments.vector_tables_only,
        include_partitions=arguments.include_partitions,
    )


QUERY_DATABASE = Tool(
    "query_database",
    r"Run SQL and get its rows, tab-separated, with \N for NULL.",
    Query,
    query_database,
)
GET_SCHEMA_INFO = Tool(
    "get_schema_info",
    "Describe tables: columns, types, keys and comments, with names quoted as SQL needs them.",
    SchemaFilter,
    get_schema_info,
)
