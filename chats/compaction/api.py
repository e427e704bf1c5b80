"""POST /api/chat/compact."""

import asyncio
import hashlib
import time
from typing import Annotated, Any

import msgspec
from django.core.cache import cache

from accounts.callers import Caller
from accounts.consumers import Consumer
from chats.compaction import summaries
from chats.compaction.selection import Compacted, Policy, compact
from chats.compaction.summaries import Summary
from chats.compaction.wire import Transcript
from core.errors import TrunklineError
from core.wire import parse
from llmproxy import catalog
from llmproxy.estimates import Counter
from llmproxy.types import ToolResult

type Count = Annotated[int, msgspec.Meta(ge=0, le=10**12)]

_COUNTERS = {"openai": Counter(4.0, 4), "anthropic": Counter(3.8, 5), "ollama": Counter(4.5, 3)}
_GENERIC = Counter(4.0, 10)
_LEAST_WORTH_A_CALL = 30
_CACHE_SECONDS, _LARGEST_CACHED = 3_600, 2**20
_LARGEST_ON_THE_LOOP = 100_000


class CompactOptions(msgspec.Struct, forbid_unknown_fields=True):
    preserve_tool_results: bool = False
    preserve_schema_info: bool = False
    enable_summarization: bool = False
    enable_llm_summarization: bool = False
    min_important_messages: Count = 0
    token_counter_type: str = ""
    enable_caching: bool = False
    enable_analytics: bool = False


class CompactRequest(msgspec.Struct):
    messages: Annotated[list[dict[str, Any]], msgspec.Meta(min_length=1)]
    max_tokens: Count = 0
    recent_window: Count = 0
    keep_anchors: bool = True
    options: CompactOptions | None = None


class CompactionInfo(msgspec.Struct):
    original_count: int
    compacted_count: int
    dropped_count: int
    added_count: int
    anchor_count: int
    tokens_saved: int
    compression_ratio: float
    fits: bool
    cached: bool = False


class Analytics(msgspec.Struct):
    original_tokens: int
    shrunk_results: int
    duration_ms: float


class CompactResponse(msgspec.Struct, omit_defaults=True):
    messages: list[dict[str, Any]]
    summary: Summary
    token_estimate: int
    compaction_info: CompactionInfo
    warnings: list[str] = []
    analytics: Analytics | None = None


class CompactConsumer(Consumer):
    """Make a history fit `max_tokens`. `compaction_info.fits` is false only if the recent window alone does not."""

    rates = ("api",)
    request_shape, reply_shape = CompactRequest, CompactResponse

    async def handle(self, caller: Caller, body: bytes) -> None:
        asked = parse(body, CompactRequest)
        options = asked.options or CompactOptions(True, False, True, min_important_messages=3)
        key = options.enable_caching and f"compacted:{caller.id}:{hashlib.sha256(body).hexdigest()}"
        if key and (stored := await cache.aget(key)):
            response = parse(stored, CompactResponse)
            response.compaction_info.cached = True
        else:
            response = await _respond(caller, asked, options, in_thread=len(body) > _LARGEST_ON_THE_LOOP)
            if key and not response.warnings and len(stored := msgspec.json.encode(response)) <= _LARGEST_CACHED:
                await cache.aset(key, stored, _CACHE_SECONDS)
        await self.reply(response)


async def _respond(caller: Caller, asked: CompactRequest, options: CompactOptions, in_thread: bool) -> CompactResponse:
    started, policy = time.perf_counter(), _policy(asked, options)

    def work() -> tuple[Transcript, Compacted, int]:
        transcript = Transcript(asked.messages)
        return transcript, compact(transcript.messages, policy), sum(map(policy.tokens, transcript.messages))

    transcript, compacted, before = await asyncio.to_thread(work) if in_thread else work()
    warnings = []
    if options.enable_llm_summarization and compacted.dropped:
        tokens = min(max(compacted.summary_room - 20, _LEAST_WORTH_A_CALL), summaries.MODEL_TOKENS)
        try:
            model = (await catalog.current()).for_chat(caller, "")
            compacted.summarize(await summaries.by_model(caller, model, compacted.dropped, tokens))
        except TrunklineError as error:
            warnings.append(f"The summary was made without a model. {error}")
    if not compacted.fits:
        warnings.append(
            f"The recent window alone takes {compacted.tokens:,} tokens, and max_tokens is {policy.max_tokens:,}. "
            "Lower recent_window, or raise max_tokens."
        )
    count, added = len(compacted.entries), sum(entry.origin is None for entry in compacted.entries)
    counts = len(asked.messages), count, len(compacted.dropped), added, compacted.anchor_count
    info = CompactionInfo(*counts, before - compacted.tokens, compacted.tokens / before, compacted.fits)
    response = CompactResponse(
        [*map(transcript.written, compacted.entries)], compacted.summary, compacted.tokens, info, warnings
    )
    if options.enable_analytics:
        given = {id(part) for message in transcript.messages for part in message.parts}
        kept = (part for origin, message in compacted.entries if origin is not None for part in message.parts)
        shrunk = sum(isinstance(part, ToolResult) and id(part) not in given for part in kept)
        response.analytics = Analytics(before, shrunk, round((time.perf_counter() - started) * 1000, 1))
    return response


def _policy(asked: CompactRequest, options: CompactOptions) -> Policy:
    by_rule = Policy.summary_tokens if options.enable_summarization else 0
    return Policy(
        asked.max_tokens or 100_000,
        asked.recent_window or 10,
        _COUNTERS.get(options.token_counter_type, _GENERIC),
        asked.keep_anchors,
        options.preserve_schema_info,
        options.preserve_tool_results,
        options.min_important_messages,
        summaries.MODEL_TOKENS if options.enable_llm_summarization else by_rule,
    )
