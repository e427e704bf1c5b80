"""OpenAI's embeddings."""

import base64
import struct
from typing import Annotated, Any, Literal

import msgspec

from accounts.callers import Caller
from core.errors import Invalid
from core.wire import parse
from llmproxy import catalog, gateway
from llmproxy.dialects.base import Strict
from llmproxy.dialects.standard import StandardConsumer
from llmproxy.types import EmbeddingRequest


class EmbeddingsRequest(Strict):
    model: str
    input: str | list[str | int | list[int]]
    encoding_format: Literal["float", "base64"] | None = None
    dimensions: Annotated[int, msgspec.Meta(ge=1, le=10**6)] | None = None
    user: str | None = None


class Embedding(msgspec.Struct):
    index: int
    embedding: list[float] | str
    object: str = "embedding"


class Embeddings(msgspec.Struct):
    model: str
    data: list[Embedding]
    usage: dict[str, int]
    object: str = "list"


class EmbeddingsConsumer(StandardConsumer):
    """Embeddings, in OpenAI's dialect, from any provider that has them."""

    request_shape, reply_shape = EmbeddingsRequest, Embeddings

    async def handle(self, caller: Caller, body: bytes) -> None:
        asked = parse(body, EmbeddingsRequest)
        inputs: Any = [asked.input] if isinstance(asked.input, str) else asked.input
        if len(kinds := set(map(type, inputs))) > 1:
            raise Invalid("`input` must hold only texts, only token numbers, or only lists of them.")
        model = (await catalog.current()).find(asked.model)
        request = EmbeddingRequest("", [inputs] if kinds == {int} else inputs, asked.dimensions or 0, asked.user or "")
        vectors, tokens = await gateway.embed(caller, "embeddings", model, request)
        packed = asked.encoding_format == "base64"
        data = [Embedding(index, _packed(vector) if packed else vector) for index, vector in enumerate(vectors)]
        await self.reply(Embeddings(model.id, data, {"prompt_tokens": tokens, "total_tokens": tokens}))


def _packed(vector: list[float]) -> str:
    return base64.b64encode(struct.pack(f"<{len(vector)}f", *vector)).decode()
