"""Server-sent events, written and read."""

from io import BytesIO

import msgspec

HEADERS = [
    (b"content-type", b"text/event-stream"),
    (b"cache-control", b"no-cache"),
    (b"x-accel-buffering", b"no"),
]
HEARTBEAT = b": heartbeat\n\n"
_BLANK = (b"\n", b"\r\n")
_encode = msgspec.json.encode


def frame(event: str, content: object) -> bytes:
    return b"event: %b\ndata: %b\n\n" % (event.encode(), _encode(content))


def data(content: object) -> bytes:
    return b"data: %b\n\n" % _encode(content)


def escaped(frames: bytes) -> bytes:
    """JSON may hold these as they are, but clients that read with Python's `splitlines` end a line at them."""
    if frames.isascii():
        return frames
    return (
        frames.replace(b"\xc2\x85", rb"\u0085")
        .replace(b"\xe2\x80\xa8", rb"\u2028")
        .replace(b"\xe2\x80\xa9", rb"\u2029")
    )


class Parser:
    def __init__(self) -> None:
        self._unfinished = b""
        self._data = b""

    def feed(self, received: bytes) -> list[bytes]:
        """The data of the events that this read completes."""
        lines = BytesIO(self._unfinished + received).readlines()  # three times as quick as `split`
        self._unfinished = lines.pop() if lines and not lines[-1].endswith(b"\n") else b""
        events, data = [], self._data
        for line in lines:
            if line in _BLANK:
                if data:
                    events.append(data)
                    data = b""
            elif line[:5] == b"data:":
                data = b"%b\n%b" % (data, line[5:].strip()) if data else line[5:].strip()
        self._data = data
        return events
