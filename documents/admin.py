"""Staff see the shared collections. A user's own is theirs alone."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest
from unfold.admin import ModelAdmin

from core.admin import UsersRows
from documents import library, shapes
from documents.models import Collection, Document
from llmproxy import catalog


class CollectionForm(forms.ModelForm[Collection]):
    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if Collection.objects.filter(owner=None, name__iexact=name).exclude(pk=self.instance.pk).exists():
            raise forms.ValidationError("Another collection has this name.")
        return name


@admin.register(Collection)
class CollectionAdmin(ModelAdmin):
    form = CollectionForm
    list_display = ["name", "chunks"]
    search_fields = ["name"]
    filter_horizontal = ["readers", "editors"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Collection]:
        return Collection.objects.filter(owner=None)

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        obj.save(update_fields=["name"] if change else None)  # an upload may be changing its counts


@admin.register(Document)
class DocumentAdmin(UsersRows):
    list_display = ["filename", "collection", "status", "pages", "uploader", "created_at"]
    fields = ["filename", "collection", "status", "notes", "language", "pages", "chunks", "model", "uploader"]
    search_fields = ["filename", "collection__name"]
    ordering = ["-created_at"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Document]:
        return Document.objects.filter(collection__owner=None).select_related("collection", "uploader")

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def status(self, row: Document) -> str:
        status, progress, obstacle = shapes.standing(row, catalog.load())
        return f"{status}{f' ({progress:.0%})' * (status == 'indexing')}. {row.error or obstacle}".strip(". ")

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Document]) -> None:
        for collection_id in set(queryset.values_list("collection", flat=True)):
            library.delete(collection_id, queryset)
