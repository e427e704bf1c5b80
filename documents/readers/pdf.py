"""The text layer of a PDF."""

import re
from collections.abc import Iterator
from contextlib import closing

import pypdfium2
from pypdfium2 import raw

from documents.content import LOCKED, Content, Unreadable
from documents.readers import pages

_SCAN = "The PDF has no text, so it is probably a scan. Run text recognition (OCR) on it, or send its pages as images."
# PDFium rejoins a word that was hyphenated, and leaves this mark. Before a capital, the hyphen was part of the word.
_KEPT_HYPHEN = re.compile(r"(?<=[a-z])\x02(?=[A-Z0-9])")
# The other such marks, and glyphs that map to no character.
_NOISE = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


def read(data: bytes, media_type: str) -> Content:
    try:
        pdf = pypdfium2.PdfDocument(data)
    except pypdfium2.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable(LOCKED, media_type) from None
        raise
    pdf.init_forms()
    illustrated: list[bool] = []

    def texts() -> Iterator[str]:
        for number in range(len(pdf)):
            with closing(_page(pdf, number)) as page:
                text = _NOISE.sub("", _KEPT_HYPHEN.sub("-", page.get_textpage().get_text_bounded())).strip()
                illustrated.append(bool(text) and any(page.get_objects([raw.FPDF_PAGEOBJ_IMAGE])))
            yield text

    content = pages.document(media_type, texts(), _SCAN)
    if textless := content.pages.count(""):
        content.notes.append(
            f"{textless} pages have no text and were not read."
            if textless > 1
            else "1 page has no text and was not read."
        )
    if any(illustrated):
        content.notes.append(pages.PICTURES)
    return content


def _page(pdf: pypdfium2.PdfDocument, number: int) -> pypdfium2.PdfPage:
    if pdf.formenv:  # what was typed into a form is no part of the page's text until it is flattened
        with closing(pdf[number]) as page:
            raw.FPDFPage_Flatten(page, raw.FLAT_NORMALDISPLAY)
    return pdf[number]
