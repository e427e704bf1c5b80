"""What reading a file gives, and the ways it fails."""

from typing import Literal

import msgspec

from core.errors import Invalid

UNKNOWN = "application/octet-stream"

EMPTY = "The file is empty. Check that it was saved, and send it again."
NO_TEXT = "The file holds no text. If it holds pictures, send them as images."
LOCKED = "The file is password-protected. Save a copy without the password, and send that."
DAMAGED = "The file is damaged or truncated. Save or download it again, and send the new copy."
TOO_SLOW = "The file takes too long to read. Split it, or send only the part that matters."
TOO_MUCH_MEMORY = "The file needs too much memory to read. Send a smaller version, or only the part that matters."


class Content(msgspec.Struct):
    media_type: str  # from the bytes, whatever the sender called it
    kind: Literal["image", "document"]
    pages: list[str]  # one for each PDF page or sheet, else one in all; none for an image
    image: bytes = b""  # in a form that every model provider accepts
    image_type: str = ""
    notes: list[str] = []  # what was lost in reading


class Unreadable(Invalid):
    """The message leaves the file's name to the caller."""

    def __init__(self, message: str, media_type: str = UNKNOWN) -> None:
        super().__init__(message)
        self.media_type = media_type
