"""What Trunkline knows of a model, and the models that each provider of the environment starts with."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

from django.conf import settings

from llmproxy.local import builds
from llmproxy.providers.base import Provider
from llmproxy.providers.local import Local
from llmproxy.types import Usage

CLAUDE_FAMILIES = ("sonnet", "opus", "haiku")
UNLISTED = "models.unlisted.use"
_THINKERS = re.compile(r"claude-(3-7|[a-z]+-[4-9])|gemini-(2\.5|[3-9])")
_HOUR_WRITE = 2 / 1.25  # Claude charges twice the input price for an hour's cache, and 1.25 times for five minutes


class Prices(NamedTuple):
    """US dollars per million tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float

    def of(self, usage: Usage) -> float:
        read, written = usage.cache_read_tokens, usage.cache_write_tokens
        return (
            max(usage.input_tokens - read - written, 0) * self.input
            + usage.output_tokens * self.output
            + read * self.cache_read
            + (written + usage.hour_write_tokens * (_HOUR_WRITE - 1)) * self.cache_write
        ) / 1e6


@dataclass(frozen=True, slots=True)
class Model:
    provider: Provider
    id: str
    vendor_id: str
    permissions: tuple[str, ...]
    context: int  # tokens
    max_output: int
    prices: Prices | None
    embeds: bool = False
    unrelated_below: float = -1  # the cosine under which two texts have nothing to do with each other, where known
    thinks: bool = False  # when asked to; others think unasked, or not at all
    fallback: str = ""
    max_steps: int = 12
    # Aids for a small model, which a strong one would only be hobbled by.
    must_query: bool = False  # it may not answer until a tool call has succeeded
    lean_tools: bool = False  # it sees only the tools and arguments that it cannot do without
    mend_sql: bool = False  # slips in its queries are mended before they run

    @property
    def full_name(self) -> str:
        return f"{self.provider.name}/{self.id}"

    def require_ready(self) -> None:
        """Unless a fallback can answer meanwhile."""
        if not self.fallback:
            self.provider.require_ready()


def permission(family: str) -> str:
    return f"models.{family}.use"


def plain(provider: Provider, name: str, vendor_id: str = "") -> Model:
    """All that can be said of a model from its name."""
    vendor_id, kind = vendor_id or name, provider.account.kind
    family, context, max_output = provider.name, 128_000, 8_000
    if kind == "anthropic" or (kind == "bedrock" and "claude" in vendor_id):
        # One of no known family counts as the dearest, so that taking Opus away leaves no way round.
        family, context = next((one for one in CLAUDE_FAMILIES if one in vendor_id), "opus"), 200_000
        max_output = 4_096 if "claude-3" in vendor_id else 16_000
    elif kind == "bedrock":
        max_output = 4_096
    elif kind == "ollama":
        context = settings.OLLAMA_CONTEXT
        max_output = min(max_output, context // 4)
    elif kind == "gemini":
        max_output = 16_000  # thinking counts towards it
    thinks = kind in ("anthropic", "bedrock", "gemini") and bool(_THINKERS.search(vendor_id))
    prices = Prices(0, 0, 0, 0) if provider.self_hosted else None
    return Model(provider, name, vendor_id, (permission(family),), context, max_output, prices, thinks=thinks)


def built_in_embedder(provider: Provider) -> Model:
    return replace(plain(provider, builds.ENCODER.partition("/")[2]), context=512, embeds=True, unrelated_below=0.5)


def known(provider: Provider) -> Iterator[Model]:
    """The first is the provider's default."""
    if isinstance(provider, Local):
        model = replace(plain(provider, provider.build.id), context=builds.CONTEXT, max_output=600)
        yield replace(model, max_steps=4, must_query=True, lean_tools=True, mend_sql=True)
        return
    chosen, kind = settings.DEFAULT_MODELS[provider.name], provider.account.kind
    claudes = list(_claudes(provider)) if kind in ("anthropic", "bedrock") else []
    yield next((model for model in claudes if chosen in (model.id, model.vendor_id)), plain(provider, chosen))
    yield from claudes
    embedder = {
        "openai": "text-embedding-3-small",
        "gemini": "gemini-embedding-001",
        "bedrock": "amazon.titan-embed-text-v2:0",
    }
    if kind in embedder and (kind != "openai" or "api.openai.com" in provider.account.base_url):
        yield replace(plain(provider, embedder[kind]), embeds=True)


def _claudes(provider: Provider) -> Iterator[Model]:
    area = "eu" if provider.account.region.startswith("eu-") else "us"
    # List prices. From Claude 4.5 on, Bedrock's regional profiles cost a tenth more.
    for name, on_bedrock, price, premium in [
        ("claude-sonnet-4-6", "claude-sonnet-4-6", 3, 1.1),
        ("claude-opus-4-6", "claude-opus-4-6-v1", 5, 1.1),
        ("claude-haiku-4-5", "claude-haiku-4-5-20251001-v1:0", 1, 1.1),
        ("claude-sonnet-3-5", "claude-3-5-sonnet-20241022-v2:0", 3, 1),
    ]:
        if provider.account.kind == "bedrock":
            model, scale = plain(provider, name, f"{area}.anthropic.{on_bedrock}"), price * premium
        else:
            model, scale = plain(provider, name, re.sub(r"-v2:0$", "", on_bedrock) if "3-5" in name else name), price
        yield replace(model, prices=Prices(scale, scale * 5, scale * 0.1, scale * 1.25))
