import django.core.validators
from django.db import migrations, models

from accounts.cache import watch_table


class Migration(migrations.Migration):
    initial = True

    dependencies = [("accounts", "0002_access_version")]

    operations = [
        migrations.CreateModel(
            name="Database",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                (
                    "name",
                    models.CharField(
                        help_text="What users call it. Permissions are named after it, so it cannot be changed.",
                        max_length=63,
                        unique=True,
                        validators=[
                            django.core.validators.RegexValidator(
                                "^\\w[\\w-]*\\Z", "Use letters, digits, _ and - only."
                            )
                        ],
                    ),
                ),
                ("description", models.TextField(blank=True, help_text="Given to the model with the schema.")),
                (
                    "on_own_server",
                    models.BooleanField(
                        default=False,
                        editable=False,
                        help_text="Reached wherever Trunkline's own database is, as the demo is.",
                    ),
                ),
                (
                    "host",
                    models.CharField(blank=True, help_text="A name, an address or a socket folder.", max_length=1000),
                ),
                (
                    "port",
                    models.CharField(
                        default="5432",
                        max_length=100,
                        validators=[django.core.validators.RegexValidator("^[0-9,]+\\Z", "Enter a port number.")],
                    ),
                ),
                ("dbname", models.CharField(max_length=63, verbose_name="database")),
                ("user", models.CharField(blank=True, max_length=255)),
                ("encrypted_password", models.TextField(blank=True, editable=False)),
                (
                    "sslmode",
                    models.CharField(
                        choices=[
                            ("disable", "disable"),
                            ("allow", "allow"),
                            ("prefer", "prefer"),
                            ("require", "require"),
                            ("verify-ca", "verify-ca"),
                            ("verify-full", "verify-full"),
                        ],
                        default="prefer",
                        max_length=20,
                        verbose_name="TLS mode",
                    ),
                ),
                (
                    "sslrootcert",
                    models.CharField(
                        blank=True, help_text="A path, or 'system'.", max_length=1000, verbose_name="CA file"
                    ),
                ),
                ("sslcert", models.CharField(blank=True, max_length=1000, verbose_name="client certificate file")),
                ("sslkey", models.CharField(blank=True, max_length=1000, verbose_name="client key file")),
                ("encrypted_sslpassword", models.TextField(blank=True, editable=False)),
                (
                    "options",
                    models.JSONField(
                        blank=True,
                        default=dict,
                        help_text='Other libpq parameters, such as {"target_session_attrs": "standby"}.',
                    ),
                ),
                ("allow_writes", models.BooleanField(default=False)),
                (
                    "timeout",
                    models.PositiveIntegerField(
                        default=30,
                        help_text="Seconds for one query.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(86400),
                        ],
                    ),
                ),
                (
                    "pool_size",
                    models.PositiveIntegerField(
                        default=10,
                        help_text="The most open connections.",
                        validators=[
                            django.core.validators.MinValueValidator(1),
                            django.core.validators.MaxValueValidator(1000),
                        ],
                    ),
                ),
                (
                    "time_zone",
                    models.CharField(
                        blank=True, help_text="Such as Europe/Zurich. Blank keeps the database's own.", max_length=64
                    ),
                ),
                (
                    "extra_functions",
                    models.TextField(
                        blank=True,
                        help_text="Volatile functions that queries may call too, separated by spaces or commas.",
                    ),
                ),
            ],
            options={
                "ordering": ["name"],
            },
        ),
        watch_table("databases_database"),
    ]
