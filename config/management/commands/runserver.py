"""Daphne's development server. Listing daphne as an app would do the same, but load Twisted for every command."""

from daphne.management.commands.runserver import Command

__all__ = ["Command"]
