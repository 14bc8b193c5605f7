"""From a whole photograph to the measurements of its optic disc."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Generic, Self, TypeVar

import cv2
import numpy as np
import torch

from dicom_worker.analysis import geometry
from dicom_worker.analysis.arrays import (
    Floats,
    Mask,
    Pixels,
    Points,
    as_rgb,
    brightness_of,
    largest_region,
)
from dicom_worker.analysis.fundus import quality
from dicom_worker.analysis.fundus.feds_net import Segmenter
from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.fundus.measure import measure_outlines
from dicom_worker.analysis.fundus.orientation import as_stored, upright
from dicom_worker.analysis.fundus.surround import on_black
from dicom_worker.analysis.fundus.window import Circle, Window
from dicom_worker.analysis.records import Kind, Photograph, Result, as_outline
from dicom_worker.errors import UngradableError, UnsupportedError
from dicom_worker.measurements import ScanType

_SMALLEST_SIDE = 96
_SMALLEST_DISC_PIXELS = 36
_SMOOTHING = 0.015
_REFRAME_BEYOND = 0.15
"""In disc diameters. A disc this far from where it was expected is cropped again."""
_DISAGREEMENT = 1.8
_ROUND = 0.8
_SURE_LOGIT = 3.6
"""The median within a disc. One imagined in a shadow or in atrophy is vaguer."""
_LEAST_IN_FIELD, _LEAST_SIGHTED_IN_FIELD = 0.97, 0.9
"""Of FEDS-Net's outline, a little widened, and of the locator's rougher circle."""
_MOST_LOBES, _LOBE_SIZE = 6, 256
_WIDE_FIELD = 0.075
"""The disc's share of the picture's width. It is 0.1 or more in a field of 60 degrees."""
_MOST_DOUBT = 0.25
_DOUBT_LOGIT = 1.5
_LEAST_DOUBT = 0.03
_S = TypeVar("_S", bound=Segmenter, covariant=True)

NO_DISC = "no optic disc was found; take the photograph again with the disc in view"
_SEVERAL_DISCS = "more than one optic disc is in view; send each view as its own photograph"
_CUT_DISC = (
    "the optic disc is cut by the edge of the photograph; take it again, centred on the disc"
)


@dataclass(frozen=True, kw_only=True)
class Segmentation:
    window: Window
    crop: Pixels
    logits: Floats
    """Of disc and cup, at each pixel of the crop."""
    disc: Mask

    @property
    def circle(self) -> Circle:
        return self.window.source_circle(Circle.of(self.disc), len(self.crop))

    @cached_property
    def disc_outline(self) -> Points:
        outline = geometry.outline_of(self.logits[0])
        assert outline is not None
        return self.window.source_points(outline, len(self.crop))

    def cup_outline(self) -> Points | None:
        outline = geometry.outline_of(self._cup_field(0))
        return None if outline is None else self.window.source_points(outline, len(self.crop))

    def _cup_field(self, boldness: float) -> Floats:
        """The cup is cut to the disc, so it always lies inside it."""
        return self._on_disc(np.minimum(self.logits[1] + boldness, self.logits[0]))

    def _on_disc(self, field: Floats) -> Floats:
        return np.where(self.disc, field, -np.abs(field))

    def with_cup_offset(self, offset: float) -> Self:
        return replace(self, logits=np.stack([self.logits[0], self.logits[1] + offset]))

    def vertical_cdr(self, boldness: float = 0) -> float:
        """Without tracing outlines, which is most of the cost."""
        disc = self._on_disc(self.logits[0])
        return geometry.height_of(self._cup_field(boldness)) / geometry.height_of(disc)

    def doubt(self) -> float:
        """How far the vertical CDR moves between the boldest and the most timid cup."""
        spread = self.vertical_cdr(_DOUBT_LOGIT) - self.vertical_cdr(-_DOUBT_LOGIT)
        return _LEAST_DOUBT + abs(spread) / 2


class FundusPipeline(Generic[_S]):
    def __init__(self, locator: DiscLocator, feds_net: _S) -> None:
        self.locator, self.feds_net = locator, feds_net

    def measure(self, photograph: Photograph) -> Result:
        return as_stored(self._measure_upright(upright(photograph)), photograph)

    def _measure_upright(self, photograph: Photograph) -> Result:
        found = self.segment(photograph)
        disc, cup = found.disc_outline, found.cup_outline()
        score = quality.quality_score(found.crop, found.disc)
        doubt = found.doubt()
        if cup is None or doubt > _MOST_DOUBT:
            raise UngradableError(
                "the edge of the cup cannot be made out; take the photograph again, "
                "or have a clinician look at the disc"
            )
        below = above = doubt * self.feds_net.spec.interval_scale
        if calibration := photograph.calibration:
            cup, below, above = calibration.cup(disc, cup), calibration.below, calibration.above
        measurements, profile = measure_outlines(
            disc, cup, photograph.laterality, photograph.um_per_pixel
        )
        measurements["vertical_cdr_low"] = max(measurements["vertical_cdr"] - below, 0)
        measurements["vertical_cdr_high"] = min(measurements["vertical_cdr"] + above, 1)
        measurements["quality_score"] = score
        return Result(
            kind=Kind.FUNDUS,
            scan_type=ScanType.PHOTOGRAPH,
            measurements=measurements,
            outlines={
                name: as_outline(geometry.evenly_spaced(outline, 2))
                for name, outline in (("disc", disc), ("cup", cup))
            },
            rim_profile=profile.round(3).tolist(),
        )

    def segment(self, photograph: Photograph) -> Segmentation:
        pixels = as_rgb(photograph.pixels)
        if min(pixels.shape[:2]) < _SMALLEST_SIDE:
            raise UnsupportedError(
                f"the image is under {_SMALLEST_SIDE} pixels across: a thumbnail"
            )
        pixels = on_black(pixels)
        quality.check_exposure_and_colour(pixels)
        sighting = self.locator.find(pixels)
        if sighting.retina_probability < 0.5:
            if photograph.declared:
                raise UngradableError("no retina can be seen; take the photograph again")
            raise UnsupportedError(
                "the image is not a photograph of the retina (a B-scan needs its spacing)"
            )
        if self._is_a_sheet(pixels, sighting.lobes):
            raise UngradableError(_SEVERAL_DISCS)
        confirmed = {disc: s for disc in sighting.discs[:3] if (s := self.segment_at(pixels, disc))}
        # FEDS-Net may draw a small whole disc inside half of one, so the locator is asked too.
        sighted = next(iter(confirmed or sighting.discs), None)
        if sighted and _share_in_field(pixels, sighted, sighted.outline) < _LEAST_SIGHTED_IN_FIELD:
            raise UngradableError(_CUT_DISC)
        found = list(confirmed.values())
        if (found and sighting.is_pair) or _are_apart([each.circle for each in found]):
            raise UngradableError(_SEVERAL_DISCS)
        if not found:
            raise UngradableError(NO_DISC)
        first = found[0].circle
        if first.diameter < _WIDE_FIELD * sighting.field_width:
            raise UnsupportedError("wide-field pictures are not measured: the disc is too small")
        quality.check_disc_colour(found[0].crop, found[0].disc)
        _check_whole(pixels, found[0])
        return found[0]

    def _is_a_sheet(self, pixels: Pixels, lobes: Sequence[Circle]) -> bool:
        """On a whole sheet the locator may mark only the clearest disc, so it is shown each part.
        A shadow can part one field too, which is why the discs are counted."""
        discs: list[Circle] = []
        for lobe in lobes[:_MOST_LOBES] if len(lobes) > 1 else ():
            window = Window.around(lobe, 1.3)
            part = window.cut(pixels, _LOBE_SIZE, cv2.BORDER_CONSTANT)
            sighted = (window.source_circle(d, _LOBE_SIZE) for d in self.locator.find(part).discs)
            discs += (found.circle for each in sighted if (found := self.segment_at(pixels, each)))
        return _are_apart(discs)

    def _logits(self, crop: Pixels) -> Floats:
        """Averaged with those of the mirror image, so that neither eye is favoured."""
        batch = self.feds_net.as_batch(crop)
        with self.feds_net.inferring():
            plain, mirrored = self.feds_net(torch.cat([batch, batch.flip(3)]))
        logits = ((plain + mirrored.flip(2)) / 2).cpu().numpy()
        logits[1] += self.feds_net.spec.cup_offset
        return np.stack([cv2.GaussianBlur(each, (0, 0), _SMOOTHING * len(crop)) for each in logits])

    def segment_at(self, pixels: Pixels, sighted: Circle) -> Segmentation | None:
        """None unless FEDS-Net, on its own, is sure of a round disc there."""
        spec, expected = self.feds_net.spec, sighted
        for _ in range(3):
            window = Window.around(expected, spec.crop_diameters)
            crop = window.cut(pixels, spec.input_size)
            logits = self._logits(crop)
            disc = largest_region(logits[0] > 0)
            if disc.mean() < 0.04:
                return None
            found = Segmentation(window=window, crop=crop, logits=logits, disc=disc)
            seen = found.circle
            is_another_size = (
                not 1 / _DISAGREEMENT < seen.diameter / sighted.diameter < _DISAGREEMENT
            )
            if is_another_size or seen.distance(sighted) > seen.diameter / 2:
                return None
            miss = max(seen.distance(expected), abs(seen.diameter - expected.diameter))
            if miss < _REFRAME_BEYOND * seen.diameter:
                is_sure = np.median(logits[0][disc]) >= _SURE_LOGIT
                return found if is_sure and _roundness(found.disc_outline) >= _ROUND else None
            expected = seen
        return None


def _are_apart(discs: Sequence[Circle]) -> bool:
    return any(discs[0].distance(other) > discs[0].diameter for other in discs[1:])


def _roundness(outline: Points) -> float:
    perimeter = np.hypot(*np.diff(outline, axis=0).T).sum()
    return float(4 * np.pi * geometry.area(outline) / perimeter**2)


def _check_whole(pixels: Pixels, found: Segmentation) -> None:
    circle, disc = found.circle, found.disc_outline
    if circle.diameter < _SMALLEST_DISC_PIXELS:
        raise UngradableError(
            f"the optic disc is only {circle.diameter:.0f} pixels wide; export a larger image"
        )
    centre = np.array([circle.x, circle.y])
    if _share_in_field(pixels, circle, centre + 1.08 * (disc - centre)) < _LEAST_IN_FIELD:
        raise UngradableError(_CUT_DISC)


def _share_in_field(pixels: Pixels, disc: Circle, outline: Points) -> float:
    x, y = outline.round().astype(int).T
    on_image = (x >= 0) & (y >= 0) & (x < pixels.shape[1]) & (y < pixels.shape[0])
    around = brightness_of(pixels[y[on_image], x[on_image]])
    brightness = np.median(brightness_of(Window.around(disc, 0.8).cut(pixels, 16)))
    return float((around > 0.12 * brightness).sum() / len(outline))
