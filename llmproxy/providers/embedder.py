"""The built-in embedding model, which runs in one child process and downloads on first use."""

import asyncio
import time
from asyncio.subprocess import PIPE, Process
from contextlib import suppress

import msgspec

from core.errors import Unavailable
from core.tasks import spawn
from llmproxy.local import builds, messages
from llmproxy.providers.base import Account, Provider
from llmproxy.types import EmbeddingRequest

_AT_ONCE = 4  # a search waits for no more than this many of a document's passages
_PAUSE = 30  # seconds before a download that failed is tried again


class Embedder(Provider):
    title = "Built-in model"
    self_hosted = True

    def __init__(self) -> None:
        super().__init__(Account("local", "local"))
        self._child: Process | None = None
        self._one_at_a_time = asyncio.Lock()
        self._problem, self._failed_at = "", 0.0

    def warm_up(self, *, wait: bool = False) -> None:
        if not self._one_at_a_time.locked():
            spawn(self._encode([]))

    def waiting_for(self) -> str:
        if builds.ENCODER_FOLDER.exists():
            return ""
        return self._problem or "The built-in embedding model (230 MB) is downloading."

    async def close(self) -> None:
        if self._child and self._child.returncode is None:
            self._child.kill()
            await self._child.wait()

    async def embed(self, request: EmbeddingRequest) -> tuple[list[list[float]], int]:
        if request.dimensions:
            raise self._refusal("`dimensions`")
        texts, vectors, tokens = self._texts(request), [], 0
        for start in range(0, len(texts), _AT_ONCE):
            # Shielded, so that a caller who leaves does not leave a reply for the next one to read.
            encoded = await asyncio.shield(spawn(self._encode(texts[start : start + _AT_ONCE])))
            if encoded.error:
                raise Unavailable(encoded.error)
            vectors += encoded.vectors
            tokens += encoded.tokens
        return vectors, tokens

    async def _encode(self, texts: list[str]) -> messages.Encoded:
        async with self._one_at_a_time:
            if self._problem and self.waiting_for() and time.monotonic() < self._failed_at + _PAUSE:
                return messages.Encoded(error=self._problem)
            if self._child is None or self._child.returncode is not None:
                self._child = await asyncio.create_subprocess_exec(
                    *messages.command("encoder"),
                    stdin=PIPE,
                    stdout=PIPE,
                    env=messages.environment(),
                    start_new_session=True,
                )
            assert self._child.stdin and self._child.stdout
            self._child.stdin.write(msgspec.json.encode(texts) + b"\n")
            line = b""
            with suppress(TimeoutError):
                line = await asyncio.wait_for(self._child.stdout.readline(), 3_600 if self.waiting_for() else 120)
            encoded = msgspec.json.decode(line or b'{"error": "its process ended or hung"}', type=messages.Encoded)
            if encoded.error:
                cause = encoded.error.partition("\n")[0][:300].rstrip(".")
                self._problem = encoded.error = f"The built-in embedding model could not be loaded ({cause})."
                self._failed_at = time.monotonic()
                await self.close()
            return encoded
