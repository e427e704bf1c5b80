from django.contrib import admin
from django.http import HttpRequest
from unfold.admin import ModelAdmin

from chats.models import Conversation


@admin.register(Conversation)
class ConversationAdmin(ModelAdmin):
    """Lists conversations, and never what was said in them."""

    list_display = ["id", "user", "database", "updated_at"]
    list_select_related = ["user"]
    search_fields = ["user__username"]
    fields = readonly_fields = ("id", "user", "database", "created_at", "updated_at")

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False
