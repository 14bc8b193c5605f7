"""The frames of OCT objects, and which of them were scanned together."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from pydicom import Dataset

from dicom_worker.analysis.arrays import Floats
from dicom_worker.dicom.header import (
    COARSEST_MM,
    count_of,
    frame_count,
    numbers_of,
    text_of,
    value_of,
)
from dicom_worker.errors import TooLargeError, UngradableError

MAX_FRAMES = 4096
MAX_VOLUME_PIXELS = 2 * 10**9
NO_SPACING = (
    "the B-scan's spacing is missing, and it is never guessed; "
    "give its axial and lateral spacing, or put them in the device's profile"
)
_CIRCLE_PATTERNS = ("128284", "128285")


@dataclass(frozen=True, kw_only=True)
class StoredFrame:
    dataset: Dataset
    source: int
    index: int

    @cached_property
    def _holders(self) -> tuple[Dataset, ...]:
        per_frame = value_of(self.dataset, "PerFrameFunctionalGroupsSequence") or []
        shared = value_of(self.dataset, "SharedFunctionalGroupsSequence") or []
        return *per_frame[self.index : self.index + 1], *shared[:1]

    def group(self, sequence: str) -> Dataset:
        """A functional group: this frame's own, else the shared one, else the top level."""
        for holder in self._holders:
            if items := value_of(holder, sequence):
                group: Dataset = items[0]
                return group
        return self.dataset

    @cached_property
    def location(self) -> Dataset:
        return self.group("OphthalmicFrameLocationSequence")

    @property
    def pattern(self) -> str:
        codes = value_of(self.dataset, "ScanPatternTypeCodeSequence")
        return text_of(codes[0], "CodeValue") if codes else ""

    def shape(self, *, else_circle: bool) -> str:
        """LINEAR, NONLINEAR or TRANSVERSE."""
        unstated = "NONLINEAR" if else_circle else "LINEAR"
        stated = text_of(self.location, "OphthalmicImageOrientation") or unstated
        return "NONLINEAR" if stated == "LINEAR" and self.pattern in _CIRCLE_PATTERNS else stated

    @property
    def place(self) -> Hashable:
        """Two frames of one volume never share it. None if nothing says where this one lies."""
        position = self.group("PlanePositionSequence")
        return (
            tuple(numbers_of(self.location, "ReferenceCoordinates")[:8])
            or tuple(numbers_of(position, "ImagePositionPatient"))
            or count_of(self.group("FrameContentSequence"), "InStackPositionNumber")
            or None
        )

    @cached_property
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
            if len(stated) == 2 and all(0 < mm < COARSEST_MM for mm in stated):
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


def acquisitions(datasets: list[Dataset]) -> list[list[StoredFrame]]:
    """A volume may come as several objects (PS3.3 C.8.17.16.3), and so may its repeats."""
    check_volume_size(datasets)
    found: list[list[StoredFrame]] = []
    numbers = [count_of(dataset, "InstanceNumber") for dataset in datasets]
    for source in np.argsort(numbers, kind="stable").tolist():
        dataset = datasets[source]
        part = [
            StoredFrame(dataset=dataset, source=source, index=index)
            for index in range(frame_count(dataset))
        ]
        is_slice = len(part) == 1 or text_of(dataset, "ConcatenationUID")
        whole = next((each for each in found if is_slice or _continues(each, part)), None)
        if whole is None:
            found.append(part)
        else:
            whole += part
    return found


def _continues(frames: list[StoredFrame], part: list[StoredFrame]) -> bool:
    def setting(frame: StoredFrame) -> tuple[object, ...]:
        localiser = text_of(frame.location, "ReferencedSOPInstanceUID")
        return localiser, text_of(frame.dataset, "FrameOfReferenceUID"), type(frame.place)

    if setting(frames[0]) != setting(part[0]):
        return False
    if part[0].place is None:  # then only their numbers can order them
        numbers = (count_of(each.dataset, "InstanceNumber") for each in (frames[-1], part[0]))
        return next(numbers) + 1 == next(numbers)
    return {frame.place for frame in frames}.isdisjoint(frame.place for frame in part)
