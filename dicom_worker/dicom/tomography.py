"""OCT objects as a B-scan or a volume: spacing, and the place of each frame on the retina."""

from dataclasses import replace
from functools import cache, lru_cache

import numpy as np

from dicom_worker.analysis.arrays import Floats
from dicom_worker.analysis.records import MOST_LOOSE_LINES, BScan, Laterality, Volume
from dicom_worker.dicom.circles import circle_scan, standard_circle
from dicom_worker.dicom.frames import StoredFrame
from dicom_worker.dicom.header import COARSEST_MM, count_of, numbers_of
from dicom_worker.dicom.pixels import read_frame
from dicom_worker.dicom.request import Request
from dicom_worker.errors import UngradableError, UnsupportedError
from dicom_worker.measurements import Direction

_RADIAL_PATTERNS = ("128282", "128283", "128287")
_SLANT_DEGREES = 10
_AGREEMENT = 0.1


def oct_scan(
    frames: list[StoredFrame], laterality: Laterality | None, request: Request
) -> tuple[BScan | Volume, list[StoredFrame]]:
    """The scan, and the frames in it, by their numbers there."""
    shapes = [frame.shape(else_circle=request.is_circle) for frame in frames]
    straight, curved = (
        [frame for frame, its in zip(frames, shapes, strict=True) if its == shape]
        for shape in ("LINEAR", "NONLINEAR")
    )
    if not (straight or curved):
        raise UnsupportedError("en face scans do not cut through the retina")
    given = laterality, request.spacing_um
    if not curved:
        return _straight_scan(straight, *given, request.frame_spacing_um), straight
    circle = standard_circle(curved, request.spacing_um)
    if not straight:
        return circle_scan(circle, *given), [circle]
    scan = _straight_scan(straight, *given, request.frame_spacing_um)
    if isinstance(line := scan, BScan):
        scan = Volume(frame=lambda _: line, frame_count=1, lines_um=None, laterality=laterality)
    assert isinstance(scan, Volume)
    return replace(scan, circle=cache(lambda: circle_scan(circle, *given))), [*straight, circle]


def _straight_scan(
    frames: list[StoredFrame],
    laterality: Laterality | None,
    spacing_um: tuple[float, float] | None,
    frame_spacing_um: float | None,
) -> BScan | Volume:
    spacings = [frame.spacing_um(spacing_um) for frame in frames]

    @lru_cache(maxsize=128)
    def b_scan(number: int) -> BScan:
        frame, (axial, lateral) = frames[number], spacings[number]
        return BScan(
            pixels=read_frame(frame.dataset, frame.index),
            axial_um=axial,
            lateral_um=lateral,
            laterality=laterality,
            direction=_direction(frame.on_localiser),
        )

    if len(frames) == 1:
        _refuse_lone_slice(frames[0])
        return b_scan(0)
    widths = np.array(
        [count_of(f.dataset, "Columns") * s[1] for f, s in zip(frames, spacings, strict=True)]
    )
    volume = Volume(frame=b_scan, frame_count=len(frames), lines_um=None, laterality=laterality)
    located = [ends for frame in frames if (ends := frame.on_localiser) is not None]
    if len(located) == len(frames) and (
        np.ptp(located, axis=0).any() or len(frames) <= MOST_LOOSE_LINES
    ):
        scale = _localiser_spacing_um(frames, np.array(located), widths, frame_spacing_um)
        return replace(
            volume,
            lines_um=np.array(located) * scale,
            um_per_outline_pixel=(float(scale[0]), float(scale[1])),
            located=True,
        )
    if frames[0].pattern in _RADIAL_PATTERNS:
        if len(frames) <= MOST_LOOSE_LINES:
            return volume
        raise UngradableError(
            "the radial scan gives no frame locations, so its lines cannot be placed"
        )
    offsets = _raster_offsets_um(frames, frame_spacing_um)
    if offsets is None:
        return volume
    lines = np.array([[[0, y], [width, y]] for width, y in zip(widths, offsets, strict=True)])
    step = float(np.median(np.diff(np.sort(offsets))))
    lines[..., 1] += step / 2 - offsets.min()
    scale_xy = (spacings[0][1], step)
    orientation = numbers_of(frames[0].group("PlaneOrientationSequence"), "ImageOrientationPatient")
    if len(orientation) == 6 and abs(orientation[2]) > 0.9:  # its rows run from head to foot
        lines, scale_xy = lines[..., ::-1], scale_xy[::-1]
    return replace(volume, lines_um=lines, um_per_outline_pixel=scale_xy)


def _localiser_spacing_um(
    frames: list[StoredFrame], lines: Floats, widths_um: Floats, supplied_step: float | None
) -> Floats:
    """Across and down. Its pixels may be oblong, and the localiser itself may never arrive."""
    runs = np.abs(lines[:, 1] - lines[:, 0])
    lengths = np.hypot(*runs.T)
    spacing = np.full(2, np.median(widths_um / lengths))
    shares = (runs / lengths[:, None]) ** 2
    if np.ptp(shares[:, 0]) > 0.5:  # lines that run both ways give both spacings
        squares = np.linalg.lstsq(shares, (widths_um / lengths) ** 2)[0]
        return np.sqrt(squares) if squares.min() > 0 else spacing
    across = int(shares.mean(axis=0).argmin())
    places = lines[:, :, across].mean(axis=1)
    offsets = _raster_offsets_um(frames, None)
    if (
        offsets is None
        or shares[:, across].max() > 0.01
        or np.ptp(places) < 1
        or len(frames) <= MOST_LOOSE_LINES
    ):
        return spacing
    stated = np.ptp(offsets) / np.ptp(places)
    if abs(stated / spacing[across] - 1) < _AGREEMENT:
        return spacing
    pixels_apart = np.median(np.diff(np.sort(places)))
    if not supplied_step and abs(pixels_apart - 1) > _AGREEMENT:  # 1 is the cube's own en face view
        raise UngradableError(
            f"the frames are stated to be {stated * pixels_apart:.0f} um apart, but lie "
            f"{spacing[across] * pixels_apart:.0f} um apart if the localiser's pixels are square; "
            "set the device's profile to give the true distance"
        )
    spacing[across] = supplied_step / pixels_apart if supplied_step else stated
    return spacing


def _raster_offsets_um(frames: list[StoredFrame], supplied_step: float | None) -> Floats | None:
    """By position in the patient, else by frame number, so that a missing frame leaves a gap."""
    positions = [
        numbers_of(f.group("PlanePositionSequence"), "ImagePositionPatient") for f in frames
    ]
    if all(len(position) == 3 for position in positions):
        offsets: Floats = np.array(positions)[:, np.ptp(positions, axis=0).argmax()] * 1000
        steps = np.diff(np.sort(offsets))
        if steps.min() > 0 and np.median(steps) < COARSEST_MM * 1000:
            return offsets
    measures = frames[0].group("PixelMeasuresSequence")
    stated = [
        *numbers_of(measures, "SpacingBetweenSlices"),
        *numbers_of(measures, "SliceThickness"),
    ]
    step = next((mm * 1000 for mm in stated if 0 < mm < COARSEST_MM), supplied_step)
    for numbers in (
        [count_of(f.dataset, "ConcatenationFrameOffsetNumber") + f.index for f in frames],
        [count_of(f.group("FrameContentSequence"), "InStackPositionNumber") for f in frames],
        [count_of(f.dataset, "InstanceNumber") for f in frames],
        list(range(len(frames))) if frames[-1].index else [],  # objects with successive numbers
    ):
        if step and len(set(numbers)) == len(frames):
            return np.array([number * step for number in numbers])
    return None


def _refuse_lone_slice(frame: StoredFrame) -> None:
    dataset = frame.dataset
    if (
        count_of(dataset, "ImagesInAcquisition") > MOST_LOOSE_LINES
        or count_of(dataset, "InConcatenationTotalNumber") > 1
        or count_of(frame.group("FrameContentSequence"), "InStackPositionNumber") > 1
    ):
        raise UngradableError(
            "only one slice of this volume has arrived; send the rest of its series"
        )


def _direction(ends: Floats | None) -> Direction | None:
    if ends is None:
        return None
    across, down = np.abs(ends[1] - ends[0])
    degrees = np.degrees(np.arctan2(down, across))
    if degrees <= _SLANT_DEGREES:
        return Direction.HORIZONTAL
    return Direction.VERTICAL if degrees >= 90 - _SLANT_DEGREES else None
