"""Images and documents as clients send them."""

import base64
import mimetypes
from urllib.parse import urlsplit

from core.errors import Invalid
from llmproxy.types import Media, Text

# How each format's first bytes look in base64. Providers refuse an image whose declared type is wrong.
_IMAGES = {"/9j/": "image/jpeg", "iVBORw0KGg": "image/png", "R0lGOD": "image/gif", "UklGR": "image/webp"}


def image(data: str = "", url: str = "", *, detail: str = "", cache: str = "") -> Media:
    if url and not url.startswith("data:"):
        return Media("image", _guessed(url, "image/jpeg"), url=url, detail=detail, cache=cache)
    data = _unwrapped(url)[1] if url else data
    media_type = next((media_type for start, media_type in _IMAGES.items() if data.startswith(start)), "")
    if not media_type:
        raise Invalid("An image must be a JPEG, PNG, GIF or WebP file, in base64.")
    return Media("image", media_type, data, detail=detail, cache=cache)


def document(data: str = "", url: str = "", media_type: str = "", name: str = "", *, cache: str = "") -> Media | Text:
    """One that is text becomes text, which every provider takes."""
    if url and not url.startswith("data:"):
        return Media("document", _guessed(url, "application/pdf"), url=url, name=name, cache=cache)
    if url:
        media_type, data = _unwrapped(url)
    if not data:
        raise Invalid("A document needs its data or a URL.")
    media_type = media_type.partition(";")[0].strip().lower() or mimetypes.guess_type(name)[0] or ""
    if data.startswith("JVBERi"):
        media_type = "application/pdf"
    if not media_type.startswith("text/") and media_type != "application/json":
        return Media("document", media_type or "application/octet-stream", data, name=name, cache=cache)
    try:
        return text_document(base64.b64decode(data).decode("utf-8-sig"), name, cache=cache)
    except ValueError:
        raise Invalid(f"The document {name or media_type} is not UTF-8 text in base64. Save it as UTF-8.") from None


def text_document(text: str, name: str, *, cache: str = "") -> Text:
    return Text(f"<document>\n{f'<title>{name}</title>\n' if name else ''}{text}\n</document>", cache=cache)


def data_url(media: Media) -> str:
    return media.url or f"data:{media.media_type};base64,{media.data}"


def _unwrapped(url: str) -> tuple[str, str]:
    head, _, data = url.partition(",")
    if not head.endswith(";base64"):
        raise Invalid("A data URL must look like data:<type>;base64,<data>.")
    return head[5:-7], data


def _guessed(url: str, default: str) -> str:
    # Any other scheme would name a file that the server's own account with the provider can read.
    try:
        if (parts := urlsplit(url)).scheme in ("http", "https"):
            return mimetypes.guess_type(parts.path)[0] or default
    except ValueError:
        pass
    raise Invalid("The URL of an image or a document must start with https://, http:// or data:.")
