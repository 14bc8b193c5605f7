"""Files as scans: decides what an object is, and refuses what this node does not measure."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from pydicom import Dataset
from pydicom.uid import UID

from dicom_worker.analysis.image_files import read_image
from dicom_worker.analysis.records import (
    BScan,
    Kind,
    Laterality,
    Orientation,
    Photograph,
    ScanPixels,
)
from dicom_worker.dicom import header
from dicom_worker.dicom.header import count_of, text_of, value_of
from dicom_worker.dicom.pixels import read_dataset, read_frame
from dicom_worker.dicom.request import Request, is_dicom
from dicom_worker.dicom.tomography import NO_SPACING, StoredFrame, oct_scan, straight_frames
from dicom_worker.errors import UngradableError, UnreadableError, UnsupportedError

_OTHER_LIGHT = {"REDFREE", "RED", "GREEN", "BLUE", "FA", "ICG", "INFRARED", "AUTOFLUORESCENCE"}
# SNOMED CT codes, and the SRT codes that older devices still send.
_NOT_FUNDUS_CAMERAS = {"397247004", "A-2B201", "409903006", "R-1021B"}


@dataclass(frozen=True, kw_only=True)
class Reading:
    scan: ScanPixels
    datasets: Sequence[Dataset] = ()
    frames: Sequence[tuple[int, int | None]] = ((0, None),)
    """For each frame of the scan: its file, and its number from 1 where that file has several."""


def read_scan(request: Request) -> Reading:
    if not is_dicom(request.paths[0]):
        return Reading(scan=_from_image_file(request.paths[0], request))
    datasets = [read_dataset(path) for path in request.paths]
    first = datasets[0]
    sop_class = UID(text_of(first, "SOPClassUID"))
    if sop_class not in header.MEASURED_CLASSES:
        raise UnsupportedError(f"{sop_class.name} objects are not measured")
    if text_of(first, "Manufacturer") == header.MANUFACTURER:
        raise UnsupportedError("this is one of this node's own reports")
    stated_sides = [text_of(first, "ImageLaterality"), text_of(first, "Laterality")]
    supplied = Kind.OCT if header.is_grey(first) and request.spacing_um else None
    kind = header.kind_of(first) or request.kind or supplied
    if kind is not Kind.OCT:
        photograph = _photograph(first, _side(stated_sides, request), kind, request)
        return Reading(scan=photograph, datasets=[first])
    frames = straight_frames(datasets)
    stated_sides += [text_of(f.group("FrameAnatomySequence"), "FrameLaterality") for f in frames]
    if len(frames) > 1 and {"R", "L"} <= set(stated_sides[2:]):
        raise UngradableError("the frames of this series are of both eyes; send a series for each")
    scan = oct_scan(
        frames, _side(stated_sides, request), request.spacing_um, request.frame_spacing_um
    )
    return Reading(scan=scan, datasets=datasets, frames=[_place(frame) for frame in frames])


def _place(frame: StoredFrame) -> tuple[int, int | None]:
    return frame.source, frame.index + 1 if count_of(frame.dataset, "NumberOfFrames") > 1 else None


def _side(stated: list[str], request: Request) -> Laterality | None:
    return header.laterality_of(*stated) if any(stated) else request.laterality


def _from_image_file(path: Path, request: Request) -> ScanPixels:
    if path.stat().st_size == 0:
        raise UnreadableError("the file is empty")
    pixels = read_image(path)
    kind = request.kind or (Kind.OCT if request.spacing_um else None)
    if kind is not Kind.OCT:
        return Photograph(pixels=pixels, laterality=request.laterality, declared=kind is not None)
    if request.spacing_um is None:
        raise UngradableError(NO_SPACING)
    axial, lateral = request.spacing_um
    return BScan(pixels=pixels, axial_um=axial, lateral_um=lateral, laterality=request.laterality)


def other_light(dataset: Dataset) -> list[str]:
    image_type = value_of(dataset, "ImageType") or []
    terms = {
        term.strip().upper()
        for term in ([image_type] if isinstance(image_type, str) else image_type)
    }
    return sorted(_OTHER_LIGHT & terms)


def _photograph(
    dataset: Dataset, side: Laterality | None, kind: Kind | None, request: Request
) -> Photograph:
    if light := other_light(dataset):
        raise UnsupportedError(f"{light[0]} images are not measured, only colour photographs")
    if value_of(dataset, "ContrastBolusAgentSequence"):
        raise UnsupportedError("angiography is not measured, only colour photographs")
    if count_of(dataset, "SamplesPerPixelUsed") == 2:
        raise UnsupportedError("two-laser false colour is not measured, only colour photographs")
    devices = value_of(dataset, "AcquisitionDeviceTypeCodeSequence") or []
    if any(text_of(device, "CodeValue") in _NOT_FUNDUS_CAMERAS for device in devices):
        raise UnsupportedError("slit lamp and external photographs are not measured")
    if count_of(dataset, "NumberOfFrames") > 1:
        raise UnsupportedError("photographs of several frames are not measured; send one an object")
    return Photograph(
        pixels=read_frame(dataset),
        laterality=side,
        declared=kind is not None,
        um_per_pixel=request.um_per_pixel,
        orientation=orientation_of(dataset),
    )


def orientation_of(dataset: Dataset) -> Orientation:
    """The examiner sees rows run to the patient's left and columns to the foot, which is L\\F."""
    rows, _, columns = (
        side[:1] for side in text_of(dataset, "PatientOrientation").upper().partition("\\")
    )
    across, down = (columns, rows) if rows in ("H", "F") else (rows, columns)
    if across not in ("L", "R") or down not in ("H", "F"):
        return Orientation()
    return Orientation(
        is_on_its_side=down == rows, is_mirrored=across == "R", is_upside_down=down == "H"
    )
