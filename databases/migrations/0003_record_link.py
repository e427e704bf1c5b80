import django.db.models.deletion
from django.db import migrations, models

import databases.placeholders
from accounts.cache import watch_table


class Migration(migrations.Migration):
    dependencies = [("databases", "0002_selection")]

    operations = [
        migrations.CreateModel(
            name="RecordLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "table",
                    models.CharField(
                        help_text="A table or view, without quotes: account, or crm.account.", max_length=127
                    ),
                ),
                (
                    "url",
                    models.CharField(
                        help_text="With columns in braces: https://crm.example/accounts/{account_id}",
                        max_length=1000,
                        validators=[databases.placeholders.validate_url],
                        verbose_name="URL template",
                    ),
                ),
                (
                    "title",
                    models.CharField(
                        blank=True,
                        help_text="Such as {name}.",
                        max_length=200,
                        validators=[databases.placeholders.validate],
                        verbose_name="title template",
                    ),
                ),
                (
                    "database",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="record_links",
                        to="databases.database",
                    ),
                ),
            ],
            options={
                "ordering": ["table"],
                "constraints": [models.UniqueConstraint(fields=("database", "table"), name="one_link_per_table")],
            },
        ),
        watch_table("databases_recordlink"),
    ]
