"""The databases that a caller has, and which of them is current."""

from typing import Any

import msgspec

from accounts import cache
from accounts.callers import Caller
from core.tasks import in_orm
from databases.models import Selection
from databases.targets import Target, granted, may_write, pick, selected


class DatabaseInfo(msgspec.Struct):
    name: str
    host: str
    port: int
    database: str
    user: str
    sslmode: str
    allow_writes: bool  # for this caller

    @classmethod
    def of(cls, caller: Caller, target: Target) -> "DatabaseInfo":
        get = target.parameters.get
        port = int(get("port", "").partition(",")[0] or 5432)
        details = (get("host", ""), port, get("dbname", ""), get("user", ""), get("sslmode", "prefer"))
        return cls(target.name, *details, may_write(caller, target))


class Listing(msgspec.Struct):
    databases: list[DatabaseInfo]
    current: str


class Selected(msgspec.Struct):
    success: bool
    current: str
    message: str


def listing(caller: Caller, targets: dict[str, Target]) -> Listing:
    return Listing([DatabaseInfo.of(caller, targets[name]) for name in sorted(targets)], next(iter(targets), ""))


async def select(caller: Caller, name: str) -> Selected:
    name = pick(await granted.get(caller), name).name
    if await in_orm(_store, caller, name):
        await cache.propagated()  # or the next call, at another worker, could go to the old database
    return Selected(True, name, f"Switched to database: {name}")


def _store(caller: Caller, name: str) -> bool:
    owner: dict[str, Any] = {"user_id": caller.id, "token_id": caller.token_id}
    if Selection.objects.filter(**owner, database=name).exists():
        return False
    Selection.objects.update_or_create(**owner, defaults={"database": name})
    return True


async def lapsed(caller: Caller) -> str:
    """The selected database, if the caller can no longer use it."""
    name = await selected.get(caller)
    return "" if name in await granted.get(caller) else name
