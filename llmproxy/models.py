from decimal import Decimal

from django.conf import settings
from django.contrib.auth.models import Group
from django.contrib.postgres.indexes import BrinIndex
from django.core.validators import MinValueValidator, RegexValidator
from django.db import models

MODEL_NAME = r"[a-zA-Z0-9][a-zA-Z0-9_./:@+~-]{0,299}"
_model_name = RegexValidator(rf"^{MODEL_NAME}\Z", "Use letters, digits and _ . / : @ + ~ -, with no spaces.")


class ProviderEntry(models.Model):
    """A provider that staff added, beside those of the environment."""

    class Kind(models.TextChoices):
        ANTHROPIC = "anthropic"
        BEDROCK = "bedrock", "Amazon Bedrock"
        OPENAI = "openai", "OpenAI-compatible (OpenAI, Azure, vLLM, OpenRouter)"
        GEMINI = "gemini", "Google Gemini"
        OLLAMA = "ollama"

    name = models.CharField(
        max_length=40,
        unique=True,
        validators=[RegexValidator(r"^[a-z][a-z0-9_-]*\Z", "Use lower-case letters, digits, - and _.")],
        help_text="Clients ask for name/model.",
    )
    kind = models.CharField(max_length=20, choices=Kind)
    base_url = models.CharField(
        "base URL",
        max_length=500,
        blank=True,
        validators=[RegexValidator(r"^https?://[^\s/@]+(/\S*)?\Z", "Use an http:// or https:// URL with no password.")],
        help_text="Blank for the vendor's own. An OpenAI-compatible one usually ends in /v1.",
    )
    encrypted_key = models.TextField(blank=True, editable=False)
    key_id = models.CharField(
        "AWS access key ID", max_length=128, blank=True, help_text="With one, the key is its secret access key."
    )
    region = models.SlugField("AWS region", blank=True, db_index=False)
    passed_fields = models.CharField(
        max_length=500, blank=True, help_text="More request fields to pass on as they are, separated by spaces."
    )

    class Meta:
        verbose_name = "provider"

    def __str__(self) -> str:
        return self.name


def _price(name: str) -> "models.DecimalField[Decimal | None, Decimal | None]":
    return models.DecimalField(
        name, max_digits=10, decimal_places=4, null=True, blank=True, validators=[MinValueValidator(0)]
    )


class ModelEntry(models.Model):
    """A model that staff added. One with the provider and name of a known model changes that model."""

    provider = models.CharField(max_length=40)  # by name, since the environment's have no row
    name = models.CharField(max_length=300, validators=[_model_name], help_text="What clients ask for.")
    vendor_id = models.CharField(
        "vendor's id", max_length=300, blank=True, validators=[_model_name], help_text="Blank if it is the name."
    )
    embeds = models.BooleanField("embedding model", default=False)
    context = models.PositiveIntegerField(
        "context size", null=True, blank=True, validators=[MinValueValidator(1024)], help_text="In tokens."
    )
    max_output = models.PositiveIntegerField(
        "longest reply", null=True, blank=True, validators=[MinValueValidator(16)], help_text="Where a call sets none."
    )
    input_price = _price("input")
    output_price = _price("output")
    cache_read_price = _price("cache read")
    cache_write_price = _price("cache write")
    is_default = models.BooleanField(
        "default",
        default=False,
        help_text="Serves chats and calls that name no model. A default embedding model indexes all documents anew.",
    )
    fallback = models.CharField(max_length=350, blank=True, help_text="The model to try when this one fails.")
    must_query = models.BooleanField(
        null=True, blank=True, help_text="In chats, it has to run a query or decline before it may answer."
    )
    lean_tools = models.BooleanField(
        null=True, blank=True, help_text="In chats, it gets short instructions and results, and only the SQL tool."
    )
    mend_sql = models.BooleanField(
        "mend SQL", null=True, blank=True, help_text="In chats, a wrong join or a misplaced column is mended for it."
    )

    class Meta:
        verbose_name = "model"
        constraints = [
            models.UniqueConstraint(fields=["provider", "name"], name="one_entry_per_model"),
            models.UniqueConstraint(
                fields=["embeds"], condition=models.Q(is_default=True), name="one_default_of_a_kind"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.provider}/{self.name}"


class Budget(models.Model):
    """Every budget that covers a user applies to them."""

    class Period(models.TextChoices):
        DAY = "day"
        MONTH = "month"

    class Unit(models.TextChoices):
        TOKENS = "tokens"
        COST = "cost", "US dollars"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True)
    group = models.ForeignKey(Group, models.CASCADE, null=True, blank=True)
    per_member = models.BooleanField(
        default=False, help_text="Each member of the group gets this much. Else they share it."
    )
    period = models.CharField(
        max_length=5, choices=Period, default=Period.MONTH, help_text="It resets at midnight UTC."
    )
    unit = models.CharField(max_length=6, choices=Unit, default=Unit.TOKENS)
    limit = models.DecimalField(max_digits=22, decimal_places=4, validators=[MinValueValidator(0)])

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=models.Q(user__isnull=True) ^ models.Q(group__isnull=True),
                name="budget_has_one_holder",
                violation_error_message="Choose a user or a group, and not both.",
            )
        ]

    def __str__(self) -> str:
        return f"{self.user or self.group}, per {self.period}"


class ModelCall(models.Model):
    """One call to a provider. Names are copied, so that the row outlives the user and the model."""

    class Outcome(models.TextChoices):
        OK = "ok", "OK"
        ERROR = "error"
        CANCELLED = "cancelled"

    at = models.DateTimeField()
    username = models.TextField()
    end_user = models.TextField(blank=True, help_text="Whom the caller said it was acting for.")
    route = models.TextField()
    provider = models.TextField()
    model = models.TextField()
    outcome = models.TextField(choices=Outcome)
    input_tokens = models.BigIntegerField(help_text="Cached ones included.")
    output_tokens = models.BigIntegerField()
    cache_read_tokens = models.BigIntegerField()
    cache_write_tokens = models.BigIntegerField()
    estimated = models.BooleanField(help_text="The provider gave no final count.")
    cost = models.FloatField("cost (USD)", null=True)
    latency_ms = models.FloatField("latency (ms)")

    class Meta:
        verbose_name, verbose_name_plural = "model call", "usage"
        default_permissions = ("view",)
        indexes = [BrinIndex(fields=["at"], name="model_call_at")]

    def __str__(self) -> str:
        return f"{self.username}: {self.model}"


class Spending(models.Model):
    """What a user or a group spent in a day through one process, which counts its own share in memory."""

    pk = models.CompositePrimaryKey("day", "holder", "process")
    day = models.DateField()
    holder = models.TextField()
    process = models.UUIDField()
    tokens = models.BigIntegerField()
    cost = models.FloatField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"{self.holder} on {self.day}"
