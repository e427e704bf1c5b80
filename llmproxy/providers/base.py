from collections.abc import AsyncGenerator

from core.errors import UpstreamFailed
from llmproxy.types import Event, Request

CONNECT_SECONDS = 10
SILENCE_SECONDS = 300  # a reasoning model can think for minutes before it writes


class Provider:
    name: str
    _key = ""

    def stream(self, request: Request) -> AsyncGenerator[list[Event]]:
        """Yield the events of each upstream read together, so that they can be relayed in one write."""
        raise NotImplementedError

    def warm_up(self, *, wait: bool = False) -> None:
        """Start in the background what the first call needs. With `wait`, return once `waiting_for` is settled."""

    def waiting_for(self) -> str:
        """Why calls cannot be served yet; empty once they can."""
        return ""

    async def close(self) -> None:
        raise NotImplementedError

    def _failure(self, cause: str, status: int | None = None) -> UpstreamFailed:
        if status == 401:  # such replies quote part of the key
            return UpstreamFailed(f"The provider {self.name} refused the server's API key. Tell an administrator.")
        cause = cause.replace(self._key, "[key]") if self._key else cause
        return UpstreamFailed(
            f"The provider {self.name} failed{f' with HTTP {status}' if status else ''}: {cause[:500]}"
        )

    def _cut_short(self) -> UpstreamFailed:
        return self._failure("its reply stopped before the end.")
