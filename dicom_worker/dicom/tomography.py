"""OCT objects as a B-scan or a volume: spacing, and the place of each frame on the retina."""

from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np
from pydicom import Dataset

from dicom_worker.analysis.arrays import Floats
from dicom_worker.analysis.records import BScan, Laterality, Volume
from dicom_worker.dicom.header import count_of, frame_count, numbers_of, text_of, value_of
from dicom_worker.dicom.pixels import read_frame
from dicom_worker.errors import TooLargeError, UngradableError, UnsupportedError
from dicom_worker.measurements import Direction

MAX_FRAMES = 4096
MAX_VOLUME_PIXELS = 2 * 10**9
NO_SPACING = (
    "the B-scan's spacing is missing, and it is never guessed; "
    "give it with --spacing-um, or in the device's profile"
)
_CIRCLE_PATTERNS = ("128284", "128285")
_RADIAL_PATTERNS = ("128282", "128283", "128287")
_SLANT_DEGREES = 10
_AGREEMENT = 0.1
_COARSEST_MM = 0.5
"""Converters write 1 where they know no spacing."""


@dataclass(frozen=True, kw_only=True)
class StoredFrame:
    dataset: Dataset
    source: int
    index: int

    def group(self, sequence: str) -> Dataset:
        """A functional group: this frame's own, else the shared one, else the top level."""
        per_frame = value_of(self.dataset, "PerFrameFunctionalGroupsSequence") or []
        shared = value_of(self.dataset, "SharedFunctionalGroupsSequence") or []
        for holder in (*per_frame[self.index : self.index + 1], *shared[:1]):
            if items := value_of(holder, sequence):
                group: Dataset = items[0]
                return group
        return self.dataset

    @property
    def location(self) -> Dataset:
        return self.group("OphthalmicFrameLocationSequence")

    @property
    def is_straight(self) -> bool:
        return text_of(self.location, "OphthalmicImageOrientation") in ("", "LINEAR")

    @property
    def on_localiser(self) -> Floats | None:
        """Its two ends as [x, y]; DICOM gives them as row, column."""
        ends = np.array(numbers_of(self.location, "ReferenceCoordinates"))
        if ends.size != 4 or not np.isfinite(ends).all() or (ends[:2] == ends[2:]).all():
            return None
        return ends.reshape(2, 2)[:, ::-1]

    def spacing_um(self, supplied: tuple[float, float] | None) -> tuple[float, float]:
        """Row spacing comes first, so this is axial, lateral."""
        for holder in (self.group("PixelMeasuresSequence"), self.dataset):
            stated = numbers_of(holder, "PixelSpacing")
            if len(stated) == 2 and all(0 < mm < _COARSEST_MM for mm in stated):
                return stated[0] * 1000, stated[1] * 1000
        if supplied is None:
            raise UngradableError(NO_SPACING)
        return supplied


def check_volume_size(datasets: list[Dataset]) -> None:
    frames = sum(map(frame_count, datasets))
    if frames > MAX_FRAMES:
        raise TooLargeError(f"the scan has {frames} frames; the limit is {MAX_FRAMES}")
    sizes = (count_of(d, "Rows") * count_of(d, "Columns") * frame_count(d) for d in datasets)
    if sum(sizes) > MAX_VOLUME_PIXELS:
        raise TooLargeError(f"the scan has over {MAX_VOLUME_PIXELS // 10**9} gigapixels, the limit")


def straight_frames(datasets: list[Dataset]) -> list[StoredFrame]:
    check_volume_size(datasets)
    frames = [
        StoredFrame(dataset=dataset, source=source, index=index)
        for source, dataset in enumerate(datasets)
        for index in range(frame_count(dataset))
    ]
    straight = [frame for frame in frames if frame.is_straight]
    if not straight or _pattern(datasets[0]) in _CIRCLE_PATTERNS:
        raise UnsupportedError("circle and en face scans do not cut through the disc")
    return straight


def oct_scan(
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
    if len(located) == len(frames) and (np.ptp(located, axis=0).any() or len(frames) <= 3):
        scale = _localiser_spacing_um(frames, np.array(located), widths, frame_spacing_um)
        return replace(
            volume,
            lines_um=np.array(located) * scale,
            um_per_outline_pixel=(float(scale[0]), float(scale[1])),
            located=True,
        )
    if _pattern(frames[0].dataset) in _RADIAL_PATTERNS:
        if len(frames) <= 3:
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
    if offsets is None or shares[:, across].max() > 0.01 or np.ptp(places) < 1 or len(frames) <= 3:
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
        if steps.min() > 0 and np.median(steps) < _COARSEST_MM * 1000:
            return offsets
    measures = frames[0].group("PixelMeasuresSequence")
    stated = [
        *numbers_of(measures, "SpacingBetweenSlices"),
        *numbers_of(measures, "SliceThickness"),
    ]
    step = next((mm * 1000 for mm in stated if 0 < mm < _COARSEST_MM), supplied_step)
    for numbers in (
        [count_of(f.dataset, "ConcatenationFrameOffsetNumber") + f.index for f in frames],
        [count_of(f.group("FrameContentSequence"), "InStackPositionNumber") for f in frames],
        [count_of(f.dataset, "InstanceNumber") for f in frames],
    ):
        if step and len(set(numbers)) == len(frames):
            return np.array([number * step for number in numbers])
    return None


def _refuse_lone_slice(frame: StoredFrame) -> None:
    dataset = frame.dataset
    if (
        count_of(dataset, "ImagesInAcquisition") > 3
        or count_of(dataset, "InConcatenationTotalNumber") > 1
        or count_of(frame.group("FrameContentSequence"), "InStackPositionNumber") > 1
    ):
        raise UngradableError(
            "only one slice of this volume has arrived; send the rest of its series"
        )


def _pattern(dataset: Dataset) -> str:
    codes = value_of(dataset, "ScanPatternTypeCodeSequence")
    return text_of(codes[0], "CodeValue") if codes else ""


def _direction(ends: Floats | None) -> Direction | None:
    if ends is None:
        return None
    across, down = np.abs(ends[1] - ends[0])
    degrees = np.degrees(np.arctan2(down, across))
    if degrees <= _SLANT_DEGREES:
        return Direction.HORIZONTAL
    return Direction.VERTICAL if degrees >= 90 - _SLANT_DEGREES else None
