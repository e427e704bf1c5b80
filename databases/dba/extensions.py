from core.errors import Invalid
from databases.guard import extension_schema
from databases.runner import Runner


async def schema_of(runner: Runner, extension: str, how_to_get: str) -> str:
    if schema := await extension_schema(runner.ask, extension):
        return schema
    raise Invalid(
        f"This needs the extension {extension}, which the database '{runner.target.name}' does not have. "
        f"{how_to_get}, then run as a superuser: CREATE EXTENSION {extension};"
    )
