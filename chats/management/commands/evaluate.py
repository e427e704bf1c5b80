import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.apps import apps
from django.core.management import BaseCommand, call_command

from accounts.callers import Caller
from chats.evaluation import records, report, runs
from chats.evaluation.records import Log
from chats.management.commands import ask
from core.errors import Invalid
from databases.models import Database
from llmproxy import catalog
from llmproxy.specs import Model

_UNDER_THRESHOLD, _STOPPED = 3, 4  # 1 is bad input, and 2 bad usage
_DEMO = "demo"


class Command(BaseCommand):
    help = "Ask a file of questions, and compare each answer's rows with those of a reference query."

    def add_arguments(self, parser: ArgumentParser) -> None:
        source = parser.add_mutually_exclusive_group(required=True)
        source.add_argument("file", nargs="?", type=Path, help="questions, as CSV or YAML")
        source.add_argument("--demo", action="store_true", help="the demo's questions; adds the demo if it is absent")
        ask.add_options(parser)
        parser.add_argument("--threshold", type=float, default=0, metavar="PERCENT", help="exit with 3 under this")
        parser.add_argument("--results", type=Path, metavar="PATH", help="default: FILE's name with .jsonl, here")
        earlier = parser.add_mutually_exclusive_group()
        earlier.add_argument("--resume", action="store_true", help="ask only what has no result yet")
        earlier.add_argument("--overwrite", action="store_true", help="discard earlier results")

    def handle(self, *, file: Path | None, results: Path | None, threshold: float, **options: Any) -> None:
        if not 0 <= threshold <= 100:
            raise Invalid("--threshold is a percentage, from 0 to 100.")
        results = results or Path(f"{file.stem if file else _DEMO}.jsonl")
        if results.suffix != ".jsonl" or results == file:
            raise Invalid("--results must name a file of its own that ends in .jsonl.")
        log = Log(results, resume=options["resume"], overwrite=options["overwrite"])
        database = options["database"] or ("" if file else _DEMO)
        file = file or _demo_questions()
        caller = ask.caller_named(options["user"])
        model = _model(caller, options["model"])
        with ask.event_loop() as loop:
            try:
                cases = loop.run(runs.prepare(caller, file, database, self._warn))
            except Invalid as error:  # it may quote the file or the database
                raise Invalid(ask.printable(str(error))) from None
            ask.warm_up(model)
            log.open()
            try:
                done = loop.run(runs.run(caller, model, cases, log, self._tell))
            except runs.Stopped as error:
                self._warn(f"{error}\nThe results so far are in {results}. Add --resume to go on from there.")
                sys.exit(_STOPPED)
        self._tell(f"\n{report.summary(done)}")
        with records.using(misses := results.with_suffix(".report.md")):
            misses.write_text(ask.printable(report.markdown(done)), "utf-8")
        self._tell(f"\nThe results are in {results}, and the misses in {misses}.")
        if (accuracy := 100 * report.right(done) / len(done)) < threshold:
            self._warn(f"{accuracy:g}% is under the threshold of {threshold:g}%.")
            sys.exit(_UNDER_THRESHOLD)

    def _tell(self, text: str) -> None:
        self.stdout.write(ask.printable(text))
        self.stdout.flush()

    def _warn(self, text: str) -> None:
        self.stderr.write(ask.printable(text))


def _model(caller: Caller, name: str) -> Model:
    models = catalog.load()
    if not ask.is_named(chosen := models.for_chat(caller, name), name):
        names = ", ".join(map(models.name_of, models.chatting(caller)))
        raise Invalid(f"There is no model {name!r}. You can use: {names}.")
    return chosen


def _demo_questions() -> Path:
    if not Database.objects.filter(name=_DEMO).exists():
        call_command("seed")
    return Path(apps.get_app_config("config").path, "demo", "questions.yaml")
