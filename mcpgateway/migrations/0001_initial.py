import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

from accounts.cache import watch_table


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("databases", "0002_selection"),
    ]

    operations = [
        migrations.CreateModel(
            name="Prompt",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.SlugField(
                        help_text="A built-in prompt of the same name is replaced.", max_length=64, unique=True
                    ),
                ),
                ("description", models.CharField(max_length=300)),
                (
                    "text",
                    models.TextField(
                        help_text="{{name}} is a required argument, and {{name|default}} an optional one."
                    ),
                ),
                (
                    "arguments",
                    models.TextField(blank=True, help_text='Describes them, one a line: "name: what it is".'),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        migrations.CreateModel(
            name="Resource",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "uri",
                    models.CharField(
                        max_length=200,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^[a-z][a-z0-9+.-]*://[!-~]+\\Z", "Write it like team://glossary."
                            ),
                            django.core.validators.RegexValidator(
                                "^pg://system_info\\Z", "That one is built in.", inverse_match=True
                            ),
                        ],
                        verbose_name="URI",
                    ),
                ),
                ("name", models.CharField(max_length=100)),
                ("description", models.CharField(blank=True, max_length=300)),
                (
                    "kind",
                    models.CharField(
                        choices=[("text", "Fixed text"), ("sql", "A query's result")], default="text", max_length=10
                    ),
                ),
                (
                    "content",
                    models.TextField(
                        help_text="The text, or one read-only statement, which runs with the reader's rights."
                    ),
                ),
                (
                    "mime_type",
                    models.CharField(
                        default="text/plain", help_text="Of a fixed text.", max_length=100, verbose_name="media type"
                    ),
                ),
                (
                    "database",
                    models.ForeignKey(
                        blank=True,
                        help_text="Only its users see the resource. If blank all do, and a query uses their current database.",
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        to="databases.database",
                    ),
                ),
            ],
            options={
                "ordering": ["uri"],
            },
        ),
        watch_table("mcpgateway_prompt"),
        watch_table("mcpgateway_resource"),
    ]
