"""The built-in model, which runs in one child process and answers one request at a time."""

import asyncio
import itertools
from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import cached_property

import msgspec
from msgspec.structs import replace

from core.errors import Invalid, Unavailable
from llmproxy import estimates
from llmproxy.local import builds, messages, prompts
from llmproxy.local.installer import HOSTED_INSTEAD, Installer
from llmproxy.local.messages import Job, Output, Sampling
from llmproxy.providers import thinking
from llmproxy.providers.base import Account, Provider
from llmproxy.types import Delta, Finish, Media, ProviderEvent, Request, StopReason, Usage

_SILENCE_SECONDS = 1_200  # reading a full context takes minutes on a slow CPU
# In logits. Left alone, it writes a query for almost anything: docs/accuracy.md has how the leaning was chosen.
_ONLY_THESE, _LEANING = 100.0, 2.3


class Local(Provider):
    title = "Built-in model"
    needs_max_tokens = self_hosted = True
    options = {name: name for name in (*Sampling.__struct_fields__, "stop")}

    def __init__(self, setting: str) -> None:
        super().__init__(Account("local", "local"))
        self._setting = setting
        self._child: asyncio.subprocess.Process | None = None
        self._one_at_a_time = asyncio.Lock()
        self._job_ids = itertools.count(1)

    @cached_property
    def build(self) -> builds.Build:
        return builds.choose(self._setting)

    @cached_property
    def _installer(self) -> Installer:
        return Installer(self.build)

    def warm_up(self, *, wait: bool = False) -> None:
        self._installer.start()
        if wait:
            self._installer.wait()

    def waiting_for(self) -> str:
        return self._installer.status()

    def progress(self) -> float | None:
        return self._installer.progress()

    async def close(self) -> None:
        if self._child and self._child.returncode is None:
            self._child.kill()
            await self._child.wait()

    async def ping(self) -> list[str]:
        if waiting_for := self.waiting_for():
            raise Unavailable(waiting_for)
        return []

    async def stream(self, request: Request) -> AsyncGenerator[list[ProviderEvent]]:
        if request.tool_choice == "none":
            request = replace(request, tools=[])
        reader = prompts.reader_for(request)
        job, stops = self._job(request, reader.stop), prompts.Stops([*filter(None, request.options.get("stop", ()))])
        self.require_ready()
        if (tool := prompts.way_out(request)) and request.tool_choice == "auto":  # neither would be read as a call now
            tool, job.bias = "", [("```", -_ONLY_THESE), (tool.upper()[:4], -_ONLY_THESE)]
        async with self._one_at_a_time, aclosing(self._generate(job)) as outputs:
            if tool and (usage := await self._takes(tool.upper(), job)):
                yield [Delta(1, prompts.new_call(tool, "{}")), Finish("tool_use", usage)]
                return
            written = 0
            async for output in outputs:
                written += 1
                events: list[ProviderEvent] = [*reader.feed(stops.feed(output.text, last=bool(output.finish)))]
                if output.finish or stops.found or reader.overrun:
                    events += reader.end()
                    ended: StopReason = "tool_use" if reader.calls else "stop_sequence" if stops.found else "end_turn"
                    cut = output.finish == "length" and not stops.found
                    # The engine counts only when it ends a reply itself. It sends a token at a time.
                    read = output.input_tokens or estimates.TYPICAL.tokens(len(job.prompt.encode()))
                    usage = Usage(read, output.output_tokens or written)
                    yield [*events, Finish("max_tokens" if cut else ended, usage, stops.found)]
                    return
                yield events

    async def _takes(self, way_out: str, job: Job) -> Usage | None:
        """Has it choose between that word and the code block that the job's prompt opens. None if it goes on."""
        bias = [("```", _ONLY_THESE), (way_out, _ONLY_THESE + _LEANING)]
        choice = Job(next(self._job_ids), job.prompt.rpartition("```")[0], 1, "", Sampling(), bias=bias)
        outputs = [output async for output in self._generate(choice)]
        return None if any("`" in one.text for one in outputs) else Usage(outputs[-1].input_tokens, 1)

    def _job(self, request: Request, stop: str) -> Job:
        if any(isinstance(part, Media) for message in request.messages for part in message.parts):
            raise self._refusal("images, or documents other than text")
        if thinking.level(request) not in ("", "none"):
            raise self._refusal("`thinking` or a reasoning effort")
        if request.output and request.tools:
            raise self._refusal("tools and a `response_format` together")
        for tool in request.tools:
            self._passed(tool.options, self.tool_options, " of a tool")
        try:
            sampling = msgspec.convert(self._passed(request.options, self.options), Sampling)
        except msgspec.ValidationError as error:
            raise Invalid(f"The request body is not valid: {error}.") from None
        prompt = prompts.render(request, self.build.reply_opening)
        if (room := builds.CONTEXT - estimates.CAUTIOUS.tokens(len(prompt.encode()))) < 1:
            raise Invalid(f"The prompt is too long: the built-in model reads about {builds.CONTEXT:,} tokens.")
        schema = msgspec.json.encode(request.output.schema or {"type": "object"}).decode() if request.output else ""
        return Job(next(self._job_ids), prompt, min(request.max_tokens, room), stop, sampling, schema)

    async def _generate(self, job: Job) -> AsyncGenerator[Output]:
        child = await self._running_child()
        assert child.stdin and child.stdout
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
            if shortfall := self.build.shortfall():
                raise Unavailable(f"The built-in model {self.build.id} needs {shortfall}. {HOSTED_INSTEAD}")
            self._child = await asyncio.create_subprocess_exec(
                *messages.command("child", "generate", self.build.id),
                stdin=asyncio.subprocess.PIPE,
                stdout=asyncio.subprocess.PIPE,
                env=messages.environment(),
                start_new_session=True,
            )
        return self._child
