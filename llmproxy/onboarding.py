"""Choosing the default model in one step."""

import itertools
import re

from asgiref.sync import async_to_sync
from django.conf import settings
from django.db import transaction
from django.forms import modelform_factory

from accounts import permissions
from accounts.callers import Caller
from core.errors import Invalid, TrunklineError
from llmproxy import catalog, health, specs
from llmproxy.forms import ProviderForm
from llmproxy.models import MODEL_NAME, ModelEntry, ProviderEntry


def use_built_in() -> None:
    if "local" not in settings.PROVIDERS:
        raise Invalid(
            "This server's settings name a hosted model. Set TRUNKLINE_DEFAULT_PROVIDER=local to change that."
        )
    ModelEntry.objects.filter(is_default=True, embeds=False).update(is_default=False)
    catalog.local().warm_up()


def use_hosted(caller: Caller, kind: str, name: str, key: str, base_url: str) -> None:
    """Nothing is saved unless the model answers."""
    if not re.fullmatch(MODEL_NAME, name):
        raise Invalid("A model's name has letters, digits and _ . / : @ + ~ -, and no spaces.")
    taken = {*settings.PROVIDERS, *ProviderEntry.objects.values_list("name", flat=True)}
    free = next(one for n in itertools.count(1) if (one := f"{kind}{f'-{n}' * (n > 1)}") not in taken)
    form_class = modelform_factory(ProviderEntry, ProviderForm, fields=["name", "kind", "base_url"])
    form = form_class({"name": free, "kind": kind, "key": key, "base_url": base_url})
    if not form.is_valid():
        raise Invalid(" ".join(str(message) for messages in form.errors.values() for message in messages))
    try:
        async_to_sync(health.try_out)(caller, specs.plain(catalog.provider_of(form.instance), name))
    except TrunklineError as error:
        raise Invalid(str(error)) from None
    with transaction.atomic():
        add_provider(form.instance)
        ModelEntry.objects.filter(is_default=True, embeds=False).update(is_default=False)
        ModelEntry.objects.update_or_create(provider=free, name=name, defaults={"is_default": True})


def add_provider(entry: ProviderEntry) -> None:
    entry.save()
    if entry.kind != "anthropic":  # whose models all have a family of their own
        permissions.define(specs.permission(entry.name), f"Can use {entry.name} models", for_members=True)
