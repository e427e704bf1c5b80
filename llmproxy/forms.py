from typing import Any

from django import forms
from django.conf import settings
from unfold.widgets import UnfoldAdminPasswordWidget, UnfoldAdminSelectWidget
from yarl import URL

from core.encryption import encrypt
from core.errors import TrunklineError
from llmproxy import catalog, specs
from llmproxy.models import ModelEntry, ProviderEntry

_RESERVED = (*specs.CLAUDE_FAMILIES, "local", "unlisted")
_REDIRECTING = {"kind", "base_url", "region", "key_id"}


class ProviderForm(forms.ModelForm[ProviderEntry]):
    key = forms.RegexField(
        r"^[!-~]*\Z",
        strip=True,
        required=False,
        widget=UnfoldAdminPasswordWidget(attrs={"autocomplete": "new-password"}),
        help_text="Stored encrypted. Blank keeps it.",
        error_messages={"invalid": "This holds a space or a character outside ASCII. Copy the key again."},
    )

    def clean_name(self) -> str:
        name: str = self.cleaned_data["name"]
        if name in _RESERVED or name in settings.PROVIDERS:
            raise forms.ValidationError("This name is reserved, or belongs to a provider of the environment.")
        return name

    def clean_base_url(self) -> str:
        try:
            return str(URL(self.cleaned_data["base_url"]))
        except ValueError as error:
            raise forms.ValidationError(f"This URL is not valid: {error}.") from None

    def clean(self) -> None:
        super().clean()
        fields, stored = self.cleaned_data, self.instance.encrypted_key
        kind, base_url = fields.get("kind"), fields.get("base_url")
        if key := fields.get("key"):
            self.instance.encrypted_key = encrypt(key)
        elif stored and _REDIRECTING & set(self.changed_data):
            # Otherwise staff could have the stored key sent to a server of their choosing.
            self.add_error("key", "Enter the key again when you change where or how it is sent.")
        elif not stored and "key" not in self.errors:
            # The server's own AWS credentials sign only calls to AWS.
            optional = {"ollama": True, "openai": base_url, "bedrock": not base_url and not fields.get("key_id")}
            if not optional.get(str(kind)):
                self.add_error("key", "This provider needs a key.")
        if kind == "bedrock" and not fields.get("region"):
            self.add_error("region", "Bedrock needs a region, such as us-east-1.")


class ModelForm(forms.ModelForm[ModelEntry]):
    provider = forms.ChoiceField(
        choices=lambda: [(name, name) for name in dict.fromkeys([*settings.PROVIDERS, *_added()])],
        widget=UnfoldAdminSelectWidget,
    )

    def clean(self) -> None:
        super().clean()
        fields = self.cleaned_data
        if fields.get("input_price") is None:
            if any(fields.get(f"{name}_price") is not None for name in ("output", "cache_read", "cache_write")):
                self.add_error("input_price", "The other prices need this one.")
        elif fields.get("output_price") is None and not fields.get("embeds"):
            self.add_error("output_price", "The input price needs this one.")
        if fields.get("embeds") and fields.get("fallback"):
            self.add_error(
                "embeds", "An embedding model cannot have a fallback: the other's vectors would not compare."
            )
        if fields.get("context") and (fields.get("max_output") or 0) >= fields["context"]:
            self.add_error("max_output", "This must be less than the context size.")
        if fields.get("provider") == "local" and fields.get("name") != (built_in := catalog.local().build.id):
            self.add_error("name", f"The built-in model here is {built_in}.")
        if fallback := fields.get("fallback"):
            try:
                catalog.load().find(fallback)
            except TrunklineError as error:
                self.add_error("fallback", str(error))

    def _get_validation_exclusions(self) -> Any:
        return {*super()._get_validation_exclusions(), "is_default"}  # type: ignore[misc]  # saving moves it here


def _added() -> list[str]:
    return list(ProviderEntry.objects.order_by("name").values_list("name", flat=True))
