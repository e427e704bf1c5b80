from django.db import migrations

from accounts.cache import watch_table

TABLES = [
    "accounts_user",
    "accounts_user_groups",
    "accounts_user_user_permissions",
    "accounts_token",
    "auth_group_permissions",
    "auth_permission",
]


class Migration(migrations.Migration):
    dependencies = [("accounts", "0001_initial")]

    operations = [
        migrations.RunSQL(
            """
            INSERT INTO accounts_accessversion (number) VALUES (0);
            CREATE FUNCTION bump_access_version() RETURNS trigger LANGUAGE plpgsql SET search_path FROM CURRENT AS $$
            BEGIN
                UPDATE accounts_accessversion SET number = number + 1;
                RETURN NULL;
            END $$
            """,
            "DROP FUNCTION bump_access_version; DELETE FROM accounts_accessversion",
        ),
        *map(watch_table, TABLES),
    ]
