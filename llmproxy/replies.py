"""A whole reply is the collected stream."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from llmproxy.types import Delta, Event, Finish, Start, Text, Usage, Written


class Reply:
    def __init__(self) -> None:
        self._pieces: dict[int, list[Written]] = {}
        self.model = ""
        self.finish = Finish("end_turn", Usage())

    def add(self, event: Event) -> None:
        if isinstance(event, Delta):
            self._pieces.setdefault(event.index, []).append(event.part)
        elif isinstance(event, Start):
            self.model, self._pieces = event.model, {}
        else:
            self.finish = event

    def parts(self) -> list[Written]:
        return [*map(joined, self._pieces.values())]

    def text(self) -> str:
        return "".join([part.text for part in self.parts() if isinstance(part, Text)])


def joined[P: Written](pieces: list[P]) -> P:
    first = pieces[0]
    if len(pieces) == 1:
        return first
    fields = {name: "".join(getattr(piece, name) for piece in pieces) for name in first.__struct_fields__}
    return type(first)(**fields)


async def collect(batches: AsyncGenerator[list[Event]]) -> Reply:
    reply = Reply()
    async with aclosing(batches):
        async for batch in batches:
            for event in batch:
                reply.add(event)
    return reply
