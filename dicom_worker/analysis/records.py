"""What goes into analysis and what comes out. Cheap to import: no torch, no NumPy."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from itertools import pairwise
from statistics import median
from typing import TYPE_CHECKING, Self

from dicom_worker.analysis.likeness import Likeness
from dicom_worker.analysis.thresholds import Thresholds
from dicom_worker.errors import DicomWorkerError, UngradableError, UnsupportedError
from dicom_worker.measurements import (
    CDR_AT,
    CDR_OF,
    PAPER_PLANE_UM,
    Direction,
    Measurement,
    ScanType,
)

if TYPE_CHECKING:
    from dicom_worker.analysis.arrays import Floats, Pixels, Points
    from dicom_worker.analysis.fundus.calibration import Calibration

Outline = Sequence[Sequence[float]]
"""Ordered [x, y] points in the source image's pixels."""
NETWORKS = "networks"
MOST_LOOSE_LINES = 3
"""So few frames may be repeats of a line, or a cross, and need no places."""
CIRCLE = "circle"
"""The name of a volume's second view, and the start of the names of the outlines on it."""
_AT_RPE_LEVEL = "_at_rpe_level"
_JUMP = 8
"""A line that skips the disc takes a step this many times its usual one."""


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


class SideSource(StrEnum):
    STATED = "stated"
    """By the file, or by whoever asked for the analysis."""
    JUDGED = "judged"
    CLINICIAN = "clinician"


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
class Sweep:
    """How a circle runs, as the examiner sees it. 0 degrees is 12 o'clock."""

    start_degrees: float
    is_clockwise: bool


@dataclass(frozen=True, kw_only=True)
class CircleScan(BScan):
    sweep: Sweep | None = None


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
    circle: Callable[[], CircleScan] | None = None
    """One that was scanned with them. It counts as the frame after the last."""

    def shown_frame(self, number: int | None) -> BScan:
        if self.circle and number == self.frame_count:
            return self.circle()
        return self.frame(self.frame_count // 2 if number is None else number)


ScanPixels = Photograph | BScan | Volume


@dataclass(frozen=True, kw_only=True)
class Circumstances:
    """What a result was measured and judged by, so that a corrected outline is treated alike."""

    spacing_um: tuple[float, float] | None = None
    um_per_pixel: float | None = None
    orientation: Orientation = Orientation()
    is_circle: bool = False
    sweep: Sweep | None = None
    age_years: int | None = None
    thresholds: Thresholds | None = None


@dataclass(frozen=True, kw_only=True)
class Result:
    """What was measured on one scan, or why nothing was."""

    kind: Kind | None
    status: Status = Status.MEASURED
    scan_type: ScanType | None = None
    """As it was measured: a volume of crossed lines counts as a B-scan. None if it was not."""
    author: str = NETWORKS
    is_redrawn: bool = False
    """Its outlines are a clinician's."""
    reason: str | None = None
    laterality: Laterality | None = None
    laterality_source: SideSource | None = None
    measurements: Mapping[str, float] = field(default_factory=dict)
    flag: Flag | None = None
    flag_reasons: Sequence[str] = ()
    lead: str | None = None
    """The name of the measurement that gave it its flag."""
    plane_um: int = PAPER_PLANE_UM
    """In OCT, how far above the RPE's ends the cup is taken for the flag."""
    remarks: Sequence[str] = ()
    outlines: Mapping[str, Outline] = field(default_factory=dict)
    rim_profile: Sequence[float] = ()
    """Each 5 degrees clockwise from 12 o'clock: rim-to-disc ratio, or for OCT BMO-MRW in um."""
    rnfl_profile: Sequence[float] = ()
    """On the same meridians, in um."""
    frame: int | None = None
    """Which frame of a volume, from 0, the B-scan outlines belong to."""
    direction: Direction | None = None
    """Of the image's rows on the eye: a B-scan's, or a photograph's that is stored on its side."""
    model_version: str | None = None
    calibration: str | None = None
    """Its name, where a camera's calibration redrew the cup. The model version ends with it too."""
    circumstances: Circumstances = Circumstances()
    circle_view: View | None = field(default=None, compare=False, repr=False)
    """Only analysis can make it, so it travels here until it joins the other views."""

    @property
    def is_measured(self) -> bool:
        return self.status is Status.MEASURED

    @property
    def cdr(self) -> float | None:
        return self.value(CDR_OF[self.scan_type]) if self.scan_type in CDR_OF else None

    @property
    def ratio(self) -> Measurement | None:
        """The CDR that its flag goes by."""
        return CDR_AT[self.plane_um].get(self.scan_type) if self.scan_type else None

    @property
    def flagging_cdr(self) -> float | None:
        return self.value(self.ratio)

    @property
    def drawn(self) -> Mapping[str, Outline]:
        """The outlines as a picture shows them: with the plane and the cup that flag."""
        drawn = {k: line for k, line in self.outlines.items() if not k.endswith(_AT_RPE_LEVEL)}
        if self.plane_um or "plane" not in drawn:
            return drawn
        for name in ("cup", "cup_margins"):
            drawn.pop(name, None)
            if line := self.outlines.get(name + _AT_RPE_LEVEL):
                drawn[name] = line
        return drawn | {"plane": drawn["disc_margins"]}

    def value(self, measurement: Measurement | None) -> float | None:
        return self.measurements.get(measurement.name) if measurement else None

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
    """A JPEG of part of the source: a photograph's `whole` or `disc`, a `b_scan` or a `circle`."""

    name: str
    jpeg: bytes
    box: tuple[int, ...]
    """Left, top, right and bottom in the source's pixels."""

    def lines(self, outlines: Mapping[str, Outline]) -> dict[str, Outline]:
        """Those that lie on it, each by the name of what it traces."""
        return {
            name.removeprefix(f"{CIRCLE}_"): outline
            for name, outline in outlines.items()
            if name.startswith(CIRCLE) == (self.name == CIRCLE)
            and (name in ("disc", "cup")) != (self.name in ("b_scan", CIRCLE))
        }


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
    chosen_by: str | None = None
    """The clinician who wants it to speak for its eye."""
    comment: str | None = None
    """What a clinician said with their correction."""
    device: str = ""
    pattern: str = ""
    """Results are compared over time only where device and pattern are the same."""

    @property
    def size(self) -> Sequence[int]:
        """The source's columns and rows."""
        return self.views[0].box[2:] if self.views else ()


def pieces_of(name: str, outline: Outline) -> list[Outline]:
    """The stretches that are drawn as lines: the RPE and the RNFL jump the disc."""
    steps = [b[0] - a[0] for a, b in pairwise(outline)] if name in ("rpe", "rnfl") else []
    usual = median(steps or [0])
    jumps = [n for n, step in enumerate(steps, 1) if step > _JUMP * usual]
    return [outline[start:stop] for start, stop in pairwise([0, *jumps, len(outline)])]


def as_outline(points: Points) -> Outline:
    return tuple(map(tuple, points.astype(float).round(1).tolist()))
