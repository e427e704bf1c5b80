import signal
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand
from django.db import connection

from accounts import users
from accounts.views import sign_in_link
from config import demo, servers, startup
from core.errors import Invalid
from documents import jobs


class Command(BaseCommand):
    help = "Start what Trunkline needs, migrate, and serve."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--demo", action="store_true", help="add the demo database if it is not there")
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=8000)
        parser.add_argument("--workers", type=int, default=1)
        parser.add_argument("--server", choices=servers.SERVERS, default="uvicorn")
        parser.add_argument("--no-jobs", action="store_true", help="leave background jobs to `trunkline worker`")

    def handle(self, *, host: str, port: int, workers: int, server: str, **options: Any) -> None:
        if workers != 1:
            raise Invalid(
                "--workers must be 1: budgets are counted in each process, so each worker would count its own."
            )
        listener = servers.listen(host, port)
        startup.migrate()
        if options["demo"]:
            demo.seed()
        shown_host = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}.get(host, f"[{host}]" if ":" in host else host)
        url = settings.PUBLIC_URL or f"http://{shown_host}:{listener.getsockname()[1]}"
        self.stdout.write(f"Trunkline is serving {url} (data in {settings.DATA_DIR}). Stop it with Ctrl-C.")
        admin = users.first_admin()
        if admin.last_login is None and not admin.has_usable_password():
            self.stdout.write(f"Sign in as {admin}, once, with {url}{sign_in_link(admin)}")
        self.stdout.flush()
        connection.close()

        from config.asgi import application

        # From here on a signal is the normal way to stop. uvicorn raises it again once it has shut down.
        for number in (signal.SIGINT, signal.SIGTERM):
            signal.signal(number, lambda *_: sys.exit(0))
        servers.SERVERS[server](application, listener, [] if options["no_jobs"] else [jobs.work])
