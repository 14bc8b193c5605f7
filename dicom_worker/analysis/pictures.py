"""Small copies of a scan, and outlines drawn on them."""

import io
from collections.abc import Mapping

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from dicom_worker.analysis.arrays import Floats, Pixels, resize
from dicom_worker.analysis.fundus.window import Circle, Window
from dicom_worker.analysis.records import Outline, Photograph, Result, Scan, Volume
from dicom_worker.analysis.study import Examined, View, describe

Colour = tuple[int, int, int]
# The two of a pair differ in brightness too, so that they can be told apart in grey.
COLOURS: dict[str, Colour] = {
    "disc": (120, 255, 140),
    "cup": (0, 60, 255),
    "ilm": (255, 235, 60),
    "rpe": (255, 70, 70),
    "plane": (120, 255, 140),
    "cup_margins": (70, 150, 255),
    "disc_margins": (120, 255, 140),
}
_ON_PHOTOGRAPH = ("disc", "cup")
_DISC_VIEW_SIZE = 512
_SUPERSAMPLING = 2


def outlined(view: View, outlines: Mapping[str, Outline]) -> Image.Image:
    image = Image.open(io.BytesIO(view.jpeg)).convert("RGB")
    draw_outlines(image, view, outlines)
    return image


def draw_outlines(image: Image.Image, view: View, outlines: Mapping[str, Outline]) -> None:
    for name, outline in outlines.items():
        if (name in _ON_PHOTOGRAPH) != (view.name == "b_scan"):
            draw_outline(image, view, name, outline, COLOURS[name])


def draw_outline(
    image: Image.Image, view: View, name: str, outline: Outline, colour: Colour
) -> None:
    size = np.array(image.size) * _SUPERSAMPLING
    corner, far_corner = np.reshape(view.box, (2, 2))
    source = np.array(outline)
    points = (source + 0.5 - corner) * size / (far_corner - corner)
    stencil = Image.new("L", (int(size[0]), int(size[1])))
    pen = ImageDraw.Draw(stencil)
    if name.endswith("_margins"):
        for x, y in points:
            pen.ellipse((x - 10, y - 10, x + 10, y + 10), outline=255, width=4)
    if name != "disc_margins":
        gaps = np.flatnonzero((np.diff(source[:, 0]) > 6) & (name == "rpe")) + 1
        for piece in np.split(points, gaps):
            pen.line(piece.flatten().tolist(), fill=255, width=6 if name == "cup_margins" else 3)
    image.paste(colour, mask=stencil.reduce(_SUPERSAMPLING))


def _view(name: str, pixels: Pixels, box: tuple[int, ...]) -> View:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88)
    return View(name=name, jpeg=file.getvalue(), box=box)


def heat_view(name: str, crop: Pixels, heat: Floats, box: tuple[int, ...]) -> View:
    colours = cv2.applyColorMap((heat * 255).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    return _view(name, resize(crop // 2 + colours // 2, _DISC_VIEW_SIZE, _DISC_VIEW_SIZE), box)


def views_of(scan: Scan, result: Result) -> list[View]:
    if isinstance(scan, Volume):
        scan = scan.frame(scan.frame_count // 2 if result.frame is None else result.frame)
    rows, columns = scan.pixels.shape[:2]
    everything = (0, 0, columns, rows)
    if not isinstance(scan, Photograph):
        return [_view("b_scan", resize(scan.pixels, 480, 960), everything)]
    scale = _DISC_VIEW_SIZE / max(rows, columns)
    views = [
        _view(
            "whole",
            resize(scan.pixels, max(round(rows * scale), 1), max(round(columns * scale), 1)),
            everything,
        )
    ]
    if "disc" in result.outlines:
        disc = np.array(result.outlines["disc"])
        x, y = disc.mean(axis=0)
        window = Window.around(Circle(x=x, y=y, diameter=np.ptp(disc, axis=0).max()), 1.8)
        views.append(
            _view("disc", window.cut(scan.pixels, _DISC_VIEW_SIZE, cv2.BORDER_CONSTANT), window.box)
        )
    return views


def captioned(examined: Examined) -> dict[str, Image.Image]:
    """`outlined`: a scan's views with what was found; `grad-cam`: its heat maps, if it has any."""
    result = examined.result
    why = result.reason or "; ".join(result.flag_reasons)
    found = f"{describe(result)}: {result.flag or result.status}: {why}"
    sheets = {}
    for name, is_heat, caption in (
        ("outlined", False, found),
        ("grad-cam", True, "Grad-CAM for the disc (left) and the cup (right): red counted most"),
    ):
        if views := [v for v in examined.views if v.name.startswith("grad_cam") == is_heat]:
            sheets[name] = side_by_side(
                [outlined(view, result.outlines) for view in views], caption
            )
    return sheets


def side_by_side(images: list[Image.Image], caption: str, height: int = 512) -> Image.Image:
    scaled = [
        image.resize((max(image.width * height // image.height, 1), height)) for image in images
    ]
    width = max(sum(image.width for image in scaled), 300)
    font = ImageFont.load_default(max(height // 28, 13))
    lines = [
        line for paragraph in caption.splitlines() for line in wrap(paragraph, font, width - 16)
    ]
    line_height = round(font.getbbox("Ag")[3] * 1.2)
    sheet = Image.new("RGB", (width, height + 12 + line_height * len(lines)))
    left = 0
    for image in scaled:
        sheet.paste(image, (left, 0))
        left += image.width
    for n, line in enumerate(lines):
        ImageDraw.Draw(sheet).text((8, height + 6 + n * line_height), line, font=font, fill="white")
    return sheet


def wrap(text: str, font: ImageFont.FreeTypeFont | ImageFont.ImageFont, width: int) -> list[str]:
    lines: list[str] = []
    for word in text.split():
        if lines and font.getlength(f"{lines[-1]} {word}") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return lines
