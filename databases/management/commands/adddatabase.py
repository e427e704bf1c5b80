from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from accounts import users
from databases import registration


class Command(BaseCommand):
    help = "Test a connection to a PostgreSQL database and register it."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("url", help="postgresql://user:password@host:5432/database")
        parser.add_argument("--allow-writes", action="store_true")
        parser.add_argument("--grant", action="append", default=[], metavar="USER", help="may be repeated")

    def handle(self, *, name: str, url: str, allow_writes: bool, grant: list[str], **_: Any) -> str:
        grantees = [users.named(username) for username in grant]
        database = registration.from_url(name, url)
        database.allow_writes = allow_writes
        registration.validate(database)
        registration.save(database, grantees)
        return f"Added {name}, for {', '.join(['admins', *grant])}."
