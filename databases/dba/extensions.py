from core.errors import Invalid
from databases.runner import Runner

_SCHEMA = b"SELECT extnamespace::regnamespace FROM pg_catalog.pg_extension WHERE extname = $1"


async def schema_of(runner: Runner, extension: str, how_to_get: str) -> str:
    """The extension's schema, quoted for SQL, which need not be on the search path."""
    if found := await runner.ask(_SCHEMA, extension.encode()):
        return str(found[0][0])
    raise Invalid(
        f"This needs the extension {extension}, which the database '{runner.target.name}' does not have. "
        f"{how_to_get}, then run as a superuser: CREATE EXTENSION {extension};"
    )
