"""What every object that this node writes has in common."""

import io
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from pydicom import Dataset, uid

from dicom_worker import __version__
from dicom_worker.analysis.records import Source
from dicom_worker.dicom.header import MANUFACTURER
from dicom_worker.findings.study import DISCLAIMER, LIMITS
from dicom_worker.peers import Form
from dicom_worker.reports.encoding import Encoded, dataset_of, item

SOP_CLASSES = {
    Form.SR: uid.ComprehensiveSRStorage,
    Form.SUMMARY: uid.SecondaryCaptureImageStorage,
    Form.PDF: uid.EncapsulatedPDFStorage,
    Form.SEG: uid.SegmentationStorage,
}
WRITTEN_AS = dict.fromkeys(SOP_CLASSES.values(), uid.ExplicitVRLittleEndian) | {
    uid.SecondaryCaptureImageStorage: uid.JPEGBaseline8Bit
}
_MODALITIES = {Form.SR: "SR", Form.SUMMARY: "OT", Form.PDF: "DOC", Form.SEG: "SEG"}
_TYPE_2 = ("PatientName", "PatientID", "PatientBirthDate", "PatientSex", "StudyDate", "StudyTime",
           "ReferringPhysicianName", "StudyID", "AccessionNumber")  # fmt: skip
_FIRST_SERIES_NUMBER = 9000


def new_uid() -> str:
    """Under 2.25, which needs no registered root."""
    return uid.generate_uid(prefix=None)


@dataclass(frozen=True, kw_only=True)
class Signature:
    name: str
    organisation: str
    time: datetime


@dataclass(frozen=True, kw_only=True)
class Revision:
    study_uid: str
    attributes: Mapping[str, str]
    number: int = 1
    time: datetime = field(default_factory=lambda: datetime.now().astimezone())
    predecessor: Source | None = None
    order: Mapping[str, str] = field(default_factory=dict)
    """The request that the images answer, by keyword."""
    signature: Signature | None = None
    follows_a_signed_one: bool = False
    is_preview: bool = False

    @property
    def standing(self) -> str:
        if self.signature is None:
            return DISCLAIMER
        name, time = self.signature.name, self.signature.time.astimezone()
        return f"Verified and signed by {name} on {time:%Y-%m-%d %H:%M}. {LIMITS}"

    @property
    def label(self) -> str:
        name = "preview" if self.is_preview else f"revision {self.number}"
        return f"{name}, {self.time:%Y-%m-%d %H:%M}"

    @property
    def title(self) -> str:
        return f"Optic disc report, {self.label}"

    def new_object(self, form: Form, title: str, **attributes: Any) -> Dataset:
        """In a series of its own, with every type 2 attribute, and no empty type 3 one."""
        copied = {key: value for key, value in self.attributes.items() if value}
        dataset = dataset_of(
            **dict.fromkeys(_TYPE_2, "") | copied,
            StudyInstanceUID=self.study_uid,
            SeriesInstanceUID=new_uid(),
            SeriesNumber=_FIRST_SERIES_NUMBER + 10 * self.number + list(Form).index(form),
            SeriesDescription=f"{title}, {self.label}",
            Modality=_MODALITIES[form],
            SOPClassUID=SOP_CLASSES[form],
            SOPInstanceUID=new_uid(),
            InstanceNumber=1,
            InstanceCreationDate=f"{self.time:%Y%m%d}",
            InstanceCreationTime=f"{self.time:%H%M%S}",
            ContentDate=f"{self.time:%Y%m%d}",
            ContentTime=f"{self.time:%H%M%S}",
            Manufacturer=MANUFACTURER,
            ManufacturerModelName=MANUFACTURER,
            SoftwareVersions=__version__,
            **attributes,
        )
        dataset.ensure_file_meta()
        dataset.file_meta.TransferSyntaxUID = WRITTEN_AS[SOP_CLASSES[form]]
        return dataset


def reference(source: Source, **more: Any) -> Encoded:
    return item(
        ReferencedSOPClassUID=source.sop_class_uid,
        ReferencedSOPInstanceUID=source.sop_instance_uid,
        **more,
    )


def to_bytes(dataset: Dataset) -> bytes:
    file = io.BytesIO()
    dataset.save_as(file, enforce_file_format=True)
    return file.getvalue()
