"""Disc and cup as a DICOM Segmentation of each photograph that speaks for an eye."""

from collections.abc import Iterator

import highdicom as hd
import numpy as np
from pydicom import Dataset, uid
from pydicom.sr.codedict import codes as standard

from dicom_worker import __version__
from dicom_worker.analysis.geometry import filled
from dicom_worker.findings.study import StudyFindings
from dicom_worker.measurements import ScanType
from dicom_worker.reports import codes
from dicom_worker.reports.derived import Revision


def segmentations(findings: StudyFindings, revision: Revision) -> Iterator[Dataset]:
    for eye in findings.eyes:
        scan, result = eye.scans[0], eye.result
        if result.scan_type is not ScanType.PHOTOGRAPH:
            continue
        source = revision.stand_in(scan.sources[0])
        # highdicom takes an ophthalmic photograph for an image with functional groups.
        source.Modality, source.SOPClassUID = "OP", uid.SecondaryCaptureImageStorage
        _, _, source.Columns, source.Rows = next(
            view.box for view in scan.views if view.name == "whole"
        )
        algorithm = hd.AlgorithmIdentificationSequence(
            "FEDS-Net", standard.cid7162.ArtificialIntelligence, result.model_version or __version__
        )
        parts = {"disc": codes.OPTIC_NERVE_HEAD, "cup": codes.OPTIC_CUP}
        masks = [
            filled(np.array(result.outlines[name]), (source.Rows, source.Columns)) for name in parts
        ]
        segmentation = hd.seg.Segmentation(
            source_images=[source],
            pixel_array=np.moveaxis(np.stack(masks), 0, -1)[None],  # each plane stays contiguous
            segmentation_type="BINARY",
            segment_descriptions=[
                hd.seg.SegmentDescription(
                    number,
                    f"Optic {name}",
                    standard.SCT.AnatomicalStructure,
                    code,
                    "AUTOMATIC",
                    algorithm,
                )
                for number, (name, code) in enumerate(parts.items(), 1)
            ],
            device_serial_number=__version__,
            content_label="OPTIC_DISC",
            content_description=eye.title,
            **revision.new_series("Optic disc outlines", 3),
        )
        segmentation.PatientOrientation = ""
        for element in segmentation.iterall():
            if element.keyword == "ReferencedSOPClassUID":
                element.value = scan.sources[0].sop_class_uid
        yield segmentation
