"""Finds eye series in a PACS (C-FIND) and pulls them (C-GET or C-MOVE)."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from pydicom import Dataset
from pynetdicom import build_context, build_role, evt
from pynetdicom.events import Event
from pynetdicom.status import STATUS_PENDING, STATUS_SUCCESS, code_to_category

from dicom_worker.network.listener import TRANSFER_SYNTAXES
from dicom_worker.network.sender import RefusedError, UnreachableError, associate
from dicom_worker.settings import Destination, Settings

# Study Root Query/Retrieve Information Model
_FIND, _MOVE, _GET = (f"1.2.840.10008.5.1.4.1.2.2.{n}" for n in (1, 2, 3))
_UNKNOWN_MOVE_DESTINATION = 0xA801
_RETRIEVE_SECONDS = 600


@dataclass(frozen=True, kw_only=True)
class Series:
    study_uid: str
    series_uid: str


def find_series(
    settings: Settings, pacs: Destination, keys: Mapping[str, str], modalities: Collection[str]
) -> list[Series]:
    """`keys` are study-level matching keys. Series of other modalities are left where they are."""
    found = []
    with associate(settings, pacs, [build_context(_FIND)]) as association:

        def ask(level: str, **matching: str) -> list[Dataset]:
            return list(
                _answers(pacs, association.send_c_find(_identifier(level, **matching), _FIND))
            )

        for study in ask("STUDY", **{"StudyInstanceUID": "", "ModalitiesInStudy": "", **keys}):
            held = study.get("ModalitiesInStudy") or modalities
            if set(modalities).isdisjoint([held] if isinstance(held, str) else held):
                continue
            study_uid = str(study.StudyInstanceUID)
            for series in ask(
                "SERIES", StudyInstanceUID=study_uid, SeriesInstanceUID="", Modality=""
            ):
                if series.get("Modality") in modalities:
                    found.append(
                        Series(study_uid=study_uid, series_uid=str(series.SeriesInstanceUID))
                    )
    return found


def move(settings: Settings, pacs: Destination, series: Sequence[Series]) -> None:
    """The PACS sends them to this node's listener, which it must know by its AE title."""
    with associate(settings, pacs, [build_context(_MOVE)]) as association:
        association.dimse_timeout = association.network_timeout = _RETRIEVE_SECONDS
        for each in series:
            list(_answers(pacs, association.send_c_move(_of(each), settings.ae_title, _MOVE)))


def get(
    settings: Settings,
    pacs: Destination,
    series: Sequence[Series],
    sop_classes: Sequence[str],
    store: Callable[[Event], int],
) -> None:
    # A context for each syntax, so that the PACS can send each object as it holds it.
    contexts = [build_context(each, syntax) for each in sop_classes for syntax in TRANSFER_SYNTAXES]
    roles = [build_role(each, scp_role=True) for each in sop_classes]
    with associate(settings, pacs, [build_context(_GET), *contexts], roles) as association:
        if not any(each.abstract_syntax == _GET for each in association.accepted_contexts):
            raise RefusedError(f"{pacs.address} does not offer C-GET; use --method move")
        association.bind(evt.EVT_C_STORE, store)
        for each in series:
            list(_answers(pacs, association.send_c_get(_of(each), _GET)))


def _of(series: Series) -> Dataset:
    return _identifier(
        "SERIES", StudyInstanceUID=series.study_uid, SeriesInstanceUID=series.series_uid
    )


def _identifier(level: str, **keys: str) -> Dataset:
    identifier = Dataset()
    identifier.QueryRetrieveLevel = level
    if not "".join(keys.values()).isascii():
        identifier.SpecificCharacterSet = "ISO_IR 192"
    for keyword, value in keys.items():
        setattr(identifier, keyword, value)
    return identifier


def _answers(
    pacs: Destination, responses: Iterable[tuple[Dataset, Dataset | None]]
) -> Iterator[Dataset]:
    for response, identifier in responses:
        status = response.get("Status")
        if status is None:
            raise UnreachableError(f"{pacs.address} stopped answering")
        if status == _UNKNOWN_MOVE_DESTINATION:
            raise UnreachableError(
                f"{pacs.address} does not know where this node's AE title listens"
            )
        if code_to_category(status) not in (STATUS_PENDING, STATUS_SUCCESS):
            raise RefusedError(f"{pacs.address} answered with status 0x{status:04X}")
        if identifier and code_to_category(status) == STATUS_PENDING:
            yield identifier
