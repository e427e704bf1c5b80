from django.conf import settings
from django.core.exceptions import ValidationError
from django.core.validators import MaxLengthValidator, MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.utils import timezone

from core.wire import StorableEncoder
from databases import placeholders


class Database(models.Model):
    """A registered connection to a database that users may be granted."""

    class SslMode(models.TextChoices):
        DISABLE = "disable", "disable"
        ALLOW = "allow", "allow"
        PREFER = "prefer", "prefer"
        REQUIRE = "require", "require"
        VERIFY_CA = "verify-ca", "verify-ca"
        VERIFY_FULL = "verify-full", "verify-full"

    name = models.CharField(
        max_length=63,
        unique=True,
        validators=[RegexValidator(r"^\w[\w-]*\Z", "Use letters, digits, _ and - only.")],
        help_text="What users call it. Permissions are named after it, so it cannot be changed.",
    )
    description = models.TextField(blank=True, help_text="Given to the model with the schema.")

    on_own_server = models.BooleanField(
        default=False, editable=False, help_text="Reached wherever Trunkline's own database is, as the demo is."
    )
    host = models.CharField(max_length=1000, blank=True, help_text="A name, an address or a socket folder.")
    port = models.CharField(
        max_length=100, default="5432", validators=[RegexValidator(r"^[0-9,]+\Z", "Enter a port number.")]
    )
    dbname = models.CharField("database", max_length=63)
    user = models.CharField(max_length=255, blank=True)
    encrypted_password = models.TextField(blank=True, editable=False)

    sslmode = models.CharField("TLS mode", max_length=20, choices=SslMode, default=SslMode.PREFER)
    sslrootcert = models.CharField("CA file", max_length=1000, blank=True, help_text="A path, or 'system'.")
    sslcert = models.CharField("client certificate file", max_length=1000, blank=True)
    sslkey = models.CharField("client key file", max_length=1000, blank=True)
    encrypted_sslpassword = models.TextField(blank=True, editable=False)
    options = models.JSONField(
        default=dict, blank=True, help_text='Other libpq parameters, such as {"target_session_attrs": "standby"}.'
    )

    allow_writes = models.BooleanField(default=False)
    timeout = models.PositiveIntegerField(
        default=30, validators=[MinValueValidator(1), MaxValueValidator(86400)], help_text="Seconds for one query."
    )
    pool_size = models.PositiveIntegerField(
        default=10, validators=[MinValueValidator(1), MaxValueValidator(1000)], help_text="The most open connections."
    )
    time_zone = models.CharField(
        max_length=64, blank=True, help_text="Such as Europe/Zurich. Blank keeps the database's own."
    )
    extra_functions = models.TextField(
        blank=True, help_text="Volatile functions that queries may call too, separated by spaces or commas."
    )
    has_examples = models.BooleanField(
        default=False, editable=False, help_text="The demo's notes and verified queries have been added once."
    )

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name


class RecordLink(models.Model):
    """Where a table's records can be opened in another application."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="record_links")
    table = models.CharField(max_length=127, help_text="A table or view, without quotes: account, or crm.account.")
    url = models.CharField(
        "URL template",
        max_length=1000,
        validators=[placeholders.validate_url],
        help_text="With columns in braces: https://crm.example/accounts/{account_id}",
    )
    title = models.CharField(
        "title template", max_length=200, blank=True, validators=[placeholders.validate], help_text="Such as {name}."
    )

    class Meta:
        ordering = ["table"]
        constraints = [models.UniqueConstraint(fields=["database", "table"], name="one_link_per_table")]

    def __str__(self) -> str:
        return self.table


class Note(models.Model):
    """What a model should know about a database, a table or a column."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="notes")
    # Names as SQL needs them, so that a note outlives a table that is dropped and made again.
    table = models.CharField(max_length=300, blank=True, help_text="Blank for a note on the whole database.")
    column = models.CharField(max_length=150, blank=True, help_text="Blank for a note on the whole table.")
    text = models.TextField(validators=[MaxLengthValidator(1_000)], help_text="Such as: Net revenue means ...")
    author = models.CharField(max_length=150, blank=True, editable=False)
    written_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["pk"]

    def __str__(self) -> str:
        return ".".join(filter(None, [self.table, self.column])) or "the database"


class VerifiedQuery(models.Model):
    """A question, and SQL that somebody vouches for as its answer."""

    database = models.ForeignKey(Database, models.CASCADE, related_name="verified_queries")
    question = models.CharField(max_length=500)
    sql = models.TextField(
        "SQL", validators=[MaxLengthValidator(10_000)], help_text="One SELECT, with $1, $2... for its parameters."
    )
    parameters = models.JSONField(
        default=list,
        blank=True,
        encoder=StorableEncoder,
        help_text='In order: [{"name": "year", "type": "integer", "example": "2025", "description": "..."}]. '
        "The types are text, integer, bigint, numeric, boolean, date and timestamptz.",
    )
    tool_name = models.CharField(
        max_length=64,
        blank=True,
        validators=[RegexValidator(r"^[a-z][a-z0-9_]*\Z", "Use small letters, digits and _, as in search_accounts.")],
        help_text="Publishes it as a tool of this name.",
    )
    description = models.CharField(max_length=500, blank=True, help_text="Tells a model when to use the tool.")
    verified_by = models.CharField(max_length=150, blank=True, editable=False)
    verified_at = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        ordering = ["pk"]
        verbose_name_plural = "verified queries"
        constraints = [
            models.UniqueConstraint(
                fields=["tool_name"],
                condition=~models.Q(tool_name=""),
                name="one_query_per_tool",
                violation_error_message="Another verified query is published under that name.",
            )
        ]

    def __str__(self) -> str:
        return self.question

    def clean(self) -> None:
        if self.tool_name and not self.description:
            raise ValidationError({"description": "A published tool needs one."})


class Selection(models.Model):
    """The database that a token's calls go to when they name none. A user's browser sessions share one."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE)
    token = models.ForeignKey("accounts.Token", models.CASCADE, null=True)
    database = models.CharField(max_length=63)  # a name, so that its removal is noticed

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["token"], name="one_selection_per_token"),
            models.UniqueConstraint(fields=["user"], condition=models.Q(token=None), name="one_selection_per_user"),
        ]

    def __str__(self) -> str:
        return self.database
