"""A text's words, blind to case and accents, in any language. Stored indexes rest on this staying as it is."""

import re
import unicodedata

_IDEOGRAPHS = "\u3040-\u30ff\u3400-\u9fff"  # written without spaces, so each stands alone
_WORD = re.compile(rf"[{_IDEOGRAPHS}]|[^\W_{_IDEOGRAPHS}]+")
_ACCENTS = re.compile("[\u0300-\u036f]")


def split(text: str) -> list[str]:
    return _WORD.findall(_ACCENTS.sub("", unicodedata.normalize("NFKD", text.casefold())))
