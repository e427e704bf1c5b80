"""The library. Its passages, keyword index and vectors are plain tables, which migration 0002 describes."""

import uuid

from django.conf import settings
from django.contrib.auth.models import Group
from django.contrib.postgres.fields import ArrayField
from django.core.validators import RegexValidator
from django.db import models
from django.db.models.functions import Lower

PERSONAL = "personal"


class Collection(models.Model):
    """Either one user's own, which nobody else can read, or shared with groups."""

    name = models.CharField(
        max_length=100,
        validators=[RegexValidator(rf"(?i)^{PERSONAL}\Z", "This names each user's own.", inverse_match=True)],
    )
    owner = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, null=True, editable=False)
    readers = models.ManyToManyField(Group, blank=True, related_name="+", help_text="They can search and download.")
    editors = models.ManyToManyField(Group, blank=True, related_name="+", help_text="They can upload and delete too.")
    # What BM25 needs to know of it.
    chunks = models.BigIntegerField("passages", default=0, editable=False)
    words = models.BigIntegerField(default=0, editable=False)
    languages = ArrayField(models.TextField(), default=list, editable=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(Lower("name"), condition=models.Q(owner=None), name="one_shared_collection_a_name")
        ]

    def __str__(self) -> str:
        return self.name


class Document(models.Model):
    """A file that could not be read has only a row, with its `error`."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    collection = models.ForeignKey(Collection, models.CASCADE, related_name="documents", db_index=False)
    uploader = models.ForeignKey(settings.AUTH_USER_MODEL, models.SET_NULL, null=True, related_name="+")
    created_at = models.DateTimeField(auto_now_add=True)
    filename = models.TextField()
    media_type = models.TextField()
    size = models.BigIntegerField()
    digest = models.TextField("SHA-256")
    error = models.TextField(blank=True)
    notes = ArrayField(models.TextField(), default=list, help_text="What was lost in reading.")
    language = models.TextField(blank=True)
    pages = models.IntegerField(default=0)
    chunks = models.IntegerField("passages", default=0)
    words = models.IntegerField(default=0)
    # The first `embedded` chunks have vectors from `model`.
    model = models.TextField("embedding model", blank=True)
    embedded = models.IntegerField(default=0)
    was_ready = models.BooleanField(default=False)
    obstacle = models.TextField(blank=True, help_text="Why embedding stopped.")
    retry_at = models.DateTimeField(null=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["collection", "digest"], name="one_copy_a_collection")]
        indexes = [
            models.Index(fields=["collection", "created_at", "id"], name="documents_by_age"),
            models.Index(fields=["model"], condition=models.Q(error=""), name="documents_by_model"),
            models.Index(
                fields=["created_at"], condition=models.Q(embedded__lt=models.F("chunks")), name="documents_unfinished"
            ),
        ]

    def __str__(self) -> str:
        return self.filename

    @property
    def key(self) -> str:
        return f"documents/{self.id}"
