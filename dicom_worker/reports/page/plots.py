"""The small charts of the page."""

from collections.abc import Mapping, Sequence

import numpy as np
from PIL import Image

from dicom_worker.analysis.records import Kind, Laterality, Outline, Result, View
from dicom_worker.reports.fonts import font
from dicom_worker.reports.page.column import CALM, FAINT, INK, RULE, Column
from dicom_worker.reports.pictures import draw_outline

_HEIGHT, _AXIS = 96, 46
_LINE = (20, 70, 160)


def rim_profile(column: Column, result: Result) -> None:
    """Temporal, superior, nasal, inferior, temporal: the order that clinicians know."""
    profile = np.array(result.rim_profile)
    quarter = len(profile) // 4
    labels = "TSNIT" if result.laterality else ("9h", "12h", "3h", "6h", "9h")
    if result.laterality is Laterality.LEFT:
        profile = np.roll(profile[::-1], 1)
    profile = np.roll(profile, quarter)
    is_ratio = result.kind is Kind.FUNDUS
    column.text("Rim width / disc diameter" if is_ratio else "BMO minimum rim width, µm", 16, FAINT)
    top = (
        max(0.5, float(profile.max())) if is_ratio else 100 * max(5, int(profile.max() // 100 + 1))
    )
    _chart(
        column,
        np.linspace(0, 1, len(profile) + 1),
        [*profile, profile[0]],
        top,
        dict(zip(np.linspace(0, 1, 5), labels, strict=True)),
    )


def trend(column: Column, points: Sequence[tuple[str, float]]) -> None:
    days = np.array([day for day, _ in points], "datetime64[D]").astype(float)
    along = 0.08 + 0.84 * (days - days[0]) / (days[-1] - days[0])
    column.text("CDR over time", 16, FAINT)
    _chart(
        column,
        along,
        [value for _, value in points],
        1,
        {along[n]: points[n][0] for n in (0, -1)},
        dots=True,
    )


def disc_map(outlines: Mapping[str, Outline], size: int) -> Image.Image:
    disc = np.array(outlines["disc"])
    reach = 0.6 * np.ptp(disc, axis=0).max()
    box = tuple(round(centre + side * reach) for side in (-1, 1) for centre in disc.mean(axis=0))
    image = Image.new("RGB", (size, size), CALM)
    for name, colour in (("disc", INK), ("cup", _LINE)):
        if name in outlines:
            draw_outline(image, View(name="map", jpeg=b"", box=box), name, outlines[name], colour)
    return image


def _chart(
    column: Column,
    along: np.typing.NDArray[np.float64],
    values: Sequence[float],
    top: float,
    labels: Mapping[float, str],
    *,
    dots: bool = False,
) -> None:
    pen, face = column.pen, font(15)
    left, width, bottom = column.left + _AXIS, column.width - _AXIS - 14, column.y + 8 + _HEIGHT
    for share in (0, 0.5, 1):
        y = bottom - share * _HEIGHT
        pen.line((left, y, left + width, y), RULE)
        pen.text((left - 8, y), f"{share * top:.3g}", FAINT, face, anchor="rm")
    for share, label in labels.items():
        x = left + share * width
        pen.line((x, bottom - _HEIGHT, x, bottom), RULE)
        pen.text((x, bottom + 5), label, FAINT, face, anchor="ma")
    points = [
        (left + x * width, bottom - value / top * _HEIGHT)
        for x, value in zip(along, values, strict=True)
    ]
    pen.line(points, _LINE, 3, joint="curve")
    for point in points if dots else ():
        pen.circle(point, 5, _LINE)
    column.y = bottom + 34
