"""Server-sent events, written and read."""

from collections.abc import AsyncIterable, AsyncIterator

import msgspec

HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
HEARTBEAT = b": heartbeat\n\n"


def frame(event: str, data: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event.encode(), msgspec.json.encode(data))


async def read(reads: AsyncIterable[bytes]) -> AsyncIterator[list[bytes]]:
    """Yield the data of the events that each read completes, so that they can be relayed in one write."""
    unfinished = b""
    data: list[bytes] = []
    async for received in reads:
        *lines, unfinished = (unfinished + received).split(b"\n")
        events = []
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line[5:].strip())
            elif data and line in (b"", b"\r"):
                events.append(b"\n".join(data))
                data = []
        if events:
            yield events
