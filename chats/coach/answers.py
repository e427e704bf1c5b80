"""One answer from the coach: find passages, ask the model, and say what the answer rests on. Nothing is stored."""

import itertools
import re
from collections.abc import AsyncGenerator
from contextlib import aclosing

from msgspec.structs import replace

from accounts.callers import Caller
from chats import store
from chats.agent import Withheld
from chats.coach import prompt
from chats.coach.marks import Marks
from chats.coach.shapes import CoachReply, CoachRequest, Frame
from chats.models import Coach
from core.errors import Invalid, Unavailable, UpstreamFailed
from core.tasks import in_orm
from documents import access, keywords, search
from documents.models import Collection
from documents.search import Found
from llmproxy import catalog, gateway, replies
from llmproxy.specs import Model
from llmproxy.types import Delta, Event, Finish, Message, Reasoning, Request, Text

_CUT = "The answer was cut at the model's limit on length."


async def frames(caller: Caller, asked: CoachRequest) -> AsyncGenerator[Frame]:
    caller.require(store.PERMISSION)
    if asked.messages[-1].role != "user" or not asked.messages[-1].content.strip():
        raise Invalid("The last message must be the user's, and not be empty.")
    model = (await catalog.current()).for_chat(caller, "")
    model.require_ready()
    questions = [one.content.strip()[: search.LONGEST_QUERY] for one in asked.messages if one.role == "user"]
    coach, collections, guess = await in_orm(_setting, caller, questions[-1] if asked.language == "auto" else "")
    language = guess if asked.language == "auto" else asked.language
    found = await _passages(caller, collections, questions, 3 if model.lean_tools or model.context < 16_000 else 6)
    request = prompt.request(asked, coach, model, language, found.passages)
    request.loose_temperature = True

    marks, full, warnings = Marks(), "", [found.notice] * bool(found.notice)
    async with aclosing(_stream(caller, model, request, language)) as batches:
        async for batch in batches:
            parts = [event.part for event in batch if isinstance(event, Delta)]
            ending = batch[-1].reason if isinstance(batch[-1], Finish) else ""
            if ending == "content_filter":
                raise Withheld
            warnings += [_CUT] * (ending == "max_tokens")
            thought, text = marks.feed("".join(one.text for one in parts if isinstance(one, Text)), last=bool(ending))
            thought = "".join([*(one.text for one in parts if isinstance(one, Reasoning)), thought]) * asked.reasoning
            if text or thought:
                yield Frame(text, full := full + text, False, thought)
    if not full.strip():
        raise UpstreamFailed("The model ended without an answer. Ask again.")

    pages = list(prompt.pages(found.passages).values())
    cited = {int(number) for run in re.findall(r"\[([\d, ]{1,40})\]", full) for number in re.findall(r"\d+", run)}
    sources = [page for page in pages if page.number in cited] or ([] if marks.unfounded else pages)
    if coach.caution:
        if asked.language == "auto":  # the answer has more words to tell it by than the question had
            language = await in_orm(keywords.spoken, full[:2_000]) or language
        yield Frame(text := f"\n\n{coach.caution_in(language)}", full := full + text, False)
    yield Frame("", full, True, sources=sources, warnings=warnings)


async def _stream(caller: Caller, model: Model, request: Request, language: str) -> AsyncGenerator[list[Event]]:
    """A small model may never end the thinking that was begun for it, so that is a call of its own."""
    if request.messages[-1].role == "assistant":
        options = request.options | {"stop": [prompt.THOUGHT]}
        thinking = gateway.stream(caller, "coach", model, replace(request, options=options, max_tokens=200))
        thought = (await replies.collect(thinking)).text().strip()
        yield [Delta(0, Reasoning(thought))]
        lead = prompt.LEADS.get(language, "Answer:")  # without which it takes the thinking for its answer
        request.messages[-1] = Message("assistant", [Text(f"{prompt.THINK}{thought}{prompt.THOUGHT}\n{lead}")])
    async with aclosing(gateway.stream(caller, "coach", model, request)) as batches:
        async for batch in batches:
            yield batch


async def whole(caller: Caller, asked: CoachRequest) -> CoachReply:
    thoughts = []
    async for frame in frames(caller, asked):
        thoughts.append(frame.reasoning)
    return CoachReply(frame.full, frame.sources or [], "".join(thoughts).strip(), frame.warnings)


def _setting(caller: Caller, question: str) -> tuple[Coach, list[Collection], str]:
    """The coach, what it may read for this caller, and the question's language where that is plain."""
    if (coach := Coach.objects.filter(active=True).first()) is None:
        raise Unavailable("No coach is active. An administrator can choose one in the admin.")
    chosen = set(coach.collections.values_list("pk", flat=True))
    collections = [one for one in access.readable(caller) if one.owner_id or not chosen or one.pk in chosen]
    return coach, collections, keywords.spoken(question) if question else ""


async def _passages(caller: Caller, collections: list[Collection], questions: list[str], count: int) -> Found:
    """A follow-up may name its subject only in the question before it, so the two are also searched as one."""
    queries = dict.fromkeys([questions[-1], " ".join(questions[-2:])[-search.LONGEST_QUERY :]])
    results = [await search.search(caller, collections, query, count) for query in queries]
    by_turns = itertools.chain.from_iterable(itertools.zip_longest(*(one.passages for one in results)))
    distinct = {(one.href, one.text): one for one in by_turns if one}
    return Found(list(distinct.values())[:count], results[0].notice)
