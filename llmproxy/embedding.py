"""Vectors from the deployment's one embedding model, for documents and for tools."""

from accounts.callers import Caller
from llmproxy import gateway
from llmproxy.specs import Model
from llmproxy.types import EmbeddingRequest


async def vectors(caller: Caller, route: str, model: Model, texts: list[str]) -> list[list[float]]:
    return (await gateway.embed(caller, route, model, EmbeddingRequest("", texts)))[0]


def literal(vector: list[float]) -> str:
    """As pgvector reads it."""
    return f"[{','.join([f'{number:.7g}' for number in vector])}]"
