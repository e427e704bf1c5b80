"""Daphne's development server. Listing daphne as an app would do the same, but load Twisted for every command."""

from daphne.management.commands import runserver

from config.pacing import PacedServer


class Command(runserver.Command):
    server_cls = PacedServer
