"""The nodes of a Structured Report's tree, one function for each value type of PS3.3 C.17.3."""

from collections.abc import Iterable
from enum import StrEnum
from typing import Any

from pydicom.valuerep import format_number_as_ds

from dicom_worker.analysis.arrays import Points
from dicom_worker.analysis.records import Source
from dicom_worker.measurements import Concept, Unit
from dicom_worker.reports import codes
from dicom_worker.reports.derived import reference
from dicom_worker.reports.encoding import Encoded, item


class Relation(StrEnum):
    CONTAINS = "CONTAINS"
    MODIFIER = "HAS CONCEPT MOD"
    CONTEXT = "HAS OBS CONTEXT"
    INFERRED_FROM = "INFERRED FROM"
    SELECTED_FROM = "SELECTED FROM"


def container_attributes(
    name: Concept, children: Iterable[Encoded], template: str | None = None
) -> dict[str, Any]:
    """The root has these among the report's own."""
    return {
        "ValueType": "CONTAINER",
        "ConceptNameCodeSequence": name,
        "ContinuityOfContent": "CONTINUOUS",
        "ContentTemplateSequence": template
        and item(MappingResource="DCMR", TemplateIdentifier=template),
        "ContentSequence": [*children],
    }


def container(name: Concept, children: Iterable[Encoded], template: str | None = None) -> Encoded:
    return item(
        RelationshipType=Relation.CONTAINS.value, **container_attributes(name, children, template)
    )


def code(relation: Relation, name: Concept, value: Concept, *children: Encoded) -> Encoded:
    return _node(relation, "CODE", name, children, ConceptCodeSequence=value)


def text(relation: Relation, name: Concept, words: str) -> Encoded:
    return _node(relation, "TEXT", name, (), TextValue=words.encode(errors="replace").decode())


def uid(relation: Relation, name: Concept, value: str) -> Encoded:
    return _node(relation, "UIDREF", name, (), UID=value)


def number(name: Concept, value: float, unit: Unit, *children: Encoded) -> Encoded:
    measured = item(
        MeasurementUnitsCodeSequence=codes.unit(unit),
        FloatingPointValue=float(value),
        NumericValue=format_number_as_ds(float(value)),
    )
    return _node(Relation.CONTAINS, "NUM", name, children, MeasuredValueSequence=measured)


def image(relation: Relation, name: Concept, source: Source, frame: int | None = None) -> Encoded:
    shown = reference(source, ReferencedFrameNumber=frame)
    return _node(relation, "IMAGE", name, (), ReferencedSOPSequence=shown)


def polyline(points: Points, on: Encoded) -> Encoded:
    """SCOORD counts from the corner of the first pixel, and `points` from its centre."""
    return _node(
        Relation.INFERRED_FROM,
        "SCOORD",
        codes.SOURCE,
        [on],
        GraphicType="POLYLINE",
        GraphicData=(points + 0.5).ravel().tolist(),
    )


def _node(
    relation: Relation, kind: str, name: Concept, children: Iterable[Encoded], **value: Any
) -> Encoded:
    return item(
        RelationshipType=relation.value,
        ValueType=kind,
        ConceptNameCodeSequence=name,
        ContentSequence=[*children] or None,
        **value,
    )
