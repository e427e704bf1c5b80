"""The process that reads one file from its standard input.

It writes the media type on a line as soon as it knows it, so that a crash still leaves that much. Then, in MessagePack,
it writes the content, or the arguments of `Unreadable`.
"""

import resource
import signal
import sys
from contextlib import suppress
from importlib import import_module

import msgspec

from documents.content import DAMAGED, TOO_MUCH_MEMORY, Content, Unreadable
from documents.readers import formats

MEMORY = 2**30

# By name, since importing every reader's library would take longer than most files do.
_READERS = {
    **dict.fromkeys((formats.JPEG, formats.PNG, formats.GIF, formats.WEBP), "images"),
    **dict.fromkeys((formats.PLAIN, formats.CSV, formats.MARKDOWN, formats.HTML), "text"),
    **dict.fromkeys((formats.XLS, formats.XLSX), "sheets"),
    formats.PDF: "pdf",
    formats.DOC: "doc",
    formats.DOCX: "docx",
}


def main(text_type: str, seconds: str) -> None:
    _limit(float(seconds))
    try:
        result: Content | tuple[str, str] = _read(sys.stdin.buffer.read(), text_type)
    except Unreadable as error:
        result = str(error), error.media_type
    sys.stdout.buffer.write(b"\n" + msgspec.msgpack.encode(result))


def _limit(seconds: float) -> None:
    signal.setitimer(signal.ITIMER_REAL, seconds)  # with no handler, the signal ends native code too
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    with suppress(ValueError):  # macOS refuses, as does a system whose own limit is lower
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY, MEMORY))
    sys.setrecursionlimit(10_000)  # markup is walked by recursion


def _read(data: bytes, text_type: str) -> Content:
    media_type = formats.identify(data) or text_type
    print(media_type, end="", flush=True)
    reader = import_module(f"documents.readers.{_READERS[media_type]}")
    try:
        content: Content = reader.read(data, media_type)
    except Unreadable:
        raise
    except MemoryError:
        raise Unreadable(TOO_MUCH_MEMORY, media_type) from None
    except Exception:  # on bad input, parsers raise errors of every kind
        raise Unreadable(DAMAGED, media_type) from None
    return content


if __name__ == "__main__":
    main(*sys.argv[1:])
