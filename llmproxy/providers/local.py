"""The built-in model, which runs in one child process and answers one request at a time."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cached_property

import msgspec

from core.errors import Unavailable
from llmproxy.local import builds, messages, prompts
from llmproxy.local.installer import HOSTED_INSTEAD, Installer
from llmproxy.local.messages import Job, Output
from llmproxy.providers.base import Provider
from llmproxy.types import Event, Finish, Request, StopReason, Usage

_CHARACTERS_PER_TOKEN = 3
_SILENCE_SECONDS = 1_200  # reading a full context takes minutes on a slow CPU


class Local(Provider):
    name = "local"

    def __init__(self, setting: str) -> None:
        self._setting = setting
        self._child: asyncio.subprocess.Process | None = None
        self._one_at_a_time = asyncio.Lock()
        self._job_ids = itertools.count(1)

    @cached_property
    def _build(self) -> builds.Build:
        return builds.choose(self._setting)

    @cached_property
    def _installer(self) -> Installer:
        return Installer(self._build)

    def warm_up(self, *, wait: bool = False) -> None:
        self._installer.start()
        if wait:
            self._installer.wait()

    def waiting_for(self) -> str:
        return self._installer.status()

    async def close(self) -> None:
        if self._child and self._child.returncode is None:
            self._child.kill()
            await self._child.wait()

    async def stream(self, request: Request) -> AsyncGenerator[list[Event]]:
        prompt = prompts.render(request, self._build.reply_opening)
        if len(prompt) // _CHARACTERS_PER_TOKEN + request.max_tokens > builds.CONTEXT:
            raise self._failure("this conversation is longer than the built-in model can read. Start a new chat.")
        reader = prompts.reader_for(request)
        async with self._one_at_a_time, aclosing(self._generate(prompt, request.max_tokens, reader.stop)) as outputs:
            async for output in outputs:
                events: list[Event] = [*reader.feed(output.text)]
                if output.finish:
                    events += reader.end()
                    ended: StopReason = "tool_use" if reader.calls else "end_turn"
                    usage = Usage(output.input_tokens, output.output_tokens)
                    events.append(Finish("max_tokens" if output.finish == "length" else ended, usage))
                yield events

    async def _generate(self, prompt: str, max_tokens: int, stop: str) -> AsyncGenerator[Output]:
        child = await self._running_child()
        assert child.stdin and child.stdout
        job = Job(next(self._job_ids), prompt, max_tokens, stop)
        child.stdin.write(msgspec.json.encode(job) + b"\n")
        try:
            while line := await asyncio.wait_for(child.stdout.readline(), _SILENCE_SECONDS):
                output = msgspec.json.decode(line, type=Output)
                if output.error and output.job in (0, job.id):
                    raise self._failure(output.error)
                if output.job == job.id:  # else what a cancelled job had still to say
                    yield output
                    if output.finish:
                        return
            raise self._failure("its process ended, perhaps for lack of memory.")
        except TimeoutError:
            await self.close()
            raise self._failure(f"it wrote nothing for {_SILENCE_SECONDS} s, and was stopped.") from None
        finally:
            if not child.stdin.is_closing():
                child.stdin.write(b"null\n")

    async def _running_child(self) -> asyncio.subprocess.Process:
        if self._child is None or self._child.returncode is not None:
            if shortfall := self._build.shortfall():
                raise Unavailable(f"The built-in model {self._build.id} needs {shortfall}. {HOSTED_INSTEAD}")
            self._child = await asyncio.create_subprocess_exec(
                *messages.command("generate", self._build.id),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=messages.environment(),
                start_new_session=True,
            )
        return self._child
