"""The one way to call a model: authorize, reserve, call, retry, fall back, record."""

import re
from collections.abc import AsyncGenerator

from msgspec.structs import replace

from accounts.callers import Caller
from core.errors import Invalid, TrunklineError, UpstreamFailed
from llmproxy import estimates, history
from llmproxy.catalog import authorized
from llmproxy.metering import Meter
from llmproxy.retries import Tries
from llmproxy.specs import Model
from llmproxy.types import EmbeddingRequest, Event, Request, Start, Thinking, Usage

_SHORTEST_REPLY = 16
_MOST_INPUTS = 2_048
_tool_name = re.compile(r"[a-zA-Z0-9_-]{1,128}").fullmatch
_FIXED_TEMPERATURE = re.compile(r"claude-opus-(4-[7-9]|[5-9])|^(o\d|gpt-5(-mini|-nano)?($|-20))")
_fixed_temperature: set[str] = set()  # vendors keep adding such models, so a refusal is remembered too


async def stream(caller: Caller, route: str, model: Model, request: Request) -> AsyncGenerator[list[Event]]:
    """The events of each upstream read. `route` names the way in, for the usage record."""
    authorized(caller, model)
    tries = None
    while True:
        started = False
        try:
            prepared = _prepared(model, request)
            meter = Meter(caller, route, model, prepared)
            most = prepared.max_tokens or model.max_output
            least = most if request.max_tokens and not request.may_shorten else min(most, _SHORTEST_REPLY)
            prepared.max_tokens = await meter.admit(least, most) or prepared.max_tokens
            batches = model.provider.stream(prepared)
            with meter:
                try:
                    async for batch in batches:
                        if events := meter.watch(batch):
                            if not started:
                                started = True
                                events.insert(0, Start(model.id, meter.usage))
                            yield events
                finally:
                    await batches.aclose()
            return
        except TrunklineError as error:
            if request.loose_temperature and not started and error.status == 400 and "temperature" in str(error):
                _fixed_temperature.add(model.full_name)
                request = _without_temperature(request)
                continue
            if started and not request.may_restart:
                raise
            tries = tries or Tries(caller)
            model = await tries.after(error, model)


async def embed(caller: Caller, route: str, model: Model, request: EmbeddingRequest) -> tuple[list[list[float]], int]:
    """A vector for each input, and the tokens used. There is no fallback: another model's vectors would not compare."""
    authorized(caller, model)
    if not 0 < len(request.inputs) <= _MOST_INPUTS or not all(request.inputs):
        raise Invalid(f"The input must hold from 1 to {_MOST_INPUTS:,} texts, none of them empty.")
    vectors, tokens, step = [], 0, model.provider.embeds_at_once(model.vendor_id)
    for start in range(0, len(request.inputs), step):
        piece = replace(request, model=model.vendor_id, inputs=request.inputs[start : start + step])
        more, used = await _embed(caller, route, model, piece)
        if len(more) != len(piece.inputs) or not all(more):
            raise UpstreamFailed(f"The provider {model.provider.name} did not return a vector for each input.")
        vectors += more
        tokens += used
    return vectors, tokens


async def _embed(caller: Caller, route: str, model: Model, request: EmbeddingRequest) -> tuple[list[list[float]], int]:
    tries = Tries(caller, may_fall_back=False)
    while True:
        try:
            meter = Meter(caller, route, model, request)
            await meter.admit(0, 0)
            with meter:
                vectors, tokens = await model.provider.embed(request)
                return vectors, meter.finish(Usage(tokens)).input_tokens
        except TrunklineError as error:
            await tries.after(error, model)


async def count(caller: Caller, model: Model, request: Request) -> tuple[int, bool]:
    """The prompt's tokens, and whether that is only an estimate."""
    prepared = _prepared(authorized(caller, model), request)
    counted = await model.provider.count(prepared)
    return (estimates.TYPICAL.request(prepared), True) if counted is None else (counted, False)


def _without_temperature(request: Request) -> Request:
    options = {name: value for name, value in request.options.items() if name != "temperature"}
    return replace(request, options=options, loose_temperature=False)


def _prepared(model: Model, request: Request) -> Request:
    if model.embeds:
        raise Invalid(f"{model.id} is an embedding model, and cannot chat.")
    for tool in request.tools:
        if not _tool_name(tool.name):
            raise Invalid(f"The tool name {tool.name[:200]!r} must be 1 to 128 letters, digits, _ or -.")
    if request.tool_choice == "required" and not any(request.required_tool in ("", t.name) for t in request.tools):
        raise Invalid("`tool_choice` requires a tool that is not among `tools`.")
    provider = model.provider
    system, messages = history.prepare(request, free_turns=provider.free_turns)
    max_tokens = request.max_tokens or (model.max_output if provider.needs_max_tokens else 0)
    if request.thinking and request.thinking.mode == "if able":
        request = replace(request, thinking=Thinking("any") if model.thinks else None)
    fixed = model.full_name in _fixed_temperature or _FIXED_TEMPERATURE.search(model.vendor_id)
    if request.loose_temperature and (fixed or request.effort or (request.thinking and "claude" in model.vendor_id)):
        request = _without_temperature(request)
    if request.may_shorten:
        max_tokens = min(max_tokens, model.max_output)
    return replace(
        request, model=model.vendor_id, system=system, messages=messages, max_tokens=max_tokens, context=model.context
    )
