"""Coarse timers for the hot lane. Nearly all are cleared unrung, and a dict entry costs a tenth of a loop timer."""

import asyncio
from collections.abc import Callable
from time import monotonic

_TICK = 0.05

_due: dict[Callable[[], object], float] = {}
_ticking_in: asyncio.AbstractEventLoop | None = None


def start(seconds: float, ring: Callable[[], object]) -> None:
    global _ticking_in
    _due[ring] = monotonic() + seconds
    if _ticking_in is not (loop := asyncio.get_running_loop()):
        _ticking_in = loop
        loop.call_later(_TICK, _tick, loop)


def clear(ring: Callable[[], object]) -> None:
    _due.pop(ring, None)


def _tick(loop: asyncio.AbstractEventLoop) -> None:
    global _ticking_in
    if not _due:
        _ticking_in = None
        return
    loop.call_later(_TICK, _tick, loop)
    now = monotonic()
    for ring in [ring for ring, due in _due.items() if due <= now]:
        del _due[ring]
        ring()
