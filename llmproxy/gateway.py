"""The configured models, who may use them, and the one way to call them."""

from collections.abc import AsyncGenerator
from dataclasses import dataclass
from functools import cache

from django.conf import settings
from msgspec.structs import replace

from accounts.callers import Caller
from core.errors import Unavailable
from llmproxy import history
from llmproxy.local import builds
from llmproxy.providers.anthropic import Anthropic
from llmproxy.providers.base import Provider
from llmproxy.providers.local import Local
from llmproxy.providers.openai import OpenAI
from llmproxy.types import Event, Request

FAMILIES = ("sonnet", "opus", "haiku", "openai", "local")


@dataclass(frozen=True)
class Model:
    id: str
    provider: str
    family: str
    context: int  # tokens
    max_output: int
    max_steps: int = 12
    # Aids for a small model, which a strong one would only be hobbled by.
    must_query: bool = False  # it may not answer until a tool call has succeeded
    lean_tools: bool = False  # it sees only the tools and arguments that it cannot do without


def permission(family: str) -> str:
    return f"models.{family}.use"


@cache
def providers() -> dict[str, Provider]:
    known = [
        Anthropic(settings.ANTHROPIC_API_KEY, settings.ANTHROPIC_BASE_URL),
        OpenAI(settings.OPENAI_API_KEY, settings.OPENAI_BASE_URL),
        Local(settings.LOCAL_MODEL),
    ]
    return {provider.name: provider for provider in known if provider.name in settings.PROVIDERS}


def models() -> list[Model]:
    """The default comes first."""
    local = builds.choose(settings.LOCAL_MODEL).id if "local" in settings.PROVIDERS else ""
    known = [
        Model("claude-sonnet-4-6", "anthropic", "sonnet", 200_000, 16_000),
        Model("claude-opus-4-6", "anthropic", "opus", 200_000, 16_000),
        Model("claude-haiku-4-5", "anthropic", "haiku", 200_000, 16_000),
        Model(settings.OPENAI_MODEL, "openai", "openai", 128_000, 8_000),
        Model(local, "local", "local", builds.CONTEXT, 600, max_steps=5, must_query=True, lean_tools=True),
    ]
    configured = [model for model in known if model.provider in settings.PROVIDERS]
    return sorted(configured, key=lambda model: model.provider != settings.DEFAULT_PROVIDER)


def resolve(caller: Caller, key: str) -> Model:
    """The model that will serve this key, which for an unknown key is the default."""
    configured = models()
    model = next((model for model in configured if key in (model.id, f"{model.provider}/{model.id}")), configured[0])
    caller.require(permission(model.family))
    return model


def require_ready(model: Model) -> None:
    provider = providers()[model.provider]
    if waiting_for := provider.waiting_for():
        provider.warm_up()
        raise Unavailable(waiting_for)


def stream(caller: Caller, model: Model, request: Request) -> AsyncGenerator[list[Event]]:
    caller.require(permission(model.family))
    return providers()[model.provider].stream(replace(request, messages=history.tidy(request.messages)))


async def close() -> None:
    for provider in providers().values():
        await provider.close()
