"""A report in each of its forms."""

import io
from collections.abc import Collection, Iterator

import highdicom as hd
import numpy as np
from PIL import Image
from pydicom import Dataset, uid

from dicom_worker.findings.study import StudyFindings
from dicom_worker.reports.derived import Revision
from dicom_worker.reports.page.summary import summary_page
from dicom_worker.reports.segmentation import segmentations
from dicom_worker.reports.structured_report import structured_report
from dicom_worker.settings import Form

SOP_CLASSES = {
    Form.SR: uid.ComprehensiveSRStorage,
    Form.SUMMARY: uid.SecondaryCaptureImageStorage,
    Form.PDF: uid.EncapsulatedPDFStorage,
    Form.SEG: uid.SegmentationStorage,
}
_A4_WIDTH_INCHES = 8.27
_STRIP_ROWS = 64


def report_objects(
    findings: StudyFindings, revision: Revision, forms: Collection[Form]
) -> Iterator[tuple[Form, Dataset]]:
    """The SR comes first, and always: later revisions name it as their predecessor."""
    yield Form.SR, structured_report(findings, revision)
    if Form.SUMMARY in forms or Form.PDF in forms:
        yield from _pages(*summary_page(findings, revision), revision, forms)
    if Form.SEG in forms:
        yield from ((Form.SEG, each) for each in segmentations(findings, revision))


def _pages(
    sheet: Image.Image, rows: int, revision: Revision, forms: Collection[Form]
) -> list[tuple[Form, Dataset]]:
    """Both at once, so that the picture can be freed before either is encoded."""
    writers = {Form.PDF: _encapsulated_pdf, Form.SUMMARY: _secondary_capture}  # the lighter first
    pages = [
        (form, write(sheet, rows, revision)) for form, write in writers.items() if form in forms
    ]
    return pages[::-1]


def _page_object(
    form: Form, modality: str, revision: Revision, title: str, position: int
) -> Dataset:
    dataset = hd.SOPClass(
        study_instance_uid=revision.study_uid,
        sop_class_uid=SOP_CLASSES[form],
        modality=modality,
        transfer_syntax_uid=uid.ExplicitVRLittleEndian,
        **revision.new_series(title, position),
    )
    dataset.update(revision.patient_and_study())
    dataset.ConversionType = "SYN"
    dataset.BurnedInAnnotation = "YES"
    return dataset


def _secondary_capture(sheet: Image.Image, rows: int, revision: Revision) -> Dataset:
    dataset = _page_object(Form.SUMMARY, "OT", revision, "Optic disc summary", 1)
    dataset.ImageType = ["DERIVED", "SECONDARY"]
    dataset.PatientOrientation = ""
    dataset.ImageLaterality = "B"
    dataset.set_pixel_data(np.zeros((1, 1, 3), np.uint8), "RGB", 8, generate_instance_uid=False)
    dataset.Columns, dataset.Rows = sheet.width, rows
    # In strips, and as a stream: each whole copy of the page would cost over 10 MB.
    pixels = io.BytesIO()
    for top in range(0, rows, _STRIP_ROWS):
        pixels.write(sheet.crop((0, top, sheet.width, min(top + _STRIP_ROWS, rows))).tobytes())
    pixels.seek(0)
    dataset.PixelData = pixels
    return dataset


def _encapsulated_pdf(sheet: Image.Image, rows: int, revision: Revision) -> Dataset:
    dataset = _page_object(Form.PDF, "DOC", revision, "Optic disc PDF", 2)
    file, page = io.BytesIO(), sheet.crop((0, 0, sheet.width, rows))
    page.save(file, "PDF", resolution=page.width / _A4_WIDTH_INCHES, quality=92, subsampling=0)
    document = file.getvalue()
    dataset.DocumentTitle = dataset.SeriesDescription
    dataset.ConceptNameCodeSequence = []
    dataset.AcquisitionDateTime = ""
    dataset.MIMETypeOfEncapsulatedDocument = "application/pdf"
    dataset.EncapsulatedDocument = document + bytes(len(document) % 2)
    dataset.EncapsulatedDocumentLength = len(document)
    return dataset
