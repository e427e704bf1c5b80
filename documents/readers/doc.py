"""Word 97-2003 documents."""

import legacy_doc

from documents.content import LOCKED, NO_TEXT, Content, Unreadable
from documents.readers import pages

_PICTURE_SIGNATURES = (b"\x89PNG\r\n", b"\xff\xd8\xff\xe0", b"\xff\xd8\xff\xe1")


def read(data: bytes, media_type: str) -> Content:
    try:
        # The library refuses a long text, where Trunkline cuts it.
        result = legacy_doc.extract_text(data, options=legacy_doc.ExtractionOptions(max_text_bytes=2**30))
    except legacy_doc.LegacyDocError as error:  # one class for every cause
        if "Encrypted" in str(error):
            raise Unreadable(LOCKED, media_type) from None
        if "no text" in str(error):
            raise Unreadable(NO_TEXT, media_type) from None
        raise Unreadable(
            "The file is damaged, or older than Word 97. Open it in Word and save it as DOCX.", media_type
        ) from None
    content = pages.document(media_type, [result.text])
    if any(signature in data for signature in _PICTURE_SIGNATURES):
        content.notes.append(pages.PICTURES)
    return content
