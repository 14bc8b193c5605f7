"""A strip of the page that is filled from the top down."""

from PIL import Image, ImageDraw

from dicom_worker.reports.fonts import font, wrap
from dicom_worker.reports.pictures import Colour

PAPER, INK, FAINT, RULE = (255, 255, 255), (20, 24, 32), (88, 96, 108), (205, 210, 218)
# Each differs from the others in lightness and in its words, not only in hue.
ALERT, CAUTION, CALM = (160, 20, 30), (255, 214, 110), (232, 235, 240)


class Column:
    def __init__(self, page: Image.Image, left: int, top: int, width: int) -> None:
        self.page, self.left, self.y, self.width = page, left, top, width
        self.pen = ImageDraw.Draw(page)

    @property
    def right(self) -> int:
        return self.left + self.width

    def beside(self, inset: int, width: int | None = None) -> "Column":
        return Column(self.page, self.left + inset, self.y, width or self.width - inset)

    def text(self, words: str, size: int = 19, colour: Colour = INK, *, bold: bool = False) -> None:
        face = font(size, bold=bold)
        for line in wrap(words, face, self.width):
            self.pen.text((self.left, self.y), line, colour, face)
            self.y += round(size * 1.35)

    def pair(self, name: str, value: str, size: int = 19, *, bold: bool = False) -> None:
        baseline = self.y + size
        self.pen.text((self.left, baseline), name, FAINT, font(19), anchor="ls")
        self.pen.text((self.right, baseline), value, INK, font(size, bold=bold), anchor="rs")
        self.y += round(size * 1.5)

    def band(self, words: str, aside: str, fill: Colour, size: int) -> None:
        height, ink = round(size * 1.8), PAPER if fill == ALERT else INK
        middle = self.y + height // 2
        self.pen.rectangle((self.left, self.y, self.right, self.y + height), fill)
        self.pen.text((self.left + 14, middle), words, ink, font(size, bold=True), anchor="lm")
        self.pen.text((self.right - 14, middle), aside, ink, font(size, bold=True), anchor="rm")
        self.y += height + 12

    def image(self, picture: Image.Image) -> None:
        self.page.paste(picture, (self.left, self.y))
        self.y += picture.height + 12

    def rule(self) -> None:
        self.pen.line((self.left, self.y + 6, self.right, self.y + 6), RULE, 2)
        self.y += 18
