"""The demo: a database beside Trunkline's own, read through a role that can reach nothing else."""

import asyncio
import io
import secrets
from collections.abc import Iterable
from pathlib import Path

import psycopg
from django.conf import settings
from django.contrib.auth.models import Group
from django.utils import timezone
from psycopg.sql import SQL, Identifier, Literal

from accounts import users
from accounts.models import User
from config.demo import business, context, examples
from core.conninfo import connect_own, reason
from core.errors import Invalid
from databases import registration
from databases.models import Database
from documents import library
from documents.models import Collection

NAME, READERS = "demo", "Demo readers"
_LOCK = int.from_bytes(b"tl-demo")


def seed(grant: Iterable[User] = ()) -> None:
    name = f"{settings.OWN_DATABASE['dbname'][:58]}_demo"  # of the database and of its role
    try:
        with connect_own() as own:
            own.execute("SELECT pg_advisory_lock(%s)", [_LOCK])
            database = Database.objects.filter(name=NAME).first()
            if database and not database.on_own_server:
                raise Invalid(f"Another database is registered as {NAME!r}, which is the demo's name.")
            database = database or _with_new_login(own, name)
            if not own.execute("SELECT FROM pg_database WHERE datname = %s", [name]).rowcount:
                own.execute(SQL("CREATE DATABASE {} ENCODING 'UTF8' TEMPLATE template0").format(Identifier(name)))
            _fill(name)
            registration.save(database, grant := list(grant))
            context.add(database, timezone.now().year - 1)
            with connect_own(dbname=name) as demo:
                examples.add(demo, NAME, {*grant, users.first_admin()})
            _add_documents(grant)
    except psycopg.errors.InsufficientPrivilege as error:
        raise Invalid(f"The demo needs a role with CREATEDB and CREATEROLE: {reason(error)}.") from None


def _add_documents(readers: list[User]) -> None:
    """Only to a new collection, so that documents which are deleted stay deleted."""
    group = Group.objects.get_or_create(name=READERS)[0]
    group.user_set.add(*readers)
    if Collection.objects.filter(owner=None, name__iexact=NAME).exists():
        return
    collection = Collection.objects.create(name=NAME)
    collection.readers.add(group)

    async def add(path: Path) -> None:
        await library.add(collection, None, path.name, "", io.BytesIO(await asyncio.to_thread(path.read_bytes)))

    try:
        for path in sorted(Path(__file__).with_name("documents").glob("*.md")):
            asyncio.run(add(path))
    except BaseException:
        collection.delete()  # so that the next try starts afresh
        raise


def _with_new_login(own: psycopg.Connection, name: str) -> Database:
    password = secrets.token_urlsafe(24)
    hashed = own.pgconn.encrypt_password(password.encode(), name.encode()).decode()  # so that no log sees it
    verb = "ALTER" if own.execute("SELECT FROM pg_roles WHERE rolname = %s", [name]).rowcount else "CREATE"
    own.execute(SQL(verb + " ROLE {} LOGIN PASSWORD {}").format(Identifier(name), Literal(hashed)))
    description = "The accounts of a music distributor. Amounts are in US dollars."
    database = Database(name=NAME, description=description, on_own_server=True, dbname=name, user=name)
    registration.set_secrets(database, {"password": password})
    return database


def _fill(name: str) -> None:
    """One transaction, so the demo is either whole or absent."""
    with connect_own(dbname=name) as demo, demo.transaction():
        if demo.execute("SELECT FROM pg_class WHERE relname = 'statement_lines'").rowcount:
            return
        demo.execute(Path(__file__).with_name("tables.sql").read_bytes())
        for table, rows in business.generate(timezone.now().date()):
            with demo.cursor().copy(SQL("COPY {} FROM STDIN").format(Identifier(table))) as copy:
                for row in rows:
                    copy.write_row(row)
        demo.execute(Path(__file__).with_name("finish.sql").read_bytes())
        demo.execute(
            SQL("""
                REVOKE ALL ON DATABASE {0} FROM PUBLIC; REVOKE CREATE ON SCHEMA public FROM PUBLIC;
                GRANT CONNECT ON DATABASE {0} TO {0}; GRANT SELECT ON ALL TABLES IN SCHEMA public TO {0}
            """).format(Identifier(name))
        )
