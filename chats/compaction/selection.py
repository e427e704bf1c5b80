"""Makes a history fit: old tool results shrink first, and then the old messages that matter least are left out."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from itertools import islice

from chats.compaction import exchanges, summaries, worth
from chats.compaction.exchanges import Entry, Exchange
from llmproxy import estimates, history
from llmproxy.types import Message, Part, Reasoning, Text, ToolResult

_OPENING = Message("user", [Text(history.OPENING)])


@dataclass(frozen=True)
class Policy:
    max_tokens: int
    recent: int = 10  # messages that stay whatever they cost
    counter: estimates.Counter = estimates.TYPICAL
    anchors: bool = True  # the first question, corrections and facts about the schema
    schema: bool = False  # facts about the schema, even without the other anchors
    tool_results: bool = True
    important: int = 3
    summary_tokens: int = 150  # set aside for a summary; 0 for none
    _counted: dict[int, tuple[int, Message]] = field(default_factory=dict)  # holding a message keeps its id its own

    def tokens(self, message: Message) -> int:
        if not (known := self._counted.get(id(message))):
            known = self._counted[id(message)] = self.counter.message(message), message
        return known[0]


class Compacted:
    """`messages` start with a user's turn, after any system messages. They fit unless the recent ones alone do not."""

    def __init__(self, given: list[Message], kept: list[Entry], policy: Policy, anchors: Iterable[Entry] = ()) -> None:
        self._kept, self._policy = kept, policy
        origins = {entry.origin for entry in kept}
        self.dropped = [message for origin, message in enumerate(given) if origin not in origins]
        self.anchor_count = sum(entry.origin is not None and entry.origin in origins for entry in anchors)
        self.summary = summaries.by_rule(self.dropped)
        self._kept_tokens = sum(policy.tokens(entry.message) for entry in kept)
        self.summary_room = policy.max_tokens - self._kept_tokens if self.dropped and policy.summary_tokens else 0
        self._first = next((at for at, entry in enumerate(kept) if entry.message.role != "system"), len(kept))
        first_said = next((origin for origin, message in enumerate(given) if message.role != "system"), None)
        opener = kept[self._first] if self._first < len(kept) else None
        self._opens = opener is not None and _asks(opener.message)
        self._follows_first = (
            self._opens and opener is not None and opener.origin == first_said and opener is not kept[-1]
        )
        self.summarize(self.summary.description)

    def summarize(self, description: str) -> None:
        """Puts as much of this as fits where the messages were left out."""
        self.summary.description, counter = description, self._policy.counter
        room = int((self.summary_room - counter.per_message) * counter.bytes_per_token) - len(
            "[Compressed context: …]".encode()
        )
        added = [] if self._opens else [_OPENING]
        if room >= 20:
            cut = description.encode()[:room].decode(errors="ignore")
            text = Text(f"[Compressed context: {cut}{'…' * (cut != description)}]")
            added = [Message("assistant" if self._follows_first else "user", [text])]
        at = self._first + self._follows_first
        self.entries = [*self._kept[:at], *(Entry(None, message) for message in added), *self._kept[at:]]
        self.messages = [entry.message for entry in self.entries]
        self.tokens = self._kept_tokens + sum(map(counter.message, added))
        self.fits = self.tokens <= self._policy.max_tokens


def compact(messages: list[Message], policy: Policy) -> Compacted:
    entries = [*map(Entry, range(len(messages)), messages)]
    if sum(map(policy.tokens, messages)) <= policy.max_tokens:
        untouched = Compacted(messages, [entry for exchange in exchanges.split(entries) for entry in exchange], policy)
        if untouched.messages == messages:
            return untouched
    # A signature on reasoning holds only for the history that it was written under.
    entries = [entry for entry in map(_without_signed, entries) if entry]
    old = list(exchanges.split(entries))
    recent_from = len(messages) - policy.recent
    recent: list[Entry] = []
    while old and (not recent or any((origin or 0) >= recent_from for origin, _ in old[-1])):
        recent += reversed(old.pop())
    recent.reverse()
    choice = _Choice(old, recent, policy)
    return Compacted(messages, [*choice.kept(), *recent], policy, choice.anchors())


class _Choice:
    def __init__(self, old: list[Exchange], recent: list[Entry], policy: Policy) -> None:
        self._old, self._policy = old, policy
        self._costs = [*map(self._cost, old)]
        self._room = policy.max_tokens - self._cost(recent)
        self._kept: dict[int, Exchange] = {}
        self._newest_first = range(len(old) - 1, -1, -1)
        keeps_schema = policy.anchors or policy.schema
        self._schema = {at for at in self._newest_first if keeps_schema and worth.tells_schema(old[at])}
        self._anchors = sorted(self._schema, reverse=True)
        asking = [at for at in self._newest_first if _has_question(old[at])]
        if policy.anchors:
            corrections = [at for at in asking if worth.corrects(old[at])]
            self._anchors = list(dict.fromkeys([*corrections, *asking[-1:], *self._anchors]))
        opening = policy.tokens(_OPENING)
        first = next((message for one in [*old, recent] for _, message in one if message.role != "system"), _OPENING)
        if self._shrink_results(to=self._room - (0 if _asks(first) else opening)):
            self._kept = dict(enumerate(old))
            return
        needed = [] if _has_question(recent) else asking[:1]
        needed += (at for at in self._newest_first if old[at][0].message.role == "system")
        opens = next((_asks(message) for _, message in recent if message.role != "system"), False)
        if self._room < (0 if opens else opening):  # nothing can make it fit, so it may as well make sense
            self._kept = {at: old[at] for at in needed}
        else:
            self._room -= opening
            self._choose(needed)

    def kept(self) -> list[Entry]:
        return [entry for at in sorted(self._kept) for entry in self._kept[at]]

    def anchors(self) -> list[Entry]:
        return [entry for at in self._anchors for entry in self._old[at]]

    def _shrink_results(self, to: int) -> bool:
        """Oldest first, and no more than it takes. Returns whether that was enough."""
        excess = sum(self._costs) - to
        for at, exchange in enumerate(self._old):
            if excess > 0 and at not in self._schema and worth.has_result(exchange):
                self._old[at] = _edited(exchange, worth.shrunk)
                cost = self._cost(self._old[at])
                excess, self._costs[at] = excess - self._costs[at] + cost, cost
        return excess <= 0

    def _choose(self, needed: list[int]) -> None:
        old, policy = self._old, self._policy
        for at in needed:
            self._take(at)
        # As many anchors as possible in short, and only then each in full.
        for at in [*needed, *self._anchors]:
            if at not in self._kept and self._room > 0:
                self._take(at, _edited(old[at], worth.excerpted))
        for at in self._anchors:
            self._take(at)
        important = (at for at in self._newest_first if at not in self._kept and worth.is_important(old[at]))
        for _ in islice(filter(self._take, important), policy.important):
            pass
        self._room -= min(policy.summary_tokens, max(self._room, 0))
        for at in self._newest_first if policy.tool_results else ():
            if self._costs[at] <= self._room and worth.has_result(old[at]):
                self._take(at)
        for at in self._newest_first:  # no gaps among these, which would pair an answer with the wrong question
            if at not in self._kept and (policy.tool_results or not worth.has_result(old[at])) and not self._take(at):
                break

    def _take(self, at: int, version: Exchange | None = None) -> bool:
        cost = self._cost(version) if version else self._costs[at]
        cost -= self._cost(self._kept[at]) if at in self._kept else 0
        if cost <= self._room:
            self._kept[at], self._room = version or self._old[at], self._room - cost
            return True
        return False

    def _cost(self, exchange: Exchange) -> int:
        return sum([self._policy.tokens(message) for _, message in exchange])


def _edited(exchange: Exchange, edit: Callable[[Part], Part]) -> Exchange:
    return [entry.edited(edit) for entry in exchange]


def _without_signed(entry: Entry) -> Entry | None:
    message = entry.message
    parts = [part for part in message.parts if type(part) is not Reasoning or not (part.signature or part.redacted)]
    if len(parts) == len(message.parts):
        return entry
    return Entry(entry.origin, Message(message.role, [*parts], message.speaker)) if parts else None


def _asks(message: Message) -> bool:
    return message.role == "user" and not any(isinstance(part, ToolResult) for part in message.parts)


def _has_question(exchange: Exchange) -> bool:
    return any([type(part) is Text for _, message in exchange if message.role == "user" for part in message.parts])
