"""Registered databases as the query runner sees them, and who may use which."""

from dataclasses import dataclass, field

from django.conf import settings
from psycopg.conninfo import make_conninfo

from accounts.cache import Cached
from accounts.callers import Caller
from core.encryption import decrypt
from core.errors import Forbidden
from databases.models import Database, Selection

ADDRESS_FIELDS = ("host", "port", "dbname", "user", "sslmode", "sslrootcert", "sslcert", "sslkey")
_DEFAULTS = {"connect_timeout": "5", "keepalives_idle": "30", "keepalives_interval": "10", "keepalives_count": "3"}


@dataclass(frozen=True, slots=True)
class Target:
    name: str
    description: str
    parameters: dict[str, str]
    encrypted: dict[str, str] = field(repr=False)
    allow_writes: bool
    timeout: int
    pool_size: int
    time_zone: str
    extra_functions: frozenset[str]

    @classmethod
    def of(cls, database: Database) -> "Target":
        address = {key: getattr(database, key) for key in ADDRESS_FIELDS}
        if database.on_own_server:
            address = {key: value for key, value in settings.OWN_DATABASE.items() if key != "password"}
        parameters = {**database.options, **address, "dbname": database.dbname, "user": database.user}
        return cls(
            name=database.name,
            description=database.description,
            parameters={key: str(value) for key, value in parameters.items() if value != ""},
            encrypted={"password": database.encrypted_password, "sslpassword": database.encrypted_sslpassword},
            allow_writes=database.allow_writes,
            timeout=database.timeout,
            pool_size=database.pool_size,
            time_zone=database.time_zone,
            extra_functions=frozenset(database.extra_functions.replace(",", " ").split()),
        )

    def conninfo(self, application: str = "trunkline", with_timeout: bool = False) -> str:
        secrets = {key: decrypt(value) for key, value in self.encrypted.items() if value}
        fixed = {"client_encoding": "UTF8", "application_name": application}
        if with_timeout:
            fixed["options"] = f"{self.parameters.get('options', '')} -c statement_timeout={self.timeout}s"
        return make_conninfo(**_DEFAULTS | self.parameters | secrets | fixed)


def query_permission(name: str) -> str:
    return f"databases.{name}.query"


def write_permission(name: str) -> str:
    return f"databases.{name}.write"


def curate_permission(name: str) -> str:
    return f"databases.{name}.curate"


@Cached
def _registered(_: None) -> dict[str, Target]:
    return {database.name: Target.of(database) for database in Database.objects.all()}


@Cached
def granted(caller: Caller) -> dict[str, Target]:
    """The databases that the caller may query: the selected one first, then the others by name."""
    registered, chosen = _registered(None), selected(caller)
    names = sorted(registered, key=lambda name: name != chosen)
    return {name: registered[name] for name in names if caller.may(query_permission(name))}


@Cached
def selected(caller: Caller) -> str:
    selection = Selection.objects.filter(user=caller.id, token=caller.token_id).first()
    return selection.database if selection else ""


def may_write(caller: Caller, target: Target) -> bool:
    return target.allow_writes and caller.may(write_permission(target.name))


def pick(available: dict[str, Target], name: str) -> Target:
    """The named database, or else the first. An unknown name and a forbidden one get the same answer."""
    if not available:
        raise Forbidden("You have no database yet. An administrator can grant you one.")
    if target := available.get(name or next(iter(available))):
        return target
    raise Forbidden(f"Access denied to database '{name}'. You can use: {', '.join(available)}.")
