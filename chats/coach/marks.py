"""Takes off what a reply may open with: thinking written as text, and the mark of an answer that has no source."""

from chats.coach.prompt import THINK, THOUGHT, UNFOUNDED

_CLOSERS = {THINK: THOUGHT, "<think>": "</think>"}  # some servers pass a model's own tags on


class Opening:
    def __init__(self) -> None:
        self._held = self._closer = ""
        self._over = self.unfounded = False

    def feed(self, text: str, *, last: bool = False) -> tuple[str, str]:
        """More of the thinking, and more of the answer."""
        if self._over:
            return "", text
        text, self._held, thinking = self._held + text, "", ""
        while True:
            if self._closer:
                thought, closed, text = text.partition(self._closer)
                if not closed:
                    end = len(thought) if last else max(len(thought) - len(self._closer), 0)
                    self._held = thought[end:]
                    return thinking + thought[:end], ""
                thinking, self._closer = thinking + thought, ""
            text = text.lstrip()
            if mark := next((one for one in (*_CLOSERS, UNFOUNDED) if text.startswith(one)), ""):
                text, self._closer = text[len(mark) :], _CLOSERS.get(mark, "")
                self.unfounded |= mark == UNFOUNDED
            elif not last and any(one.startswith(text) for one in (*_CLOSERS, UNFOUNDED)):
                self._held = text
                return thinking, ""
            else:
                self._over = True
                return thinking, text
