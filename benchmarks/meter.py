"""What a server uses while it works."""

import threading
import time
from contextlib import suppress

import psutil


class Meter:
    """Over a `with` block: a process's CPU seconds and peak RSS, and the peak RSS of it and its descendants."""

    def __init__(self, pid):
        self._process = psutil.Process(pid)
        self._done = threading.Event()
        self._sampler = threading.Thread(target=self._sample)
        self.cpu = self.rss = self.tree_rss = 0

    def __enter__(self):
        self._cpu_before = _cpu(self._process)
        self._sampler.start()
        return self

    def __exit__(self, *_):
        self.cpu = _cpu(self._process) - self._cpu_before
        self._done.set()
        self._sampler.join()

    def _sample(self):
        while not self._done.wait(0.25):
            with suppress(psutil.NoSuchProcess):
                own, others = resident(self._process.pid)
                self.rss, self.tree_rss = max(self.rss, own), max(self.tree_rss, own + others)


def resident(pid):
    """The RSS of a process, and that of its descendants, in which the pages that they share count once for each."""
    process = psutil.Process(pid)
    return process.memory_info().rss, sum(child.memory_info().rss for child in process.children(recursive=True))


def settle(pid):
    """Waits while a server works off abandoned calls, which would slow whoever runs next."""
    process = psutil.Process(pid)
    deadline = time.monotonic() + 30
    while process.cpu_percent(0.1) > 25 and time.monotonic() < deadline:
        pass


def megabytes(size):
    return f"{size / 1e6:,.0f} MB"


def _cpu(process):
    return sum(process.cpu_times()[:2])
