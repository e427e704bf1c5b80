"""Daphne's development server. Listing daphne as an app would do the same, but load Twisted for every command."""

from daphne.management.commands import runserver
from daphne.server import twisted_loop

from config import servers
from config.pacing import PacedServer
from documents import jobs


class _Server(PacedServer):
    def run(self) -> None:
        twisted_loop.call_soon(servers.begin, [jobs.work])
        super().run()  # type: ignore[no-untyped-call]


class Command(runserver.Command):
    server_cls = _Server
