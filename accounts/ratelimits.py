"""Per-user sliding windows, in memory."""

import threading
import time
from collections import defaultdict, deque

from django.conf import settings

from core.errors import RateLimited

_SLOTS = 600  # calls are counted per 600th of the window, so memory does not grow with the limit


class _Window:
    def __init__(self) -> None:
        self.total = 0
        self.slots: deque[list[int]] = deque()  # [slot, calls in it]

    def wait(self, slot: int, limit: int) -> int:
        """How many slots must pass before there is room for a call."""
        while self.slots and self.slots[0][0] < slot - _SLOTS:
            self.total -= self.slots.popleft()[1]
        return self.slots[0][0] + _SLOTS + 1 - slot if self.total >= limit else 0

    def add(self, slot: int) -> None:
        self.total += 1
        if self.slots and self.slots[-1][0] == slot:
            self.slots[-1][1] += 1
        else:
            self.slots.append([slot, 1])


_windows: defaultdict[tuple[str, int | str], _Window] = defaultdict(_Window)
_lock = threading.Lock()


def spend(scope: str, who: int | str) -> None:
    """`who` is a user's id or, before sign-in, an address."""
    limit, period = settings.RATES[scope]
    with _lock:
        slot = int(time.monotonic() * _SLOTS / period)
        window = _windows[scope, who]
        if wait := window.wait(slot, limit):
            message = f"You have reached the {scope} rate limit of {limit} calls in {period} s."
            raise RateLimited(message, min(period, wait * period / _SLOTS))
        window.add(slot)
