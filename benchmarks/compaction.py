"""Compacting a long conversation, end to end."""

import json
import statistics
import time

import httpx

from benchmarks import conversations, tables

_COUNTS = [100, 1_000, 10_000]
_BYTES_PER_TOKEN = 4


def report(contender, rounds):
    tables.heading("Messages compacted", "Size", "Time (median)", "Per message", "Messages left", "Tokens, of allowed")
    with httpx.Client(base_url=contender.url, headers=contender.headers, timeout=120) as client:
        for count in _COUNTS:
            messages = conversations.with_tools(count)
            size = len(json.dumps(messages))
            # One token fewer each time, so that no two requests are alike. The first warms it up.
            limits = [size // _BYTES_PER_TOKEN // 4 - turn for turn in range(1 + 3 * rounds)]
            times, replies = zip(*(_compact(client, messages, limit) for limit in limits), strict=True)
            median, last = statistics.median(times[1:]), replies[-1]
            speed = f"{median * 1000:,.1f} ms", f"{median / count * 1e6:,.0f} µs"
            left = f"{len(last['messages']):,}", f"{last['token_estimate']:,} of {limits[-1]:,}"
            tables.row(f"{count:,}", f"{size / 1000:,.0f} KB", *speed, *left)


def _compact(client, messages, limit):
    body = json.dumps({"messages": messages, "max_tokens": limit}).encode()
    started = time.perf_counter()
    response = client.post("/api/chat/compact", content=body)
    seconds = time.perf_counter() - started
    assert response.is_success, response.text
    reply = response.json()
    assert 0 < reply["token_estimate"] <= limit, f"{reply['token_estimate']} tokens are left, of {limit} allowed"
    return seconds, reply
