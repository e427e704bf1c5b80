from django.contrib.auth.models import AbstractUser, Group
from django.contrib.postgres.indexes import BrinIndex
from django.core.validators import MinValueValidator
from django.db import models


class User(AbstractUser):
    pass


class Token(models.Model):
    """A bearer token. Only its hash is stored, so it is shown once, when it is made."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    label = models.CharField(max_length=100, blank=True, help_text="What the token is for.")
    hint = models.CharField(max_length=10, editable=False, help_text="How the token begins.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True, editable=False)

    def __str__(self) -> str:
        return f"{self.hint}…"


class GroupRate(models.Model):
    """A rate limit for each member of a group, in place of the default."""

    group = models.ForeignKey(Group, models.CASCADE, related_name="rates")
    scope = models.TextField(choices={"api": "API", "stream": "Chat turns", "mcp": "MCP", "proxy": "LLM proxy"})
    calls = models.PositiveIntegerField(validators=[MinValueValidator(1)])
    seconds = models.PositiveIntegerField(
        "per", choices={1: "second", 60: "minute", 3600: "hour", 86400: "day"}, default=60
    )

    class Meta:
        verbose_name = "rate limit"
        constraints = [models.UniqueConstraint(fields=["group", "scope"], name="one_rate_per_group_and_scope")]

    def __str__(self) -> str:
        return f"{self.get_scope_display()}: {self.calls} per {self.get_seconds_display()}"


class AccessVersion(models.Model):
    """One row, which triggers bump whenever anything that decides access changes."""

    number = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.number)


class AuditEvent(models.Model):
    """One tool call. Names are copied, so that the row outlives the user and the database."""

    class Door(models.TextChoices):
        MCP = "mcp", "MCP"
        REST = "rest", "REST"
        CHAT = "chat"
        EDITOR = "editor", "SQL editor"

    class Outcome(models.TextChoices):
        OK = "ok", "OK"
        REFUSED = "refused"
        ERROR = "error"
        CANCELLED = "cancelled"
        STARTED = "started"  # stored before a write runs; a second row tells how it ended
        UNKNOWN = "unknown"

    at = models.DateTimeField()
    username = models.TextField()
    door = models.TextField(choices=Door)
    action = models.TextField()
    database = models.TextField(blank=True)
    arguments = models.TextField(help_text="As JSON.")
    outcome = models.TextField(choices=Outcome)
    sqlstate = models.TextField("SQLSTATE", blank=True)  # not the message, which can quote a stored value
    rows = models.BigIntegerField(null=True)
    duration_ms = models.FloatField("duration (ms)")

    class Meta:
        default_permissions = ("view",)
        indexes = [BrinIndex(fields=["at"], name="audit_at")]

    def __str__(self) -> str:
        return f"{self.username}: {self.action}"
