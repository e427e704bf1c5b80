import django.contrib.postgres.indexes
import django.core.validators
import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from accounts.cache import watch_table


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("accounts", "0002_access_version"),
        ("auth", "0012_alter_user_first_name_max_length"),
    ]

    operations = [
        migrations.CreateModel(
            name="ProviderEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        help_text="Clients ask for name/model.",
                        max_length=40,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[a-z][a-z0-9_-]*\\Z", "Use lower-case letters, digits, - and _."
                            )
                        ],
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("anthropic", "Anthropic"),
                            ("bedrock", "Amazon Bedrock"),
                            ("openai", "OpenAI-compatible (OpenAI, Azure, vLLM, OpenRouter)"),
                            ("gemini", "Google Gemini"),
                            ("ollama", "Ollama"),
                        ],
                        max_length=20,
                    ),
                ),
                (
                    "base_url",
                    models.CharField(
                        blank=True,
                        help_text="Blank for the vendor's own. An OpenAI-compatible one usually ends in /v1.",
                        max_length=500,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^https?://[^\\s/@]+(/\\S*)?\\Z", "Use an http:// or https:// URL with no password."
                            )
                        ],
                        verbose_name="base URL",
                    ),
                ),
                ("encrypted_key", models.TextField(blank=True, editable=False)),
                (
                    "key_id",
                    models.CharField(
                        blank=True,
                        help_text="With one, the key is its secret access key.",
                        max_length=128,
                        verbose_name="AWS access key ID",
                    ),
                ),
                ("region", models.SlugField(blank=True, db_index=False, verbose_name="AWS region")),
                (
                    "passed_fields",
                    models.CharField(
                        blank=True,
                        help_text="More request fields to pass on as they are, separated by spaces.",
                        max_length=500,
                    ),
                ),
            ],
            options={
                "verbose_name": "provider",
            },
        ),
        migrations.CreateModel(
            name="Spending",
            fields=[
                (
                    "pk",
                    models.CompositePrimaryKey(
                        "day", "holder", "process", blank=True, editable=False, primary_key=True, serialize=False
                    ),
                ),
                ("day", models.DateField()),
                ("holder", models.TextField()),
                ("process", models.UUIDField()),
                ("tokens", models.BigIntegerField()),
                ("cost", models.FloatField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.CreateModel(
            name="ModelCall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("at", models.DateTimeField()),
                ("username", models.TextField()),
                ("end_user", models.TextField(blank=True, help_text="Whom the caller said it was acting for.")),
                ("route", models.TextField()),
                ("provider", models.TextField()),
                ("model", models.TextField()),
                ("outcome", models.TextField(choices=[("ok", "OK"), ("error", "Error"), ("cancelled", "Cancelled")])),
                ("input_tokens", models.BigIntegerField(help_text="Cached ones included.")),
                ("output_tokens", models.BigIntegerField()),
                ("cache_read_tokens", models.BigIntegerField()),
                ("cache_write_tokens", models.BigIntegerField()),
                ("estimated", models.BooleanField(help_text="The provider gave no final count.")),
                ("cost", models.FloatField(null=True, verbose_name="cost (USD)")),
                ("latency_ms", models.FloatField(verbose_name="latency (ms)")),
            ],
            options={
                "verbose_name": "model call",
                "verbose_name_plural": "usage",
                "default_permissions": ("view",),
                "indexes": [django.contrib.postgres.indexes.BrinIndex(fields=["at"], name="model_call_at")],
            },
        ),
        migrations.CreateModel(
            name="ModelEntry",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("provider", models.CharField(max_length=40)),
                (
                    "name",
                    models.CharField(
                        help_text="What clients ask for.",
                        max_length=300,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[a-zA-Z0-9][a-zA-Z0-9_./:@+~-]{0,299}\\Z",
                                "Use letters, digits and _ . / : @ + ~ -, with no spaces.",
                            )
                        ],
                    ),
                ),
                (
                    "vendor_id",
                    models.CharField(
                        blank=True,
                        help_text="Blank if it is the name.",
                        max_length=300,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[a-zA-Z0-9][a-zA-Z0-9_./:@+~-]{0,299}\\Z",
                                "Use letters, digits and _ . / : @ + ~ -, with no spaces.",
                            )
                        ],
                        verbose_name="vendor's id",
                    ),
                ),
                ("embeds", models.BooleanField(default=False, verbose_name="embedding model")),
                (
                    "context",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="In tokens.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(1024)],
                        verbose_name="context size",
                    ),
                ),
                (
                    "max_output",
                    models.PositiveIntegerField(
                        blank=True,
                        help_text="Where a call sets none.",
                        null=True,
                        validators=[django.core.validators.MinValueValidator(16)],
                        verbose_name="longest reply",
                    ),
                ),
                (
                    "input_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="input",
                    ),
                ),
                (
                    "output_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="output",
                    ),
                ),
                (
                    "cache_read_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cache read",
                    ),
                ),
                (
                    "cache_write_price",
                    models.DecimalField(
                        blank=True,
                        decimal_places=4,
                        max_digits=10,
                        null=True,
                        validators=[django.core.validators.MinValueValidator(0)],
                        verbose_name="cache write",
                    ),
                ),
                (
                    "is_default",
                    models.BooleanField(
                        default=False, help_text="Serves chats and calls that name no model.", verbose_name="default"
                    ),
                ),
                (
                    "fallback",
                    models.CharField(blank=True, help_text="The model to try when this one fails.", max_length=350),
                ),
            ],
            options={
                "verbose_name": "model",
                "constraints": [
                    models.UniqueConstraint(fields=("provider", "name"), name="one_entry_per_model"),
                    models.UniqueConstraint(
                        condition=models.Q(("is_default", True)), fields=("is_default",), name="one_default"
                    ),
                ],
            },
        ),
        migrations.CreateModel(
            name="Budget",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "per_member",
                    models.BooleanField(
                        default=False, help_text="Each member of the group gets this much. Else they share it."
                    ),
                ),
                (
                    "period",
                    models.CharField(
                        choices=[("day", "Day"), ("month", "Month")],
                        default="month",
                        help_text="It resets at midnight UTC.",
                        max_length=5,
                    ),
                ),
                (
                    "unit",
                    models.CharField(
                        choices=[("tokens", "Tokens"), ("cost", "US dollars")], default="tokens", max_length=6
                    ),
                ),
                (
                    "limit",
                    models.DecimalField(
                        decimal_places=4, max_digits=22, validators=[django.core.validators.MinValueValidator(0)]
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to="auth.group"
                    ),
                ),
                (
                    "user",
                    models.ForeignKey(
                        blank=True, null=True, on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL
                    ),
                ),
            ],
            options={
                "constraints": [
                    models.CheckConstraint(
                        condition=models.Q(("user__isnull", True), ("group__isnull", True), _connector="XOR"),
                        name="budget_has_one_holder",
                        violation_error_message="Choose a user or a group, and not both.",
                    )
                ],
            },
        ),
        watch_table("llmproxy_providerentry"),
        watch_table("llmproxy_modelentry"),
        watch_table("llmproxy_budget"),
    ]
