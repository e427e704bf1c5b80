import asyncio
import signal
from typing import Any

from django.core.management import BaseCommand

from core import tasks
from documents import jobs
from llmproxy import catalog


class Command(BaseCommand):
    help = "Run background jobs, for servers that were started with --no-jobs."

    def handle(self, **_: Any) -> None:
        asyncio.run(_work())


async def _work() -> None:
    stopped = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, stopped.set)
    tasks.spawn(jobs.work())
    await stopped.wait()
    await tasks.settle()
    await catalog.close()
