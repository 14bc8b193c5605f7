"""Outlines drawn on a scan's previews."""

import io
from collections.abc import Mapping

import cv2
import numpy as np
from PIL import Image, ImageDraw

from dicom_worker.analysis.arrays import rescale_points
from dicom_worker.analysis.records import Examined, Outline, View, pieces_of
from dicom_worker.findings.wording import describe, explain
from dicom_worker.reports.fonts import font, wrap

Colour = tuple[int, int, int]
COLOURS: dict[str, Colour] = {
    "disc": (120, 255, 140),
    "cup": (110, 215, 255),
    "ilm": (255, 235, 60),
    "rpe": (255, 110, 110),
    "plane": (120, 255, 140),
    "cup_margins": (110, 215, 255),
    "disc_margins": (120, 255, 140),
}
_SUBPIXEL_BITS = 4
_EDGE = (0, 0, 0)


def outlined(
    view: View, outlines: Mapping[str, Outline], size: tuple[int, int] | None = None
) -> Image.Image:
    stored = Image.open(io.BytesIO(view.jpeg))
    image = stored.resize(size or stored.size, Image.Resampling.BILINEAR).convert("RGB")
    draw_outlines(image, view, outlines)
    return image


def draw_outlines(image: Image.Image, view: View, outlines: Mapping[str, Outline]) -> None:
    for name, outline in outlines.items():
        if view.shows(name):
            draw_outline(image, view, name, outline, COLOURS[name])


def draw_outline(
    image: Image.Image, view: View, name: str, outline: Outline, colour: Colour
) -> None:
    """A light line has a dark edge, so that it shows on any ground, and in grey."""
    corner, far_corner = np.reshape(view.box, (2, 2))
    scale = image.size / (far_corner - corner)
    pieces = [
        (rescale_points(piece - corner, scale) * 2**_SUBPIXEL_BITS).round().astype(np.int32)
        for piece in pieces_of(name, outline)
    ]
    canvas = np.array(image)
    for ink, width in ((_EDGE, 3), (colour, 2)) if sum(colour) > 384 else ((colour, 2),):
        if name != "disc_margins":
            bold = name == "cup_margins"
            cv2.polylines(canvas, pieces, False, ink, width + bold, cv2.LINE_AA, _SUBPIXEL_BITS)
        for centre in pieces[0].tolist() if name.endswith("_margins") else ():
            cv2.circle(
                canvas, centre, 5 << _SUBPIXEL_BITS, ink, width + 1, cv2.LINE_AA, _SUBPIXEL_BITS
            )
    image.paste(Image.fromarray(canvas))


def captioned(examined: Examined) -> dict[str, Image.Image]:
    """`outlined`: a scan's views with what was found; `grad-cam`: its heat maps, if it has any."""
    result = examined.result
    why = "; ".join(explain(result))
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
    face = font(max(height // 28, 13))
    lines = [
        line for paragraph in caption.splitlines() for line in wrap(paragraph, face, width - 16)
    ]
    line_height = round(face.getbbox("Ag")[3] * 1.2)
    sheet = Image.new("RGB", (width, height + 12 + line_height * len(lines)))
    left = 0
    for image in scaled:
        sheet.paste(image, (left, 0))
        left += image.width
    for n, line in enumerate(lines):
        ImageDraw.Draw(sheet).text((8, height + 6 + n * line_height), line, font=face, fill="white")
    return sheet
