"""Prompts and resources that staff add to the built-in ones."""

from django.core.validators import RegexValidator
from django.db import models


class Prompt(models.Model):
    name = models.SlugField(max_length=64, unique=True, help_text="A built-in prompt of the same name is replaced.")
    description = models.CharField(max_length=300)
    text = models.TextField(help_text="{{name}} is a required argument, and {{name|default}} an optional one.")
    arguments = models.TextField(blank=True, help_text='Describes them, one a line: "name: what it is".')

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class Resource(models.Model):
    class Kind(models.TextChoices):
        TEXT = "text", "Fixed text"
        SQL = "sql", "A query's result"

    uri = models.CharField(
        "URI",
        max_length=200,
        unique=True,
        validators=[
            RegexValidator(r"^[a-z][a-z0-9+.-]*://[!-~]+\Z", "Write it like team://glossary."),
            RegexValidator(r"^pg://system_info\Z", "That one is built in.", inverse_match=True),
        ],
    )
    name = models.CharField(max_length=100)
    description = models.CharField(max_length=300, blank=True)
    kind = models.CharField(max_length=10, choices=Kind, default=Kind.TEXT)
    content = models.TextField(help_text="The text, or one read-only statement, which runs with the reader's rights.")
    mime_type = models.CharField("media type", max_length=100, default="text/plain", help_text="Of a fixed text.")
    database = models.ForeignKey(
        "databases.Database",
        models.CASCADE,
        null=True,
        blank=True,
        help_text="Only its users see the resource. If blank all do, and a query uses their current database.",
    )

    class Meta:
        ordering = ["uri"]

    def __str__(self) -> str:
        return self.uri
