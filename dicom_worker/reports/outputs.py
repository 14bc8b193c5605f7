"""A report in each of its forms."""

import io
from collections.abc import Callable, Collection, Iterator
from functools import cache
from typing import NamedTuple

from pydicom import Dataset
from pydicom.encaps import encapsulate

from dicom_worker.analysis.records import Source
from dicom_worker.findings.study import StudyFindings
from dicom_worker.peers import Form, Parcel
from dicom_worker.reports.derived import Revision, to_bytes
from dicom_worker.reports.hl7_message import result_message
from dicom_worker.reports.page.pdf import as_pdf
from dicom_worker.reports.page.raster import as_picture
from dicom_worker.reports.page.sheet import WIDTH, Sheet
from dicom_worker.reports.plain_files import files_parcel
from dicom_worker.reports.segmentation import segmentations
from dicom_worker.reports.structured_report import structured_report

_PAGE_QUALITY = 92
_A_PAGE = {"ConversionType": "SYN", "BurnedInAnnotation": "YES"}


class Written(NamedTuple):
    form: Form | Parcel
    source: Source
    content: bytes


def written(
    findings: StudyFindings, revision: Revision, sheet: Sheet, forms: Collection[Form | Parcel]
) -> Iterator[Written]:
    """The SR comes first, and always: later revisions name it as their predecessor."""
    pdf = cache(lambda: as_pdf(sheet, revision.title))
    yield (report := _encoded(Form.SR, structured_report(findings, revision)))
    if Form.SUMMARY in forms:
        yield _encoded(Form.SUMMARY, _secondary_capture(sheet, revision))
    if Form.PDF in forms:
        yield _encoded(Form.PDF, _encapsulated_pdf(pdf(), revision))
    if Form.SEG in forms:
        yield from (_encoded(Form.SEG, each) for each in segmentations(findings, revision))
    uid = report.source.sop_instance_uid
    parcels: dict[Parcel, Callable[[], bytes]] = {
        Parcel.HL7: lambda: result_message(findings, revision, uid, None),
        Parcel.HL7_WITH_PDF: lambda: result_message(findings, revision, uid, pdf()),
        Parcel.FILES: lambda: files_parcel(findings, revision, uid, pdf()),
    }
    yield from (
        Written(form, report.source, make()) for form, make in parcels.items() if form in forms
    )


def _encoded(form: Form, dataset: Dataset) -> Written:
    source = Source(
        sop_class_uid=str(dataset.SOPClassUID),
        sop_instance_uid=str(dataset.SOPInstanceUID),
        series_uid=str(dataset.SeriesInstanceUID),
    )
    return Written(form, source, to_bytes(dataset))


def _secondary_capture(sheet: Sheet, revision: Revision) -> Dataset:
    jpeg = io.BytesIO()
    as_picture(sheet).save(jpeg, "JPEG", quality=_PAGE_QUALITY, subsampling="4:2:2")
    dataset = revision.new_object(
        Form.SUMMARY,
        "Optic disc summary",
        **_A_PAGE,
        ImageType="DERIVED\\SECONDARY",
        PatientOrientation="",
        ImageLaterality="B",
        Rows=sheet.height,
        Columns=WIDTH,
        SamplesPerPixel=3,
        PhotometricInterpretation="YBR_FULL_422",
        PlanarConfiguration=0,
        BitsAllocated=8,
        BitsStored=8,
        HighBit=7,
        PixelRepresentation=0,
        LossyImageCompression="01",
        LossyImageCompressionMethod="ISO_10918_1",
        LossyImageCompressionRatio=f"{3 * WIDTH * sheet.height / jpeg.tell():.1f}",
    )
    dataset.add_new("PixelData", "OB", encapsulate([jpeg.getvalue()]))
    return dataset


def _encapsulated_pdf(document: bytes, revision: Revision) -> Dataset:
    title = "Optic disc PDF"
    return revision.new_object(
        Form.PDF,
        title,
        **_A_PAGE,
        DocumentTitle=f"{title}, {revision.label}",
        ConceptNameCodeSequence=[],
        VerificationFlag="VERIFIED" if revision.signature else "UNVERIFIED",
        AcquisitionDateTime="",
        MIMETypeOfEncapsulatedDocument="application/pdf",
        EncapsulatedDocument=document + bytes(len(document) % 2),
        EncapsulatedDocumentLength=len(document),
    )
