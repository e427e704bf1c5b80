"""Takes out of a reply the thinking that it opens with as text, and the mark of an answer that has no source."""

from chats.coach.prompt import THINK, THOUGHT, UNFOUNDED

_CLOSERS = {THINK: THOUGHT, "<think>": "</think>"}  # some servers pass a model's own tags on


class Marks:
    def __init__(self) -> None:
        self._held = self._closer = ""
        self._begun = self.unfounded = False

    def feed(self, text: str, *, last: bool = False) -> tuple[str, str]:
        """More of the thinking, and more of the answer. What could be the start of a mark is held back."""
        text, thinking = self._held + text, ""
        if not self._begun and not self._closer:
            text = text.lstrip()
            if opener := next((one for one in _CLOSERS if text.startswith(one)), ""):
                text, self._closer = text[len(opener) :], _CLOSERS[opener]
        if self._closer:
            thinking, closed, text = text.partition(self._closer)
            if not closed:
                return self._released(thinking, [] if last else [self._closer]), ""
            self._closer = ""
        self.unfounded |= UNFOUNDED in text
        text = text.replace(UNFOUNDED, "")
        marks = [UNFOUNDED] if self._begun else [UNFOUNDED, *_CLOSERS]
        text = self._released(text if self._begun else text.lstrip(), [] if last else marks)
        self._begun |= bool(text)
        return thinking, text

    def _released(self, text: str, marks: list[str]) -> str:
        partial = (size for mark in marks for size in range(len(mark)) if text.endswith(mark[:size]))
        end = len(text) - max(partial, default=0)
        self._held = text[end:]
        return text[:end]
