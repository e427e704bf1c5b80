"""Seeded conversations between an analyst and a model with a SQL tool."""

import itertools
import random

_TABLES = "orders customers invoices shipments products refunds tickets payments suppliers subscriptions".split()
_GROUPS = "region channel category status country plan warehouse segment".split()
_MEASURES = "amount quantity discount margin weight tax".split()
_LABELS = ["North", "South", "Zürich", "São Paulo", "online", "retail", "wholesale", "pending", "closed", "premium"]
_QUESTIONS = [
    "What was the total {measure} of {table} by {group} in {year}?",
    "Which {group} had the most {table} in {year}, and how does its {measure} compare with the year before?",
    "Actually, I meant {measure} per {group}. Use the {table} table instead.",
    "Show me {table} by {group} for {year}.",
    "Thanks. Is there anything odd about {measure} in {table} since {year}?",
]
_SENTENCES = [
    "In {year}, **{label}** led the {table} table with a total {measure} of {number:,}.",
    "Grouped by `{group}`, {label} accounts for {percent}% of all {measure}.",
    'Note: {number:,} {table} have no {group}, so I counted them as "unknown".',
    "That is {percent}% more than the year before, mostly because of {label}.\n\n",
    "An index on `{table} ({group}, created_at)` would avoid the sequential scan.",
    "The gap between {label} and the rest narrowed to {percent}% by December.",
]
_SQL = (
    "SELECT {group}, date_trunc('month', created_at)::date AS month, count(*), sum({measure})\nFROM {table}\n"
    "WHERE extract(year FROM created_at) = {year}\nGROUP BY 1, 2 ORDER BY 4 DESC"
)


def history(count, size):
    """Alternating roles and texts, of about `size` bytes in all."""
    chance = random.Random(1)
    turns = []
    for _ in range(count // 2):
        topic = _topic(chance)
        question = chance.choice(_QUESTIONS).format(**topic)
        turns += [("user", question), ("assistant", _prose(chance, topic, 2 * size // count - len(question)))]
    return turns


def with_tools(count):
    """Messages of pgEdge's blocks: questions, SQL calls, results of 0.2-2 KB, and answers."""
    chance = random.Random(count)
    exchanges = (_exchange(chance) for _ in itertools.count())
    messages = list(itertools.islice(itertools.chain.from_iterable(exchanges), count))
    if messages[-1]["content"][-1]["type"] == "tool_use":  # cut off before its result
        messages[-1] = _message("assistant", text=_prose(chance, _topic(chance), 300))
    return messages


def _exchange(chance):
    topic = _topic(chance)
    yield _message("user", text=chance.choice(_QUESTIONS).format(**topic))
    for _ in range(chance.choice([0, 1, 1, 1, 2, 3])):
        sql = _SQL.format(**topic | {"year": chance.randint(2015, 2025)})
        call = {"id": f"toolu_{chance.randbytes(12).hex()}", "name": "query_database", "input": {"query": sql}}
        yield _message("assistant", "tool_use", tool_use=call)
        yield _message("tool", "tool_result", tool_use_id=call["id"], text=_result(chance, topic, sql))
    yield _message("assistant", text=_prose(chance, topic, chance.randint(100, 900)))


def _message(role, kind="text", **fields):
    return {"role": role, "content": [{"type": kind, **fields}]}


def _topic(chance):
    table, group, measure = map(chance.choice, (_TABLES, _GROUPS, _MEASURES))
    return {"table": table, "group": group, "measure": measure, "year": chance.randint(2015, 2025)}


def _prose(chance, topic, size):
    text = ""
    while len(text) < size:
        facts = {"label": chance.choice(_LABELS), "number": chance.randrange(10**6), "percent": chance.randint(2, 60)}
        text += chance.choice(_SENTENCES).format(**topic, **facts) + " "
    return text.strip()


def _result(chance, topic, sql):
    rows = [
        f"{chance.choice(_LABELS)}\t{topic['year']}-{chance.randint(1, 12):02}-01"
        f"\t{chance.randrange(5000)}\t{chance.uniform(0, 10**6):.2f}"
        for _ in range(chance.randint(1, 52))
    ]
    heading = f"Database: shop\n\nSQL Query:\n{sql}\n\nResults ({len(rows)} rows):"
    return "\n".join([heading, f"{topic['group']}\tmonth\tcount\tsum", *rows])
