"""A whole reply is the collected stream."""

from msgspec.structs import astuple

from llmproxy.types import Delta, Event, Finish, Reasoning, Text, ToolCall, Usage


class Reply:
    def __init__(self) -> None:
        self._pieces: dict[int, list[Text | Reasoning | ToolCall]] = {}
        self.finish = Finish("end_turn", Usage())

    def add(self, event: Event) -> None:
        if isinstance(event, Delta):
            self._pieces.setdefault(event.index, []).append(event.part)
        else:
            self.finish = event

    def parts(self) -> list[Text | Reasoning | ToolCall]:
        return [
            type(pieces[0])(*map("".join, zip(*map(astuple, pieces), strict=True))) for pieces in self._pieces.values()
        ]
