from typing import Any

import django.core.validators
import django.db.models.deletion
import django.utils.timezone
from django.db import migrations, models

import core.wire
from accounts.cache import watch_table


def define_curating(apps: Any, schema_editor: Any) -> None:
    """For the databases that were registered before there was such a permission."""
    for name in apps.get_model("databases", "Database").objects.values_list("name", flat=True):
        area, _ = apps.get_model("contenttypes", "ContentType").objects.get_or_create(
            app_label="databases", model="access"
        )
        apps.get_model("auth", "Permission").objects.get_or_create(
            content_type=area,
            codename=f"{name}.curate",
            defaults={"name": f"Can curate {name} (databases.{name}.curate)"},
        )


class Migration(migrations.Migration):
    dependencies = [("databases", "0003_record_link"), ("contenttypes", "0002_remove_content_type_name")]

    operations = [
        migrations.AddField(
            model_name="database",
            name="has_examples",
            field=models.BooleanField(
                default=False, editable=False, help_text="The demo's notes and verified queries have been added once."
            ),
        ),
        migrations.CreateModel(
            name="Note",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "table",
                    models.CharField(blank=True, help_text="Blank for a note on the whole database.", max_length=300),
                ),
                (
                    "column",
                    models.CharField(blank=True, help_text="Blank for a note on the whole table.", max_length=150),
                ),
                (
                    "text",
                    models.TextField(
                        help_text="Such as: Net revenue means ...",
                        validators=[django.core.validators.MaxLengthValidator(1000)],
                    ),
                ),
                ("author", models.CharField(blank=True, editable=False, max_length=150)),
                ("written_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "database",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="notes", to="databases.database"
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="VerifiedQuery",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("question", models.CharField(max_length=500)),
                (
                    "sql",
                    models.TextField(
                        help_text="One SELECT, with $1, $2... for its parameters.",
                        validators=[django.core.validators.MaxLengthValidator(10000)],
                        verbose_name="SQL",
                    ),
                ),
                (
                    "parameters",
                    models.JSONField(
                        blank=True,
                        default=list,
                        encoder=core.wire.StorableEncoder,
                        help_text='In order: [{"name": "year", "type": "integer", "example": "2025", "description": "..."}]. The types are text, integer, bigint, numeric, boolean, date and timestamptz.',
                    ),
                ),
                (
                    "tool_name",
                    models.CharField(
                        blank=True,
                        help_text="Publishes it as a tool of this name.",
                        max_length=64,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[a-z][a-z0-9_]*\\Z", "Use small letters, digits and _, as in search_accounts."
                            )
                        ],
                    ),
                ),
                (
                    "description",
                    models.CharField(blank=True, help_text="Tells a model when to use the tool.", max_length=500),
                ),
                ("verified_by", models.CharField(blank=True, editable=False, max_length=150)),
                ("verified_at", models.DateTimeField(default=django.utils.timezone.now, editable=False)),
                (
                    "database",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="verified_queries",
                        to="databases.database",
                    ),
                ),
            ],
            options={
                "verbose_name_plural": "verified queries",
                "ordering": ["pk"],
                "constraints": [
                    models.UniqueConstraint(
                        condition=models.Q(("tool_name", ""), _negated=True),
                        fields=("tool_name",),
                        name="one_query_per_tool",
                        violation_error_message="Another verified query is published under that name.",
                    )
                ],
            },
        ),
        watch_table("databases_note"),
        watch_table("databases_verifiedquery"),
        migrations.RunPython(define_curating, migrations.RunPython.noop),
    ]
