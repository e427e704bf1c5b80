"""Per-user sliding windows, in memory."""

import threading
from collections import deque
from time import monotonic

from django.conf import settings

from core.errors import RateLimited

_SLOTS = 600  # calls are counted per 600th of the window, so memory does not grow with the limit


class _Window:
    def __init__(self, scope: str) -> None:
        self._scope = scope
        self._limit, self._period = settings.RATES[scope]
        self._lock = threading.Lock()
        self._total = 0
        self._slot = self._calls = 0  # the current slot
        self._earlier: deque[tuple[int, int]] = deque()

    def spend(self) -> None:
        with self._lock:
            if (slot := int(monotonic() * _SLOTS / self._period)) != self._slot:
                self._advance(slot)
            if self._total >= self._limit:
                wait = ((self._earlier[0][0] if self._earlier else slot) + _SLOTS + 1 - slot) * self._period / _SLOTS
                message = f"You have reached the {self._scope} rate limit of {self._limit} calls in {self._period} s."
                raise RateLimited(message, min(self._period, wait))
            self._total += 1
            self._calls += 1

    def _advance(self, slot: int) -> None:
        if self._calls:
            self._earlier.append((self._slot, self._calls))
        self._slot, self._calls = slot, 0
        while self._earlier and self._earlier[0][0] < slot - _SLOTS:
            self._total -= self._earlier.popleft()[1]


_windows: dict[tuple[str, int | str], _Window] = {}


def spend(scope: str, who: int | str) -> None:
    """`who` is a user's id or, before sign-in, an address."""
    (_windows.get((scope, who)) or _windows.setdefault((scope, who), _Window(scope))).spend()
