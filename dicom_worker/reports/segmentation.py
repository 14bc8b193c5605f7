"""Disc and cup as a DICOM Segmentation of each photograph that speaks for an eye."""

import math
from collections.abc import Iterator, Sequence

import numpy as np
from pydicom import Dataset
from pydicom.tag import Tag

from dicom_worker import __version__
from dicom_worker.analysis.geometry import filled
from dicom_worker.analysis.records import Outline, Result, Source
from dicom_worker.findings.eye import EyeFinding
from dicom_worker.findings.study import StudyFindings
from dicom_worker.measurements import ScanType
from dicom_worker.peers import Form
from dicom_worker.reports import codes
from dicom_worker.reports.derived import Revision, new_uid, reference
from dicom_worker.reports.encoding import Encoded, item

_PARTS = {"disc": codes.OPTIC_NERVE_HEAD, "cup": codes.OPTIC_CUP}
_ALGORITHM = "FEDS-Net"


def segmentations(findings: StudyFindings, revision: Revision) -> Iterator[Dataset]:
    for eye in findings.eyes:
        if eye.result.scan_type is ScanType.PHOTOGRAPH:
            yield _segmentation(eye, revision)


def _segmentation(eye: EyeFinding, revision: Revision) -> Dataset:
    """PS3.3 A.51, with a frame for each segment."""
    result, source = eye.result, eye.scans[0].sources[0]
    parts = dict(enumerate((name for name in _PARTS if name in result.outlines), 1))
    _, _, columns, rows = next(view.box for view in eye.scans[0].views if view.name == "whole")
    dimensions = new_uid()
    dataset = revision.new_object(
        Form.SEG,
        "Optic disc outlines",
        ImageType="DERIVED\\PRIMARY",
        DeviceSerialNumber=__version__,
        ContentLabel="OPTIC_DISC",
        ContentDescription=eye.title,
        ContentCreatorName="",
        PatientOrientation="",
        SourceImageSequence=reference(source),
        ReferencedSeriesSequence=item(
            SeriesInstanceUID=source.series_uid, ReferencedInstanceSequence=reference(source)
        ),
        DimensionOrganizationSequence=item(DimensionOrganizationUID=dimensions),
        DimensionIndexSequence=item(
            DimensionOrganizationUID=dimensions,
            DimensionIndexPointer=Tag("ReferencedSegmentNumber"),
            FunctionalGroupPointer=Tag("SegmentIdentificationSequence"),
            DimensionDescriptionLabel="Referenced Segment Number",
        ),
        SegmentationType="BINARY",
        SegmentsOverlap="YES" if len(parts) > 1 else "NO",
        SegmentSequence=[_segment(number, name, result) for number, name in parts.items()],
        SharedFunctionalGroupsSequence=item(),
        PerFrameFunctionalGroupsSequence=[_frame(number, source) for number in parts],
        NumberOfFrames=len(parts),
        Rows=rows,
        Columns=columns,
        SamplesPerPixel=1,
        PhotometricInterpretation="MONOCHROME2",
        BitsAllocated=1,
        BitsStored=1,
        HighBit=0,
        PixelRepresentation=0,
        LossyImageCompression="00",
        PresentationLUTShape="IDENTITY",
    )
    outlines = [result.outlines[name] for name in parts.values()]
    dataset.add_new("PixelData", "OB", _packed(outlines, rows, columns))
    return dataset


def _segment(number: int, name: str, result: Result) -> Encoded:
    return item(
        SegmentNumber=number,
        SegmentLabel=f"Optic {name}",
        SegmentedPropertyCategoryCodeSequence=codes.ANATOMICAL_STRUCTURE,
        SegmentedPropertyTypeCodeSequence=_PARTS[name],
        SegmentAlgorithmType="SEMIAUTOMATIC" if result.is_redrawn else "AUTOMATIC",
        SegmentAlgorithmName=_ALGORITHM,
        SegmentationAlgorithmIdentificationSequence=item(
            AlgorithmFamilyCodeSequence=codes.ARTIFICIAL_INTELLIGENCE,
            AlgorithmName=_ALGORITHM,
            AlgorithmVersion=result.model_version or __version__,
        ),
    )


def _frame(number: int, source: Source) -> Encoded:
    return item(
        DerivationImageSequence=item(
            DerivationCodeSequence=codes.SEGMENTATION,
            SourceImageSequence=reference(
                source,
                SpatialLocationsPreserved="YES",
                PurposeOfReferenceCodeSequence=codes.PROCESSED_IMAGE,
            ),
        ),
        FrameContentSequence=item(DimensionIndexValues=number),
        SegmentIdentificationSequence=item(ReferencedSegmentNumber=number),
    )


def _packed(outlines: Sequence[Outline], rows: int, columns: int) -> bytes:
    """A frame for each outline, at a bit a pixel with no gap between frames (PS3.5 8.1.1)."""
    packed = np.zeros(2 * math.ceil(len(outlines) * rows * columns / 16), np.uint8)
    for frame, points in enumerate(map(np.array, outlines)):
        top, bottom = np.clip([points[:, 1].min() - 1, points[:, 1].max() + 2], 0, rows).astype(int)
        band = filled(points - (0, top), (bottom - top, columns))
        start, spare_bits = divmod((frame * rows + top) * columns, 8)
        bits = np.packbits(np.pad(band.ravel(), (spare_bits, 0)), bitorder="little")
        packed[start : start + len(bits)] |= bits
    return packed.tobytes()
