"""A study's findings as a Comprehensive SR on TID 1500, Measurement Report."""

import uuid
from collections.abc import Iterable, Iterator

import numpy as np
from pydicom import Dataset

from dicom_worker import __version__
from dicom_worker.analysis.records import Examined, Kind, Result, Source
from dicom_worker.dicom.header import MANUFACTURER, ORDER
from dicom_worker.findings.eye import EyeFinding
from dicom_worker.findings.study import StudyFindings
from dicom_worker.findings.wording import explain, figures
from dicom_worker.measurements import (
    LOCAL_SCHEME,
    RNFL_MEAN,
    YES_OR_NO,
    Direction,
    Drawn,
    catalogued,
)
from dicom_worker.peers import Form
from dicom_worker.reports import codes
from dicom_worker.reports import content_items as node
from dicom_worker.reports.content_items import Relation
from dicom_worker.reports.derived import Revision, Signature, new_uid, reference
from dicom_worker.reports.encoding import Encoded, item

_ALGORITHMS = {
    Kind.FUNDUS: "dicom-worker FEDS-Net",
    Kind.OCT: "dicom-worker structure tensor, VGG-16 and graph search",
    None: "dicom-worker",
}
_MOST_OUTLINE_POINTS = 90


def structured_report(findings: StudyFindings, revision: Revision) -> Dataset:
    versions = sorted(
        {eye.result.model_version or __version__ for eye in findings.eyes} or {__version__}
    )
    groups = [_eye(eye, findings) for eye in findings.eyes] or [_withdrawal(findings)]
    content = [
        node.code(Relation.MODIFIER, codes.LANGUAGE, codes.ENGLISH),
        *_observer(versions),
        node.code(Relation.MODIFIER, codes.PROCEDURE_REPORTED, codes.IMAGING_PROCEDURE),
        node.container(codes.IMAGING_MEASUREMENTS, groups),
        _conclusions(findings, revision),
    ]
    examined = (source for eye in findings.eyes for scan in eye.scans for source in scan.sources)
    signature, predecessor = revision.signature, revision.predecessor
    return revision.new_object(
        Form.SR,
        "Optic disc report",
        **node.container_attributes(codes.MEASUREMENT_REPORT, content, "1500"),
        CurrentRequestedProcedureEvidenceSequence=_by_series(
            revision, [*examined, *findings.withdrawn]
        ),
        PredecessorDocumentsSequence=predecessor and _by_series(revision, [predecessor]),
        CompletionFlag="COMPLETE",
        PreliminaryFlag="FINAL" if signature else "PRELIMINARY",
        VerificationFlag="VERIFIED" if signature else "UNVERIFIED",
        VerifyingObserverSequence=signature and _verifier(signature),
        ReferencedRequestSequence=_request(revision) if revision.order else None,
        ReferencedPerformedProcedureStepSequence=[],
        PerformedProcedureCodeSequence=[],
        ContributingEquipmentSequence=item(
            Manufacturer=MANUFACTURER,
            ManufacturerModelName=MANUFACTURER,
            SoftwareVersions=versions,
            PurposeOfReferenceCodeSequence=codes.PROCESSING_EQUIPMENT,
        ),
        CodingSchemeIdentificationSequence=item(
            CodingSchemeDesignator=LOCAL_SCHEME, CodingSchemeName="dicom-worker local codes"
        ),
    )


def _by_series(revision: Revision, sources: Iterable[Source]) -> Encoded:
    """PS3.3 Table C.17-3, the Hierarchical SOP Instance Reference Macro."""
    series: dict[str, list[Encoded]] = {}
    for source in {each.sop_instance_uid: each for each in sources}.values():
        series.setdefault(source.series_uid, []).append(reference(source))
    return item(
        StudyInstanceUID=revision.study_uid,
        ReferencedSeriesSequence=[
            item(SeriesInstanceUID=uid, ReferencedSOPSequence=references)
            for uid, references in series.items()
        ],
    )


def _verifier(signature: Signature) -> Encoded:
    return item(
        VerifyingObserverName=f"{signature.name}^",  # with no caret it is read as a list of parts
        VerifyingObserverIdentificationCodeSequence=[],
        VerifyingOrganization=signature.organisation[:64],
        VerificationDateTime=f"{signature.time.astimezone():%Y%m%d%H%M%S%z}",
    )


def _request(revision: Revision) -> Encoded:
    """PS3.3 C.17.2: all but the study's UID are of type 2."""
    return item(
        StudyInstanceUID=revision.study_uid,
        AccessionNumber=revision.attributes["AccessionNumber"],
        ReferencedStudySequence=[],
        RequestedProcedureCodeSequence=[],
        **{keyword: revision.order.get(keyword, "") for keyword in ORDER},
    )


def _observer(versions: list[str]) -> Iterator[Encoded]:
    """New weights are a new device, as IHE AI Results asks."""
    device = uuid.uuid5(uuid.NAMESPACE_OID, " ".join([MANUFACTURER, *versions]))
    yield node.code(Relation.CONTEXT, codes.OBSERVER_TYPE, codes.DEVICE)
    yield node.uid(Relation.CONTEXT, codes.DEVICE_UID, f"2.25.{device.int}")
    yield node.text(Relation.CONTEXT, codes.DEVICE_NAME, MANUFACTURER)


def _conclusions(findings: StudyFindings, revision: Revision) -> Encoded:
    remarks = [
        *findings.remarks,
        *(f"Not measured: {_describe(scan)}" for scan in findings.unsupported),
        f"This is {revision.label}."
        + (" It replaces the earlier ones." if revision.predecessor else ""),
        revision.standing,
    ]
    return node.container(codes.QUALITATIVE_EVALUATIONS, [_headline(findings), *_comments(remarks)])


def _headline(findings: StudyFindings) -> Encoded:
    return node.code(Relation.CONTAINS, codes.FINDING, codes.HEADLINES[findings.headline])


def _withdrawal(findings: StudyFindings) -> Encoded:
    return _group("Withdrawn images", _headline(findings), *_images(findings.withdrawn))


def _group(title: str, *content: Encoded) -> Encoded:
    tracking = (
        node.text(Relation.CONTEXT, codes.TRACKING_IDENTIFIER, title),
        node.uid(Relation.CONTEXT, codes.TRACKING_UID, new_uid()),
    )
    return node.container(codes.MEASUREMENT_GROUP, [*tracking, *content], "1501")


def _images(sources: Iterable[Source]) -> list[Encoded]:
    return [node.image(Relation.CONTAINS, codes.SOURCE_OF_MEASUREMENT, each) for each in sources]


def _eye(eye: EyeFinding, findings: StudyFindings) -> Encoded:
    """An eye without a number has no NUM item at all: readers trip on empty ones."""
    result = eye.result
    answers = [
        (measurement.code, codes.YES_NO[bool(value)])
        for measurement, value in catalogued(result.measurements)
        if measurement.unit is YES_OR_NO
    ]
    if eye.flag is not None:
        answers.insert(0, (codes.FINDING, codes.FLAGS[eye.flag]))
    if not result.is_measured:
        answers.append((codes.IMAGE_QUALITY, codes.UNUSABLE))
    side = []
    if result.laterality:
        side.append(node.code(Relation.MODIFIER, codes.LATERALITY, codes.SIDES[result.laterality]))
    return _group(
        eye.title,
        node.code(Relation.MODIFIER, codes.FINDING_SITE, codes.EYE, *side),
        node.text(Relation.MODIFIER, codes.ALGORITHM_NAME, _ALGORITHMS[result.kind]),
        node.text(Relation.MODIFIER, codes.ALGORITHM_VERSION, result.model_version or __version__),
        *_measurements(eye.scans[0]),
        *_differences(eye, findings),
        *(node.code(Relation.CONTAINS, *pair) for pair in answers),
        *_images(eye.scans[0].sources),
        *_comments(_remarks(eye)),
    )


def _remarks(eye: EyeFinding) -> Iterator[str]:
    result = eye.result
    yield from result.flag_reasons
    if not result.is_measured:
        yield f"Not measured: {_describe(eye.scans[0])}"
    yield from (f"{each.label}: {each.band}" for each in figures(result) if each.band)
    yield from eye.caveats
    yield from (f"Also received: {_describe(scan)}" for scan in eye.scans[1:])


def _measurements(scan: Examined) -> Iterator[Encoded]:
    result, source = scan.result, scan.sources[scan.key_source]
    image = node.image(Relation.SELECTED_FROM, codes.SOURCE, source, scan.key_frame or None)
    for measurement, value in catalogued(result.measurements):
        if measurement.unit is YES_OR_NO:
            continue
        about = [node.polyline(line, image) for line in _lines(measurement.drawn, result)]
        if result.kind is Kind.OCT and measurement.plane_um is not None:
            plane = codes.PLANES[measurement.plane_um]
            about.insert(0, node.code(Relation.MODIFIER, codes.METHOD, plane))
        name = measurement.code_by_direction.get(result.direction, measurement.code)
        yield node.number(name, value, measurement.unit, *about)


def _differences(eye: EyeFinding, findings: StudyFindings) -> Iterator[Encoded]:
    between = {
        a.measurement: a.right_minus_left for a in findings.asymmetries if a.right is eye.result
    }
    for measurement, change_code, asymmetry_code in (
        (eye.result.ratio, codes.CDR_CHANGE, codes.CDR_ASYMMETRY),
        (RNFL_MEAN, codes.RNFL_CHANGE, codes.RNFL_ASYMMETRY),
    ):
        for code, value in (
            (change_code, eye.change_in(measurement)),
            (asymmetry_code, between.get(measurement) if measurement else None),
        ):
            if measurement and value is not None:
                yield node.number(code, value, measurement.unit)


def _lines(drawn: Drawn | None, result: Result) -> Iterator[np.typing.NDArray[np.float64]]:
    if result.kind is Kind.OCT:
        margins = ("disc_margins", "cup_margins") if drawn is Drawn.OUTLINES else ()
        yield from (np.array(result.outlines[key]) for key in margins if key in result.outlines)
        return
    for points in (
        np.array(result.outlines[key])
        for key in ("disc", "cup")
        if drawn and key in result.outlines
    ):
        low, high = points.min(axis=0), points.max(axis=0)
        x, y = (low + high) / 2
        is_on_its_side = result.direction is Direction.VERTICAL
        if drawn is (Drawn.WIDTHS if is_on_its_side else Drawn.HEIGHTS):
            yield np.array([[x, low[1]], [x, high[1]]])
        elif drawn is not Drawn.OUTLINES:
            yield np.array([[low[0], y], [high[0], y]])
        else:
            yield points[
                np.linspace(0, len(points) - 1, min(len(points), _MOST_OUTLINE_POINTS)).astype(int)
            ]


def _describe(scan: Examined) -> str:
    result, more = scan.result, len(scan.sources) - 1
    name = scan.sources[0].sop_instance_uid + (f" and {more} more of its series" if more else "")
    return f"image {name} ({result.status}): {'; '.join(explain(result))}"


def _comments(texts: Iterable[str]) -> list[Encoded]:
    return [node.text(Relation.CONTAINS, codes.COMMENT, text) for text in texts]
