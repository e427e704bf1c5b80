"""What became of each question, kept as a line of JSON so that a run can be resumed."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from chats.evaluation.cases import Case
from chats.evaluation.tables import Table
from core.errors import Invalid

type Verdict = Literal["right", "wrong", "declined", "not_declined", "selection_required", "unfinished"]


class Step(msgspec.Struct):
    tool: str
    arguments: str  # as the model wrote them
    sql: str
    error: str


class Record(msgspec.Struct):
    key: str
    case: Case
    model: str
    verdict: Verdict
    declined: bool
    reason: str  # why the turn ended
    error: str
    answer: str
    steps: list[Step]
    expected: list[Table]
    actual: Table | None
    input_tokens: int
    output_tokens: int
    seconds: float


def key(case: Case, model: str, user: str) -> str:
    """Covers what a verdict depends on, so a question can be moved or put in another category."""
    facts = (case.question, case.references, case.database, case.ordered, model, user)
    return hashlib.sha256(msgspec.json.encode(facts)).hexdigest()[:16]


@contextmanager
def using(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise Invalid(f"Cannot use {path}: {error.strerror}.") from None


class Log:
    def __init__(self, path: Path, *, resume: bool, overwrite: bool) -> None:
        """Leaves the file as it is until `open`."""
        self.path = path
        with using(path):
            kept = path.read_bytes() if path.exists() and not overwrite else b""
        if kept and not resume:
            raise Invalid(f"{path} holds earlier results. Add --resume or --overwrite, or name other --results.")
        self._whole = kept.rfind(b"\n") + 1  # a kill may have cut the last line
        self._earlier: dict[str, list[Record]] = defaultdict(list)
        for number, line in enumerate(kept[: self._whole].splitlines(), 1):
            try:
                record = msgspec.json.decode(line, type=Record)
            except (msgspec.DecodeError, UnicodeDecodeError) as error:
                raise Invalid(f"Line {number} of {path} is not a result ({error}). Remove that line.") from None
            self._earlier[record.key].append(record)

    def open(self) -> None:
        with using(self.path), self.path.open("ab") as file:
            file.truncate(self._whole)

    def take(self, key: str) -> Record | None:
        """Each serves once, so a question that is listed twice is asked twice."""
        return earlier.pop(0) if (earlier := self._earlier[key]) else None

    def add(self, record: Record) -> None:
        with using(self.path), self.path.open("ab") as file:
            file.write(msgspec.json.encode(record) + b"\n")
