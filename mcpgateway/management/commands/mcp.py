import asyncio
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from core.errors import Invalid
from mcpgateway.bridge import Bridge


class Command(BaseCommand):
    help = "Speak MCP on standard input and output, for a desktop client. The token comes from TRUNKLINE_TOKEN."
    requires_system_checks = ()

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--url", default=settings.BRIDGE_URL, help="a running server (default: %(default)s)")
        parser.add_argument("--token", default=settings.BRIDGE_TOKEN, help="other users can see it in the process list")

    def handle(self, *, url: str, token: str, **_: Any) -> None:
        if not token.strip():
            raise Invalid("Set TRUNKLINE_TOKEN to a token from `trunkline token NAME`.")
        asyncio.run(Bridge(url.rstrip("/"), token.strip()).run())
