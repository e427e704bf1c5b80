"""What every provider offers, and how one fails."""

from collections.abc import AsyncGenerator, Container, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar

from core.errors import Invalid, Unavailable, UpstreamFailed
from llmproxy.types import EmbeddingRequest, Media, ProviderEvent, Request, ToolSpec


@dataclass(frozen=True)
class Account:
    """Where a provider is, from the environment or from the admin."""

    name: str
    kind: str
    base_url: str = ""
    key: str = field(default="", repr=False)
    key_id: str = ""  # with it, `key` is an AWS secret access key
    region: str = ""
    passed: tuple[str, ...] = ()  # more request fields to pass on


class ProviderFailed(UpstreamFailed):
    """`status` is what the caller is told: the provider's own only where it is about the caller's request."""

    def __init__(
        self, message: str, status: int = 502, *, passing: bool = False, wait: float = 0, code: str = ""
    ) -> None:
        super().__init__(message)
        self.status, self.passing, self.wait, self.code = status, passing, wait, code


class Provider:
    title: ClassVar[str]
    options: ClassVar[Mapping[str, str]] = {}  # the options that it takes, each with the vendor's name for it
    tool_options: ClassVar[Mapping[str, str]] = {}
    # Values that ask for what it does anyway. Claude Code sends this one with every call.
    needless: ClassVar[Mapping[str, Any]] = {
        "context_management": {"edits": [{"type": "clear_thinking_20251015", "keep": "all"}]}
    }
    free_turns: ClassVar[bool] = False  # see `history.prepare`
    needs_max_tokens: ClassVar[bool] = False
    self_hosted: ClassVar[bool] = False

    def __init__(self, account: Account) -> None:
        self.account, self.name = account, account.name

    def stream(self, request: Request) -> AsyncGenerator[list[ProviderEvent]]:
        """Yield the events of each upstream read together, so that they can be relayed in one write."""
        raise NotImplementedError

    def embeds_at_once(self, model: str) -> int:
        """The most inputs that one call to `embed` takes."""
        return 2_048

    async def embed(self, request: EmbeddingRequest) -> tuple[list[list[float]], int]:
        """A vector for each input, and the tokens used, or 0 if the vendor does not say."""
        raise self._refusal("requests for embeddings")

    async def count(self, request: Request) -> int | None:
        """The prompt's tokens, where the vendor can count them."""
        return None

    async def ping(self) -> list[str]:
        """A call that costs nothing. Returns the names of the vendor's models, where it lists them."""
        raise NotImplementedError

    async def load(self) -> None:
        """Import the vendor's library, off the event loop, if `ping` or a call needs one."""

    def warm_up(self, *, wait: bool = False) -> None:
        """Start in the background what the first call needs. With `wait`, return once `waiting_for` is settled."""

    def waiting_for(self) -> str:
        """Why calls cannot be served yet; empty once they can."""
        return ""

    def progress(self) -> float | None:
        """How far a download is, from 0 to 1, while the model is being got ready."""
        return None

    def require_ready(self) -> None:
        if waiting_for := self.waiting_for():
            self.warm_up()
            raise Unavailable(waiting_for)

    async def close(self) -> None:
        pass

    def _passed(self, given: dict[str, Any], known: Mapping[str, str], where: str = "") -> dict[str, Any]:
        """Options under the vendor's names."""
        if not given:
            return {}
        given = {name: value for name, value in given.items() if value != self.needless.get(name)}
        if refused := [name for name in given if name not in known and name not in self.account.passed]:
            raise self._refusal(f"the field {', '.join(f'`{name[:100]}`' for name in refused[:10])}{where}")
        return {known.get(name, name): value for name, value in given.items()}

    def _functions(self, tools: list[ToolSpec]) -> list[dict[str, Any]]:
        """Tools in OpenAI's shape, which others have copied."""
        functions = (
            {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}
            | self._passed(tool.options, self.tool_options, " of a tool")
            for tool in tools
        )
        return [{"type": "function", "function": function} for function in functions]

    def _check_media(self, media: Media, *, urls: bool = False, documents: Container[str] | None = None) -> None:
        """Trunkline never fetches a URL itself: that would let any user reach into the server's network."""
        if media.url and not urls:
            raise self._refusal(f"{media.kind}s by URL. Send the data itself")
        if media.kind == "document" and documents is not None and media.media_type not in documents:
            raise self._refusal(f"documents of the type {media.media_type}")
        if media.detail == "low":
            raise self._refusal("an image's `detail` of low")

    def _texts(self, request: EmbeddingRequest) -> list[str]:
        texts = [text for text in request.inputs if isinstance(text, str)]
        if len(texts) < len(request.inputs):
            raise self._refusal("an `input` of token numbers. Send text")
        return texts

    def _refusal(self, what: str) -> Invalid:
        return Invalid(f"The provider {self.name} does not take {what}.")

    def _failure(self, cause: str, *, passing: bool = False) -> ProviderFailed:
        return ProviderFailed(f"The provider {self.name} failed: {cause}", passing=passing)
