from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from accounts import users
from config import demo


class Command(BaseCommand):
    help = "Add the demo database, a music-royalty business, with documents and example chats. What is there stays."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--grant", action="append", default=[], metavar="USER", help="may be repeated")

    def handle(self, *, grant: list[str], **_: Any) -> str:
        demo.seed([users.named(name) for name in grant])
        return f"The database {demo.NAME} is ready."
