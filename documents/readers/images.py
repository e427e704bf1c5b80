"""Images, brought to a form that every model provider accepts."""

import io
import math

from PIL import ExifTags, Image, ImageOps

from documents.content import TOO_MUCH_MEMORY, Content, Unreadable
from documents.readers import formats

MAX_SIDE = 1568
MAX_BYTES = 1_000_000
MAX_RATIO = 50  # models cut an image into patches, and some refuse one too thin to fill a row of them
MAX_PIXELS = 64_000_000

Image.MAX_IMAGE_PIXELS = None  # Pillow would count a JPEG's pixels before it is scaled down


def read(data: bytes, media_type: str) -> Content:
    _open(data).verify()  # the checksums, which Pillow's decoder skips and those of providers do not
    image = _open(data)
    longest, shortest = max(image.size), min(image.size)
    image.draft(None, (MAX_SIDE, MAX_SIDE))  # a JPEG can be decoded at a fraction of its size
    if image.width * image.height > MAX_PIXELS:
        raise Unreadable(TOO_MUCH_MEMORY, media_type)
    # A phone's JPEG has further frames, but only for depth or brightness.
    animated = media_type != formats.JPEG and getattr(image, "is_animated", False)
    image.load()
    if (
        media_type in (formats.JPEG, formats.PNG)  # Gemini takes no GIF, and some local servers no WebP
        and image.mode != "CMYK"
        and not animated
        and len(data) <= MAX_BYTES
        and longest <= min(MAX_SIDE, shortest * MAX_RATIO)
        and image.getexif().get(ExifTags.Base.Orientation, 1) == 1
    ):
        return Content(media_type, "image", [], data, media_type)

    content = Content(media_type, "image", [])
    content.image, content.image_type = _encoded(_fitted(image), lossless=media_type != formats.JPEG)
    if longest > MAX_SIDE:
        content.notes.append(f"The image was shrunk from {longest:,} to {MAX_SIDE:,} pixels on its longer side.")
    elif len(data) > MAX_BYTES and content.image_type == formats.JPEG:
        content.notes.append("The image was shrunk to under 1 MB by compressing it.")
    if animated:
        content.notes.append("Only the first frame of the animation was read.")
    return content


def _open(data: bytes) -> Image.Image:
    return Image.open(io.BytesIO(data), formats=["JPEG", "PNG", "GIF", "WEBP"])


def _fitted(image: Image.Image) -> Image.Image:
    """Upright, within the limits, and on white."""
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith("I"):  # 16-bit grey, which a conversion would clip to white
        image = image.point(lambda value: value / 256)
    image = image.convert("RGBA" if image.has_transparency_data else "RGB")
    image.thumbnail((MAX_SIDE, MAX_SIDE), Image.Resampling.LANCZOS)
    least = math.ceil(max(image.size) / MAX_RATIO)
    canvas = Image.new("RGB", (max(image.width, least), max(image.height, least)), "white")
    canvas.paste(image, mask=image if image.mode == "RGBA" else None)
    return canvas


def _encoded(image: Image.Image, *, lossless: bool) -> tuple[bytes, str]:
    # PNG keeps the text of a screenshot sharp.
    if lossless and len(data := _saved(image, "PNG")) <= MAX_BYTES:
        return data, formats.PNG
    attempts = (_saved(image, "JPEG", quality=quality) for quality in (88, 75, 55, 35, 20, 5))
    return next(data for data in attempts if len(data) <= MAX_BYTES), formats.JPEG


def _saved(image: Image.Image, encoding: str, **options: int) -> bytes:
    file = io.BytesIO()
    image.save(file, encoding, **options)
    return file.getvalue()
