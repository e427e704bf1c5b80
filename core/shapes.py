"""How /api/v1 spells names and times."""

from datetime import datetime
from typing import Annotated

import msgspec

Timestamp = Annotated[str, msgspec.Meta(extra_json_schema={"format": "date-time"})]


class Shape(msgspec.Struct, rename="camel"):
    """Only these field names are camelCase: column names and tool arguments pass through as they are."""


class Done(msgspec.Struct):
    status: str = "ok"


def timestamp(moment: datetime) -> str:
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")
