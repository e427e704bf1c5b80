import uuid

from django.conf import settings
from django.db import models

from core.wire import StorableEncoder


class Conversation(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="conversations")
    title = models.CharField(max_length=200, blank=True)
    starred = models.BooleanField(default=False)
    # A name rather than a key, so that a chat whose database is removed never moves on to another.
    database = models.CharField(max_length=63, blank=True)
    created_at = models.DateTimeField(auto_now_add=True)
    updated_at = models.DateTimeField(auto_now=True)

    def __str__(self) -> str:
        return self.title or str(self.id)


class Message(models.Model):
    """A node of a conversation's tree: a question, or the whole of one answer with its tool steps."""

    class Role(models.TextChoices):
        USER = "user"
        ASSISTANT = "assistant"

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="messages")
    parent = models.ForeignKey("self", models.CASCADE, null=True, related_name="children")
    depth = models.PositiveIntegerField()
    # Marks the path from the root to the current leaf, so that a page of it is one index scan.
    current = models.BooleanField(default=True)
    role = models.CharField(max_length=10, choices=Role)
    parts = models.JSONField(default=list, encoder=StorableEncoder)  # see chats/parts.py
    model = models.TextField(blank=True)
    reason = models.CharField(max_length=20, blank=True)  # why an answer ended; blank until it has
    error = models.TextField(blank=True)
    input_tokens = models.PositiveBigIntegerField(default=0)
    output_tokens = models.PositiveBigIntegerField(default=0)
    latency_ms = models.PositiveBigIntegerField(default=0)
    created_at = models.DateTimeField(auto_now_add=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["conversation", "depth"], condition=models.Q(current=True), name="one_current_branch"
            )
        ]

    def __str__(self) -> str:
        return f"{self.role} at depth {self.depth}"
