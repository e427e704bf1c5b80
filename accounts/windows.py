"""Sliding windows of calls, in this process's memory."""

from collections import deque
from dataclasses import dataclass
from typing import NamedTuple

SLOTS = 600  # calls are counted per 600th of the window, so memory does not grow with the limit


class Rate(NamedTuple):
    scope: str
    calls: int
    seconds: int


@dataclass(slots=True)
class _Slot:
    """Its calls leave the window together, when the last of them does."""

    ends: float
    last: float = 0.0
    calls: int = 0


class Window:
    """Not thread-safe."""

    __slots__ = ("_seconds", "_slot", "_slots", "total")

    def __init__(self, seconds: int) -> None:
        self._seconds = seconds
        self._slot = _Slot(float("-inf"))
        self._slots: deque[_Slot] = deque()
        self.total = 0  # may include calls that have left

    def add(self, calls: int, now: float) -> None:
        if now >= (slot := self._slot).ends:
            self._forget(now)
            slot = self._slot = _Slot(now + self._seconds / SLOTS)
            self._slots.append(slot)
        slot.last = now
        slot.calls += calls
        self.total += calls

    def wait(self, most: int, now: float) -> float:
        """The seconds until no more than `most` calls are left."""
        self._forget(now)
        if (excess := self.total - most) <= 0:
            return 0
        for slot in self._slots:
            if (excess := excess - slot.calls) <= 0:
                return self._seconds - (now - slot.last)
        return self._seconds

    def _forget(self, now: float) -> None:
        while self._slots and now - self._slots[0].last >= self._seconds:
            self.total -= self._slots.popleft().calls
