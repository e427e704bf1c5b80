import django.core.validators
import django.db.models.deletion
from django.db import migrations, models

from accounts.cache import watch_table


class Migration(migrations.Migration):
    dependencies = [("accounts", "0002_access_version")]

    operations = [
        migrations.CreateModel(
            name="GroupRate",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "scope",
                    models.TextField(
                        choices=[("api", "API"), ("stream", "Chat turns"), ("mcp", "MCP"), ("proxy", "LLM proxy")]
                    ),
                ),
                ("calls", models.PositiveIntegerField(validators=[django.core.validators.MinValueValidator(1)])),
                (
                    "seconds",
                    models.PositiveIntegerField(
                        choices=[(1, "second"), (60, "minute"), (3600, "hour"), (86400, "day")],
                        default=60,
                        verbose_name="per",
                    ),
                ),
                (
                    "group",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE, related_name="rates", to="auth.group"
                    ),
                ),
            ],
            options={
                "verbose_name": "rate limit",
                "constraints": [
                    models.UniqueConstraint(fields=("group", "scope"), name="one_rate_per_group_and_scope")
                ],
            },
        ),
        watch_table("accounts_grouprate"),
    ]
