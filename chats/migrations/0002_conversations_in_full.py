import uuid

import django.contrib.postgres.fields
import django.contrib.postgres.indexes
import django.contrib.postgres.search
import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import core.wire


class Migration(migrations.Migration):
    dependencies = [
        ("chats", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Attachment",
            fields=[
                ("id", models.UUIDField(default=uuid.uuid4, editable=False, primary_key=True, serialize=False)),
                ("filename", models.CharField(max_length=255)),
                ("media_type", models.CharField(max_length=255)),
                (
                    "kind",
                    models.CharField(
                        choices=[("image", "Image"), ("document", "Document"), ("file", "File")],
                        default="file",
                        max_length=10,
                    ),
                ),
                ("size", models.PositiveBigIntegerField()),
                ("generated", models.BooleanField(default=False)),
                ("created_at", models.DateTimeField(auto_now_add=True)),
                ("was_read", models.BooleanField(default=False)),
                ("text", models.TextField(blank=True)),
                ("image_type", models.CharField(blank=True, max_length=20)),
                ("problem", models.TextField(blank=True)),
            ],
        ),
        migrations.CreateModel(
            name="Feedback",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("rating", models.BooleanField(verbose_name="helpful")),
                ("comment", models.TextField(blank=True)),
                ("updated_at", models.DateTimeField(auto_now=True)),
            ],
            options={
                "verbose_name_plural": "feedback",
            },
        ),
        migrations.CreateModel(
            name="LoggedEvents",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("last", models.PositiveIntegerField()),
                ("frames", models.BinaryField()),
            ],
            options={
                "default_permissions": (),
            },
        ),
        migrations.AddField(
            model_name="conversation",
            name="deleted_at",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="conversation",
            name="example",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="conversation",
            name="model",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="conversation",
            name="named",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="conversation",
            name="preview",
            field=models.CharField(blank=True, db_default="", max_length=100),
        ),
        migrations.AddField(
            model_name="conversation",
            name="provider",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="conversation",
            name="purged",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="conversation",
            name="turns",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="conversation",
            name="updated_before",
            field=django.contrib.postgres.fields.ArrayField(
                base_field=models.DateTimeField(), db_default=[], default=list
            ),
        ),
        migrations.AddField(
            model_name="conversation",
            name="words",
            field=django.contrib.postgres.search.SearchVectorField(db_default=""),
        ),
        migrations.AddField(
            model_name="message",
            name="checkpoint",
            field=models.JSONField(db_default=[], default=list, encoder=core.wire.StorableEncoder),
        ),
        migrations.AddField(
            model_name="message",
            name="checkpoint_context",
            field=models.PositiveIntegerField(db_default=0, default=0),
        ),
        migrations.AddField(
            model_name="message",
            name="imported",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="message",
            name="lease_holder",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="message",
            name="lease_until",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="sources",
            field=models.JSONField(db_default=[], default=list, encoder=core.wire.StorableEncoder),
        ),
        migrations.AddField(
            model_name="message",
            name="stop_requested",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="message",
            name="suggestions",
            field=models.JSONField(db_default=[], default=list, encoder=core.wire.StorableEncoder),
        ),
        migrations.AddField(
            model_name="message",
            name="turn",
            field=models.PositiveIntegerField(null=True),
        ),
        migrations.AddField(
            model_name="message",
            name="verbatim",
            field=models.TextField(blank=True, db_default=""),
        ),
        migrations.AddField(
            model_name="message",
            name="warnings",
            field=models.JSONField(db_default=[], default=list, encoder=core.wire.StorableEncoder),
        ),
        migrations.AlterField(
            model_name="conversation",
            name="updated_at",
            field=models.DateTimeField(default=django.utils.timezone.now),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("deleted_at", None)), fields=["user", "updated_at", "id"], name="chat_order"
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("deleted_at", None), ("starred", True)),
                fields=["user", "updated_at", "id"],
                name="chat_starred",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=models.Index(
                condition=models.Q(("deleted_at", None), _negated=True),
                fields=["user", "deleted_at"],
                name="chat_deleted",
            ),
        ),
        migrations.AddIndex(
            model_name="conversation",
            index=django.contrib.postgres.indexes.GinIndex(
                fields=["words"], gin_pending_list_limit=64, name="chat_words"
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("lease_until__isnull", False)), fields=["lease_until"], name="leases"
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("current", False)), fields=["conversation", "depth"], name="other_branches"
            ),
        ),
        migrations.AddIndex(
            model_name="message",
            index=models.Index(
                condition=models.Q(("checkpoint_context__gt", 0)), fields=["conversation", "depth"], name="checkpoints"
            ),
        ),
        migrations.AddField(
            model_name="attachment",
            name="conversation",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.CASCADE, related_name="attachments", to="chats.conversation"
            ),
        ),
        migrations.AddField(
            model_name="feedback",
            name="message",
            field=models.OneToOneField(
                on_delete=django.db.models.deletion.CASCADE, related_name="feedback", to="chats.message"
            ),
        ),
        migrations.AddField(
            model_name="loggedevents",
            name="answer",
            field=models.ForeignKey(on_delete=django.db.models.deletion.CASCADE, to="chats.message"),
        ),
    ]
