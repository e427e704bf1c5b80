"""Small files of each type, built in memory."""

import io
import random

import docx as python_docx
import openpyxl
from PIL import Image


def saved(thing, *arguments, **options) -> bytes:
    """The bytes of an image, a document or a workbook."""
    file = io.BytesIO()
    thing.save(file, *arguments, **options)
    return file.getvalue()


def pdf(*page_texts: str) -> bytes:
    """Texts are in Windows-1252. An empty one gives a page with no text, as a scan has."""
    kids = " ".join(f"{4 + 2 * number} 0 R" for number in range(len(page_texts)))
    objects = [
        "<< /Type /Catalog /Pages 2 0 R >>",
        f"<< /Type /Pages /Count {len(page_texts)} /Kids [{kids}] /MediaBox [0 0 612 792] >>",
        "<< /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>",
    ]
    for text in page_texts:
        lines = " ".join(f"<{line.encode('cp1252').hex()}> Tj T*" for line in text.splitlines())
        stream = f"BT /F 10 Tf 12 TL 36 750 Td {lines} ET"
        objects += [
            f"<< /Type /Page /Parent 2 0 R /Resources << /Font << /F 3 0 R >> >> /Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(stream)} >>\nstream\n{stream}\nendstream",
        ]
    body, offsets = "%PDF-1.4\n", ""
    for number, source in enumerate(objects, 1):
        offsets += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{source}\nendobj\n"
    size = len(objects) + 1
    table = f"xref\n0 {size}\n0000000000 65535 f \n{offsets}"
    return f"{body}{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{len(body)}\n%%EOF\n".encode()


def png(width: int, height: int, noisy: bool = False) -> bytes:
    """Noise does not compress: it takes three bytes a pixel."""
    if noisy:
        return saved(Image.frombytes("RGB", (width, height), random.Random(0).randbytes(3 * width * height)), "PNG")
    return saved(Image.new("RGB", (width, height), "teal"), "PNG")


def jpeg() -> bytes:
    return saved(Image.new("RGB", (64, 48), "teal"), "JPEG")


def docx(*paragraphs: str) -> bytes:
    document = python_docx.Document()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    return saved(document)


def xlsx(sheets: dict[str, list[list[object]]]) -> bytes:
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    return saved(workbook)
