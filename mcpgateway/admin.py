from typing import Any

from asgiref.sync import async_to_sync
from django import forms
from django.contrib import admin
from unfold.admin import ModelAdmin

from core.errors import TrunklineError
from databases import statements
from mcpgateway import prompts
from mcpgateway.models import Prompt, Resource


class PromptForm(forms.ModelForm[Prompt]):
    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        used = prompts.placeholders(data.get("text", ""))
        if unused := prompts.descriptions(data.get("arguments", "")).keys() - used.keys():
            self.add_error("arguments", f"The text has no placeholder for: {', '.join(sorted(unused))}.")
        super().clean()
        return data


@admin.register(Prompt)
class PromptAdmin(ModelAdmin):
    form = PromptForm
    list_display = ["name", "description"]
    search_fields = ["name", "description"]


class ResourceForm(forms.ModelForm[Resource]):
    def clean(self) -> dict[str, Any]:
        data = self.cleaned_data
        if data.get("kind") == Resource.Kind.SQL and data.get("content"):
            try:
                if write := async_to_sync(statements.parse)(statements.encode(data["content"])).write:
                    self.add_error("content", f"{write} is not a read.")
            except TrunklineError as error:
                self.add_error("content", str(error))
        super().clean()
        return data


@admin.register(Resource)
class ResourceAdmin(ModelAdmin):
    form = ResourceForm
    list_display = ["uri", "name", "kind", "database"]
    search_fields = ["uri", "name"]
