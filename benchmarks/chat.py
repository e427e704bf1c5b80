"""A chat turn, and pages and searches of many chats: `uv run python -m benchmarks.chat`."""

import itertools
import statistics
import sys
import time
from pathlib import Path

import httpx

from benchmarks import ours, peers, tables
from tests.support.postgres import Postgres

_SIZES = {"small": (100, 100), "large": (100_000, 5_000)}  # chats, and messages in one of them
# Words follow a power law, as real ones do. One chat in a hundred is starred, and one alone mentions a zebra.
_FILL = """
from django.db import connection
from accounts.models import User
from chats.models import Conversation, Message
from llmproxy.types import Text
user = User.objects.get(username={name!r})
with connection.cursor() as cursor:
    cursor.execute('''
        INSERT INTO chats_conversation (id, user_id, title, starred, database, created_at, updated_at, words)
        SELECT gen_random_uuid(), %s, 'Chat ' || n, n %% 100 = 0 OR n <= 50, '', at, at, array_to_tsvector(
            ARRAY(SELECT md5(floor(power(50000, random()))::text)::varchar(8) FROM generate_series(1, 60 + 0 * n))
            || 'revenue'::varchar || (CASE WHEN n = 7 THEN 'zebra' ELSE 'the' END)::varchar
            || (CASE WHEN n %% 20 = 0 OR n <= 50 THEN 'invoice' ELSE 'the' END)::varchar)
        FROM generate_series(1, {chats}) n, LATERAL (SELECT now() - n * interval '1 minute' AS at) t''', [user.pk])
    chat, rows = Conversation.objects.filter(user=user).latest("updated_at"), []
    for depth in range({messages}):
        parent, role = rows[-1] if rows else None, ["user", "assistant"][depth % 2]
        rows.append(Message(conversation=chat, parent=parent, depth=depth, role=role, parts=[Text("word " * 60)]))
    Message.objects.bulk_create(rows, batch_size=500)
    cursor.execute("VACUUM ANALYZE")
"""


def client(server, token):
    return httpx.Client(base_url=server.url, headers={"Authorization": f"Bearer {token}"}, timeout=60)


def turn(api, chat, key):
    """Seconds to the first chunk, and to the end."""
    started, first, lines = time.perf_counter(), None, []
    with api.stream("POST", f"/api/v1/chats/{chat}/stream", json={"query": f"Which? mock:sql:{key}"}) as response:
        for line in response.iter_lines():
            first = first or (line == "event: chunk" and time.perf_counter())
            lines.append(line)
    ended = time.perf_counter()
    assert "event: done" in lines and "event: suggestions" in lines and f'[["{key}"]]' in "".join(lines), lines
    return first - started, ended - started


def turns(api):
    tables.heading("A turn with one SQL call", "First chunk (median)", "In all (median)", "In all (p95)")
    keys = itertools.count(1)
    for title, earlier in [("The first of a chat, with its title", 0), ("After 10 turns", 10)]:
        times = []
        for _ in range(60 if earlier else 200):
            chat = api.post("/api/v1/chats").json()["id"]
            times.append([turn(api, chat, next(keys)) for _ in range(earlier + 1)][-1])
            time.sleep(0.01)
        firsts, wholes = zip(*times[10:], strict=True)
        figures = statistics.median(firsts), statistics.median(wholes), statistics.quantiles(wholes, n=20)[-1]
        tables.row(title, *(f"{seconds * 1000:.1f} ms" for seconds in figures))


def requests(api):
    """Each kind of request, with how many rows it must return."""
    first = api.get("/api/v1/chats").json()
    messages, cursor = f"/api/v1/chats/{first['data'][0]['id']}/messages", first["pageInfo"]["endCursor"]
    deep, last = cursor, api.get(messages).json()["pageInfo"]["endCursor"]
    for _ in range(300):
        page = api.get("/api/v1/chats", params={"after": deep, "limit": 200}).json()["pageInfo"]
        deep = page["endCursor"] if page["hasNextPage"] else deep
    while (page := api.get(messages, params={"after": last, "limit": 200}).json()["pageInfo"])["hasNextPage"]:
        last = page["endCursor"]
    return {
        "The first page of chats": ("/api/v1/chats", 50),
        "A page far down": (f"/api/v1/chats?after={deep}", 50),
        "Starred chats": ("/api/v1/chats?starred=true", 50),
        "A search that every chat matches": ("/api/v1/chats?q=revenue", 50),
        "A search that one in twenty matches": ("/api/v1/chats?q=invoices", 50),
        "A search that one chat matches": ("/api/v1/chats?q=zebra", 1),
        "A common word and a rare one": ("/api/v1/chats?q=revenue+zebra", 1),
        "The first page of messages": (messages, 50),
        "A page near the last message": (f"{messages}?after={last}", 50),
    }


def timed(api, url, rows):
    started = time.perf_counter()
    response = api.get(url)
    seconds = time.perf_counter() - started
    assert len(response.json()["data"]) == rows, (url, response.text[:300])
    return seconds


def pages(small, large):
    tables.heading("Request", "100 chats or messages", "100,000 chats, 5,000 messages", "Ratio")
    few, many = requests(small), requests(large)
    for title in few:
        pairs = [(timed(small, *few[title]), timed(large, *many[title])) for _ in range(60)]
        one, other = map(statistics.median, zip(*pairs, strict=True))
        tables.row(title, f"{one * 1000:.1f} ms", f"{other * 1000:.1f} ms", f"{other / one:.2f}x")


def main():
    with peers.running([sys.executable, "-m", "benchmarks.upstream"], cwd=Path(__file__).parents[1]) as (mock, _):
        settings = {"OPENAI_BASE_URL": f"{mock}/v1"}
        with Postgres() as postgres, ours.trunkline(**settings) as (deployment, server, token):
            deployment.output("adddatabase", "bench", postgres.url(), "--grant", ours.USER)
            turns(client(server, token))
        with ours.trunkline(**settings) as small, ours.trunkline(**settings) as large:
            for (deployment, _, _), (chats, messages) in zip([small, large], _SIZES.values(), strict=True):
                deployment.output("shell", "-c", _FILL.format(name=ours.USER, chats=chats, messages=messages))
            pages(client(*small[1:]), client(*large[1:]))


if __name__ == "__main__":
    main()
