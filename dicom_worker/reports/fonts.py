"""One typeface for every picture, the same on every machine."""

from functools import cache
from importlib import resources

from PIL import ImageFont


@cache
def font(size: int, *, bold: bool = False) -> ImageFont.FreeTypeFont:
    file = resources.files("font_roboto") / "files" / f"Roboto-{'Bold' if bold else 'Regular'}.ttf"
    return ImageFont.truetype(str(file), size, layout_engine=ImageFont.Layout.BASIC)


def can_draw(text: str) -> bool:
    """It has the Latin, Greek and Cyrillic alphabets."""
    missing = bytes(font(12).getmask("\U0010ffff"))
    return all(c.isascii() or bytes(font(12).getmask(c)) != missing for c in text)


def wrap(text: str, face: ImageFont.FreeTypeFont, width: int) -> list[str]:
    lines: list[str] = []
    used = 0.0
    for word in text.split():
        length = face.getlength(f" {word}")
        if lines and used + length <= width:
            lines[-1] += f" {word}"
            used += length
        else:
            lines.append(word)
            used = length
    return lines
