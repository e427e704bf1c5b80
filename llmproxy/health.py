"""Whether providers answer."""

import asyncio
from dataclasses import replace

from accounts.callers import Caller
from core.errors import TrunklineError, UpstreamFailed
from llmproxy import gateway, replies
from llmproxy.providers.base import Provider
from llmproxy.specs import Model
from llmproxy.types import EmbeddingRequest, Message, Request, Text

_PING_SECONDS = 5


async def ping(provider: Provider) -> list[str]:
    """Costs nothing, and returns the models that the vendor lists."""
    await provider.load()
    try:
        async with asyncio.timeout(_PING_SECONDS):
            return await provider.ping()
    except TimeoutError:
        raise UpstreamFailed(f"The provider {provider.name} did not answer within {_PING_SECONDS} s.") from None


async def problem(provider: Provider) -> str:
    try:
        await ping(provider)
    except TrunklineError as error:
        return str(error)
    return ""


async def try_out(caller: Caller, model: Model) -> str:
    """Makes a real, small call, and says what came back."""
    if model.embeds:
        vectors, _ = await gateway.embed(caller, "test", model, EmbeddingRequest("", ["A test."]))
        return f"returned a vector of {len(vectors[0]):,} dimensions"
    request = Request("", [], [Message("user", [Text("Say OK.")])], max_tokens=64)
    reply = await replies.collect(gateway.stream(caller, "test", replace(model, fallback=""), request))
    return f"answered “{reply.text().strip()[:100]}”"
