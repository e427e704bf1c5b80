import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from accounts import users


class Command(BaseCommand):
    help = "Add a user, who can chat and use the tools, and has no database until granted one."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name")
        parser.add_argument("--admin", action="store_true", help="give every permission, and the admin site")
        parser.add_argument("--password-stdin", action="store_true", help="read a password from standard input")

    def handle(self, *, name: str, admin: bool, password_stdin: bool, **_: Any) -> str:
        password = sys.stdin.readline().rstrip("\r\n") if password_stdin else None
        return f"Added {users.create(name, password=password, admin=admin)}."
