from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Count, QuerySet, Sum
from django.http import HttpRequest, HttpResponse
from django.template.defaultfilters import filesizeformat
from django.utils.html import format_html
from unfold.admin import ModelAdmin

from chats import attachments, store
from chats.models import Attachment, Coach, Conversation, Feedback, Message
from chats.parts import parts_of, text_of
from core import files
from core.admin import UsersRows
from llmproxy.types import ToolCall

_PREVIEW_CHARACTERS = 5_000


@admin.register(Conversation)
class ConversationAdmin(UsersRows):
    """Lists conversations, and never what was said in them. Deleting one here purges it at once."""

    list_display = ["id", "user", "database", "model", "example", "updated_at", "deleted_at"]
    list_select_related = ["user"]
    list_filter = [("deleted_at", admin.EmptyFieldListFilter), "example"]
    search_fields = ["user__username", "=database"]
    fields = readonly_fields = ("id", "user", "database", "model", "size", "created_at", "updated_at", "deleted_at")
    actions = ["restore"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Conversation]:
        return Conversation.objects.filter(purged=False)

    def size(self, chat: Conversation) -> str:
        found = chat.attachments.aggregate(count=Count("pk"), size=Sum("size", default=0))
        return f"{chat.messages.count()} messages, and {found['count']} files of {filesizeformat(found['size'])}"

    @admin.action(description="Restore the selected conversations", permissions=["change"])
    def restore(self, request: HttpRequest, selected: QuerySet[Conversation]) -> None:
        self.message_user(request, f"Restored {selected.exclude(deleted_at=None).update(deleted_at=None)}.")

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        """Nothing can be edited, and saving the row would undo whatever its owner has done meanwhile."""

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Conversation]) -> None:
        ids = list(queryset.values_list("pk", flat=True))
        store.delete(Conversation.objects.filter(pk__in=ids))
        store.purge(ids)


@admin.register(Feedback)
class FeedbackAdmin(UsersRows):
    list_display = ["updated_at", "rating", "user", "model_name", "comment"]
    list_select_related = ["message__conversation__user"]
    list_filter = ["rating"]
    search_fields = ["comment", "message__conversation__user__username"]
    fields = readonly_fields = ("rating", "comment", "user", "model_name", "question", "sql", "answer", "updated_at")
    ordering = ["-updated_at"]

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def user(self, feedback: Feedback) -> str:
        return str(feedback.message.conversation.user)

    @admin.display(description="Model")
    def model_name(self, feedback: Feedback) -> str:
        return feedback.message.model

    def question(self, feedback: Feedback) -> str:
        return _said(feedback.message.parent)

    @admin.display(description="SQL")
    def sql(self, feedback: Feedback) -> str:
        calls = [part.parsed() or {} for part in parts_of(feedback.message) if isinstance(part, ToolCall)]
        return _verbatim("\n\n".join(str(call["query"]) for call in calls if "query" in call))

    def answer(self, feedback: Feedback) -> str:
        return _said(feedback.message)


@admin.register(Attachment)
class AttachmentAdmin(UsersRows):
    """Deleting one purges its file, and what was read from it."""

    list_display = ["filename", "user", "media_type", "file_size", "generated", "created_at"]
    list_filter = ["kind", "generated"]
    search_fields = ["filename", "conversation__user__username"]
    fields = readonly_fields = ("filename", "user", "media_type", "file_size", "created_at", "problem", "preview")
    ordering = ["-created_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Attachment]:
        return Attachment.objects.select_related("conversation__user").defer("text", "conversation__words")

    def get_object(self, request: HttpRequest, object_id: str, from_field: Any = None) -> Any:
        if file := super().get_object(request, object_id, from_field):
            file.request = request  # a link to it needs the host
        return file

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def user(self, file: Attachment) -> str:
        return str(file.conversation.user)

    @admin.display(description="Size", ordering="size")
    def file_size(self, file: Attachment) -> str:
        return filesizeformat(file.size)

    def preview(self, file: Any) -> str:
        shown = _verbatim(file.text[:_PREVIEW_CHARACTERS])
        if file.image_type:
            image = files.url(file.image_key, file.filename, file.image_type, file.request)
            shown = format_html('<img src="{}" alt="{}" style="max-height: 24rem">', image, file.filename)
        link = files.url(file.key, file.filename, file.media_type, file.request)
        return format_html('{}<p><a class="text-link" href="{}">Download the original</a></p>', shown, link)

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        total = Attachment.objects.aggregate(size=Sum("size", default=0))["size"]
        return super().changelist_view(request, {"subtitle": f"{filesizeformat(total)} in all"})

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Attachment]) -> None:
        attachments.purge(queryset.select_related(None))


def _said(message: Message | None) -> str:
    return _verbatim(text_of(parts_of(message)) if message else "")


def _verbatim(text: str) -> str:
    return format_html('<pre style="white-space: pre-wrap">{}</pre>', text)


class CoachForm(forms.ModelForm[Coach]):
    def _get_validation_exclusions(self) -> Any:
        return {*super()._get_validation_exclusions(), "active"}  # type: ignore[misc]  # saving moves it here


@admin.register(Coach)
class CoachAdmin(ModelAdmin):
    form = CoachForm
    list_display = ["name", "active"]
    filter_horizontal = ["collections"]

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        if obj.active:
            Coach.objects.filter(active=True).update(active=False)
        obj.save()
