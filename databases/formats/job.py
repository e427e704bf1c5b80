"""What the converting process is asked, and what it answers."""

import os
from collections.abc import Iterator
from typing import Literal

import msgspec

SHEET_ROWS = 1_048_576


class Job(msgspec.Struct):
    format: Literal["csv", "xlsx"]
    names: list[str]
    types: list[int]
    source: int  # the descriptor of the spool
    target: int  # and of the file to write
    scratch: str

    def rows(self) -> Iterator[list[str | None]]:
        with os.fdopen(self.source, "rb") as spool:
            for batch in spool:
                yield from msgspec.json.decode(batch)

    def listed(self, columns: set[int]) -> str:
        return ", ".join(self.names[column] for column in sorted(columns))


class Exported(msgspec.Struct):
    columns: list[str]
    rows: int
    truncated: bool
    notes: list[str]
