"""Thousands of slow streams at once: does each arrive whole, and how late is a chunk?"""

import asyncio
import gc
import json
import re
import statistics
import time
from contextlib import suppress

import httptools
import httpx
import uvloop

from benchmarks import dialects, tables
from benchmarks.meter import Meter, megabytes, settle
from benchmarks.upstream import PACE

_COUNTS = [500, 1_000, 2_000]
_OPENED_A_SECOND = 500
_GRACE = 30  # seconds for a server that has fallen behind
_STAMP = re.compile(r"(\d+)@(\d+)")


class _Stream(asyncio.Protocol):
    """Only notes what came when. It is read afterwards, to leave the cores to the server."""

    def __init__(self, request):
        self._request = request
        self._parser = httptools.HttpResponseParser(self)
        self._reads, self._times = [], []
        self._complete = False
        self.closed = asyncio.get_running_loop().create_future()

    def connection_made(self, transport):
        self.transport = transport
        transport.write(self._request)

    def data_received(self, data):
        self._parser.feed_data(data)

    def on_body(self, body):
        self._reads.append(body)
        self._times.append(time.monotonic_ns())

    def on_message_complete(self):
        self._complete = self._parser.get_status_code() == 200
        self.transport.close()

    def connection_lost(self, _):
        self.closed.set_result(None)

    def chunks(self, dialect):
        """Each chunk's number, and when it was sent and received."""
        pending = b""
        for read, received in zip(self._reads, self._times, strict=True):
            frames, _, pending = (pending + read).rpartition(b"\n\n")
            text = "".join(dialect.delta(event) for event in dialects.events(frames.decode()) if "error" not in event)
            for number, sent in _STAMP.findall(text):
                yield int(number), int(sent), received

    def ended(self, dialect):
        return self._complete and dialect.last_event in b"".join(self._reads[-10:])


def report(contenders, seconds):
    delays = "Delay p50", "Delay p99"
    tables.heading(f"{PACE} chunks/s each", "Streams", "Whole", "Chunks/s", *delays, "Server CPU", "Peak RSS")
    for contender in contenders:
        for count in _COUNTS:
            tables.row(contender.name, f"{count:,}", *_measure(contender, count, seconds))
            settle(contender.pid)


def _measure(contender, count, seconds):
    # The first stream must outlast the opening of the others, a second's rest, and the measured time.
    length = round((count / _OPENED_A_SECOND + seconds + 2) * PACE)
    gc.disable()  # its pauses would count as the server's delay
    try:
        streams, (start, end), used = uvloop.run(_hold(contender, count, length, seconds))
    finally:
        gc.enable()
    whole, arrived, delays = 0, 0, []
    for stream in streams:
        chunks = list(stream.chunks(contender.dialect))
        whole += stream.ended(contender.dialect) and [number for number, _, _ in chunks] == list(range(length))
        arrived += sum(start <= received < end for _, _, received in chunks)
        delays += [(received - sent) / 1e6 for _, sent, received in chunks if start <= sent < end]
    if not delays:
        raise SystemExit(f"{contender.name} streamed nothing.")
    percentiles, elapsed = statistics.quantiles(delays, n=100), (end - start) / 1e9
    return (
        "all" if whole == count else f"only {whole:,}",
        f"{arrived / elapsed:,.0f} of {count * PACE:,}",  # falls short if streams are queued rather than held
        f"{percentiles[49]:,.1f} ms",
        f"{percentiles[98]:,.1f} ms",
        f"{used.cpu / elapsed:.0%}",
        megabytes(used.rss),
    )


async def _hold(contender, count, length, seconds):
    """The streams, a span of time in which all should have been open, and what the server used in it."""
    loop, url = asyncio.get_running_loop(), httpx.URL(contender.url)
    request = _request(contender, length)
    streams, began = [], loop.time()
    for number in range(count):
        await asyncio.sleep(began + number / _OPENED_A_SECOND - loop.time())
        with suppress(OSError):  # counts as not whole
            streams.append((await loop.create_connection(lambda: _Stream(request), url.host, url.port))[1])
    await asyncio.sleep(1)
    with Meter(contender.pid) as used:
        start = time.monotonic_ns()
        await asyncio.sleep(seconds)
        end = time.monotonic_ns()
    await asyncio.wait([stream.closed for stream in streams], timeout=length / PACE + _GRACE)
    for stream in streams:
        stream.transport.abort()
    return streams, (start, end), used


def _request(contender, length):
    body = json.dumps(contender.dialect.body([("user", f"mock:paced:{length}")], stream=True))
    headers = contender.headers | {"Host": contender.url.removeprefix("http://"), "Content-Length": len(body)}
    lines = [f"POST {contender.dialect.path(stream=True)} HTTP/1.1", *(f"{k}: {v}" for k, v in headers.items())]
    return "\r\n".join([*lines, "", body]).encode()
