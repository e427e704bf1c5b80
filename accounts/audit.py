"""The audit trail's writer. Rows are stored in batches, so a crash can lose the last second of them."""

import atexit
import logging
import threading
import time
from collections import deque
from datetime import datetime
from functools import cache

import msgspec
import psycopg
from django.db import Error, connection

from accounts.models import AuditEvent
from core.errors import Unavailable

logger = logging.getLogger(__name__)

_FLUSH_EVERY = 0.25
MAX_WAITING_ROWS = 50_000
MAX_WAITING_CHARACTERS = 50_000_000


class Entry(msgspec.Struct, gc=False):
    """An `AuditEvent`, in the order of the columns that COPY fills."""

    at: datetime
    username: str
    door: str
    action: str
    database: str
    arguments: str
    outcome: str
    sqlstate: str
    rows: int | None
    duration_ms: float


_COPY = f"COPY accounts_auditevent ({', '.join(Entry.__struct_fields__)}) FROM STDIN (FORMAT binary)"
_TYPES = ["timestamptz", *["text"] * 7, "int8", "float8"]

_waiting: deque[Entry] = deque()
_flushing = threading.Lock()
# Two counters, each with one writer, need no lock on the path of a call.
_characters_in = _characters_out = 0


def require_room() -> None:
    """A call that could not be recorded does not run."""
    if len(_waiting) >= MAX_WAITING_ROWS or _characters_in - _characters_out >= MAX_WAITING_CHARACTERS:
        raise Unavailable("The audit trail cannot be written at present, so calls are refused. Try again shortly.")


def record(entry: Entry) -> None:
    global _characters_in
    _start_writing()
    _characters_in += len(entry.arguments)
    _waiting.append(entry)


def store_now(entry: Entry) -> None:
    """For a write, which must not run unless its row is safely stored."""
    AuditEvent.objects.create(**msgspec.structs.asdict(entry))


def flush() -> None:
    global _characters_out
    with _flushing:
        batch = list(_waiting)
        if not batch:
            return
        try:
            with connection.cursor() as cursor, cursor.copy(_COPY) as copy:
                copy.set_types(_TYPES)
                for row in map(msgspec.structs.astuple, batch):
                    copy.write_row(row)
        except (Error, psycopg.Error) as error:
            logger.warning("%d audit rows are waiting to be stored: %s", len(batch), type(error).__name__)
            return
        finally:
            connection.close()
        _characters_out += sum(len(_waiting.popleft().arguments) for _ in batch)


@cache
def _start_writing() -> None:
    def keep_writing() -> None:
        while True:
            time.sleep(_FLUSH_EVERY)
            flush()

    threading.Thread(target=keep_writing, name="audit-writer", daemon=True).start()
    atexit.register(flush)
