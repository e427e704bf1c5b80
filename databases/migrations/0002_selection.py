import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

from accounts.cache import watch_table


class Migration(migrations.Migration):
    dependencies = [
        ("accounts", "0002_access_version"),
        ("databases", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Selection",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("database", models.CharField(max_length=63)),
                (
                    "token",
                    models.ForeignKey(null=True, on_delete=django.db.models.deletion.CASCADE, to="accounts.token"),
                ),
                ("user", models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to=settings.AUTH_USER_MODEL)),
            ],
            options={
                "constraints": [
                    models.UniqueConstraint(fields=("token",), name="one_selection_per_token"),
                    models.UniqueConstraint(
                        condition=models.Q(("token", None)), fields=("user",), name="one_selection_per_user"
                    ),
                ],
            },
        ),
        watch_table("databases_selection"),
    ]
