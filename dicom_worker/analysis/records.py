"""What goes into analysis and what comes out. Cheap to import: no torch, no NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise
from typing import TYPE_CHECKING, Self

from dicom_worker.analysis.likeness import Likeness
from dicom_worker.errors import DicomWorkerError, UngradableError, UnsupportedError
from dicom_worker.measurements import CDR_OF, Direction, Measurement, ScanType

if TYPE_CHECKING:
    from dicom_worker.analysis.arrays import Floats, Pixels, Points
    from dicom_worker.analysis.fundus.calibration import Calibration

Outline = Sequence[Sequence[float]]
"""Ordered [x, y] points in the source image's pixels."""
NETWORKS = "networks"
_LONGEST_STEP = 6


class Kind(StrEnum):
    FUNDUS = "fundus"
    OCT = "oct"


class Laterality(StrEnum):
    RIGHT = "R"
    LEFT = "L"


class Status(StrEnum):
    MEASURED = "measured"
    UNGRADABLE = "ungradable"
    UNSUPPORTED = "unsupported"
    FAILED = "failed"


class Flag(StrEnum):
    GLAUCOMA_SUSPECT = "glaucoma_suspect"
    NOT_FLAGGED = "not_flagged"


@dataclass(frozen=True, kw_only=True)
class Orientation:
    """How a photograph is stored: it is first turned off its side, and then flipped."""

    is_on_its_side: bool = False
    is_mirrored: bool = False
    is_upside_down: bool = False


@dataclass(frozen=True, kw_only=True)
class Photograph:
    pixels: Pixels
    """8-bit, with square pixels."""
    laterality: Laterality | None = None
    declared: bool = True
    """False where nothing says that this is a fundus photograph, as in a secondary capture."""
    um_per_pixel: float | None = None
    """From a calibration of the camera. A photograph's own PixelSpacing is only nominal."""
    orientation: Orientation = Orientation()
    calibration: Calibration | None = None


@dataclass(frozen=True, kw_only=True)
class BScan:
    pixels: Pixels
    """8-bit, with depth down the rows."""
    axial_um: float
    lateral_um: float
    laterality: Laterality | None = None
    direction: Direction | None = None

    @property
    def depth_um(self) -> float:
        return float(self.pixels.shape[0] * self.axial_um)

    @property
    def width_um(self) -> float:
        return float(self.pixels.shape[1] * self.lateral_um)


@dataclass(frozen=True, kw_only=True)
class Volume:
    """The straight B-scans of a cube, a radial set or a few lines, all of one eye."""

    frame: Callable[[int], BScan]
    """Frames are read on demand, since only those near the disc are needed."""
    frame_count: int
    lines_um: Floats | None
    """Each frame's first and last [x, y] on the retina; None if nothing places the frames."""
    um_per_outline_pixel: tuple[float, float] = (1.0, 1.0)
    located: bool = False
    """The lines were drawn on a localiser, so y points to the inferior retina."""
    laterality: Laterality | None = None


ScanPixels = Photograph | BScan | Volume


@dataclass(frozen=True, kw_only=True)
class Result:
    """What was measured on one scan, or why nothing was."""

    kind: Kind | None
    status: Status = Status.MEASURED
    scan_type: ScanType | None = None
    """As it was measured: a volume of crossed lines counts as a B-scan. None if it was not."""
    author: str = NETWORKS
    reason: str | None = None
    laterality: Laterality | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)
    flag: Flag | None = None
    flag_reasons: Sequence[str] = ()
    outlines: Mapping[str, Outline] = field(default_factory=dict)
    rim_profile: Sequence[float] = ()
    """Each 5 degrees clockwise from 12 o'clock: rim-to-disc ratio, or for OCT BMO-MRW in um."""
    frame: int | None = None
    """Which frame of a volume, from 0, the B-scan outlines belong to."""
    direction: Direction | None = None
    """Of the image's rows on the eye: a B-scan's, or a photograph's that is stored on its side."""
    model_version: str | None = None
    calibration: str | None = None
    """Its name, where a camera's calibration redrew the cup. The model version ends with it too."""

    @property
    def is_measured(self) -> bool:
        return self.status is Status.MEASURED

    @property
    def cdr(self) -> float | None:
        return self.value(CDR_OF[self.scan_type]) if self.scan_type in CDR_OF else None

    def value(self, measurement: Measurement) -> float | None:
        return self.measurements.get(measurement.name)

    @classmethod
    def refusal(
        cls,
        error: DicomWorkerError,
        kind: Kind | None = None,
        laterality: Laterality | None = None,
        model_version: str | None = None,
    ) -> Self:
        statuses = {UngradableError: Status.UNGRADABLE, UnsupportedError: Status.UNSUPPORTED}
        status = next((s for kind, s in statuses.items() if isinstance(error, kind)), Status.FAILED)
        return cls(
            kind=kind,
            status=status,
            reason=str(error),
            laterality=laterality,
            model_version=model_version,
        )


@dataclass(frozen=True, kw_only=True)
class Source:
    sop_class_uid: str
    sop_instance_uid: str
    series_uid: str


@dataclass(frozen=True, kw_only=True)
class View:
    """A JPEG of part of the source: `whole` and `disc` of a photograph, or a `b_scan`."""

    name: str
    jpeg: bytes
    box: tuple[int, ...]
    """Left, top, right and bottom in the source's pixels."""

    def shows(self, outline: str) -> bool:
        return (outline in ("disc", "cup")) != (self.name == "b_scan")


@dataclass(frozen=True, kw_only=True)
class Examined:
    """A result with what a report needs beside it: its pictures, and the objects that held it."""

    result: Result
    views: Sequence[View] = ()
    sources: Sequence[Source] = ()
    likenesses: Sequence[Likeness | None] = ()
    """Of each source, where its pixels were read."""
    key_source: int = 0
    """Which of the sources `result.frame` and the outlines belong to."""
    key_frame: int | None = None
    """That frame's number within its source, from 1, if the source has several."""
    result_id: int | None = None
    device: str = ""
    pattern: str = ""
    """Results are compared over time only where device and pattern are the same."""


def pieces_of(name: str, outline: Outline) -> list[Outline]:
    """The stretches that are drawn as lines: the RPE jumps the disc."""
    steps = enumerate(pairwise(outline), 1) if name == "rpe" else ()
    jumps = [n for n, (before, after) in steps if after[0] - before[0] > _LONGEST_STEP]
    return [outline[start:stop] for start, stop in pairwise([0, *jumps, len(outline)])]


def as_outline(points: Points) -> Outline:
    return tuple((x, y) for x, y in points.astype(float).round(1).tolist())
