"""A run's figures, and its misses as Markdown."""

import re
from collections import Counter
from collections.abc import Iterator
from statistics import median

from chats.evaluation.records import Record
from chats.evaluation.tables import Table
from databases.results import copy_text


def right(records: list[Record]) -> int:
    return sum(record.verdict == "right" for record in records)


def summary(records: list[Record]) -> str:
    answerable = [record for record in records if record.case.references]
    unanswerable = [record for record in records if not record.case.references]
    misses = Counter(record.verdict for record in records if record.verdict != "right")
    seconds = [record.seconds for record in records]
    tokens = sum(record.input_tokens for record in records), sum(record.output_tokens for record in records)
    figures = [
        ("Model", records[0].model),
        ("Right", _share(right(records), records)),
        ("Answerable, right", _share(right(answerable), answerable)),
        ("Answerable, declined", _share(misses["declined"], answerable)),
        ("Unanswerable, declined", _share(right(unanswerable), unanswerable)),
        ("Misses", ", ".join(f"{count} {verdict}" for verdict, count in misses.most_common())),
        ("Tokens", "{:,} in, {:,} out".format(*tokens)),
        ("Time", f"median {median(seconds):.1f} s, total {sum(seconds):,.1f} s"),
    ]
    for category in sorted({record.case.category for record in records} - {""}):
        within = [record for record in records if record.case.category == category]
        figures.append((f"Category {' '.join(category.split())}", _share(right(within), within)))
    width = max(len(label) for label, _ in figures)
    return "\n".join(f"{label:{width}}  {value}" for label, value in figures if value)


def markdown(records: list[Record]) -> str:
    misses = (block for record in records if record.verdict != "right" for block in _miss(record))
    return "\n\n".join(["# Evaluation", _fenced(summary(records)), *misses]) + "\n"


def _share(count: int, among: list[Record]) -> str:
    return f"{count} of {len(among)} ({count / len(among):.1%})" if among else ""


def _miss(record: Record) -> Iterator[str]:
    yield from (f"## {record.case.place}: {record.verdict}", _fenced(record.case.question))
    for table in record.expected:
        yield from ("### Reference", _fenced(table.sql, "sql"), *_rows(table))
    for number, step in enumerate(record.steps, 1):
        yield f"### Step {number}"
        yield _fenced(step.sql, "sql") if step.sql else _fenced(f"{step.tool} {step.arguments}")
        if step.error:
            yield _fenced(step.error)
    if record.actual:
        yield from ("### The model's rows", *_rows(record.actual))
    for heading, text in (("Error", record.error), ("Answer", record.answer)):
        if text.strip():
            yield from (f"### {heading}", _fenced(text.strip()))


def _rows(table: Table) -> Iterator[str]:
    yield f"Rows: {table.count:,}" + (
        f", starting with these {len(table.rows)}" if table.count > len(table.rows) else ""
    )
    yield _fenced(copy_text([tuple(table.columns), *table.rows]))


def _fenced(text: str, language: str = "text") -> str:
    """The fence is longer than any in the text, which therefore stays text."""
    fence = "`" * (1 + max(map(len, ["``", *re.findall("`+", text)])))
    return f"{fence}{language}\n{text}\n{fence}"
