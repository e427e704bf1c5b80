"""A whole file: checked first, and then asked a question at a time."""

from collections.abc import Callable
from pathlib import Path

from msgspec.structs import replace

from accounts.callers import Caller
from chats import store
from chats.evaluation import asking, cases, files, grading, records, tables
from chats.evaluation.cases import Case, naming
from chats.evaluation.records import Log, Record
from core.errors import Invalid, TrunklineError
from databases.targets import granted, pick
from llmproxy.specs import Model


class Stopped(TrunklineError):
    """Through no fault of the model's, so the question in hand has no verdict."""


async def prepare(caller: Caller, path: Path, database: str, warn: Callable[[str], None]) -> list[Case]:
    """Everything that can be refused is refused here, before a model is paid for."""
    caller.require(store.PERMISSION)
    available = await granted.get(caller)
    database = pick(available, database).name
    with naming(path):
        entries, notes = await files.read(path)
        if not entries:
            raise Invalid("It holds no questions.")
    if unused := cases.unused(entries):
        notes.append(f"These fields are not used: {', '.join(unused)}.")
    checked, faults = [], []
    for entry in entries:
        try:
            with naming(f"{path}: {entry.place}"):
                checked.append(case := cases.parse(entry, database))
                pick(available, case.database)
                if not all([table.count for table in await tables.references(caller, case)]):
                    notes.append(f"{case.place}: The reference has no rows, so any empty result will count as right.")
        except Invalid as error:
            faults.append(str(error))
    for note in notes:
        warn(f"{path}: {note}")
    if faults:
        raise Invalid("\n".join(faults))
    return checked


async def run(caller: Caller, model: Model, asked: list[Case], log: Log, tell: Callable[[str], None]) -> list[Record]:
    done = []
    for number, case in enumerate(asked, 1):
        if record := log.take(records.key(case, model.full_name, caller.name)):
            record, took = replace(record, case=case), "earlier"
        else:
            try:
                record = await grading.grade(caller, model.full_name, case, await asking.ask(caller, model, case))
            except TrunklineError as error:
                raise Stopped(f"Stopped at question {number} of {len(asked)}: {error}") from None
            log.add(record)
            took = f"{record.seconds:.1f} s"
        done.append(record)
        question = store.heading(" ".join(case.question.split()), 80)
        tell(f"{number:{len(str(len(asked)))}}/{len(asked)}  {record.verdict:18} {took:>7}  {question}")
    return done
