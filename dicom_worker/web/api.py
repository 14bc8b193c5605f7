"""The results for programs and spreadsheets."""

from collections.abc import Iterator
from datetime import date, datetime
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Query
from fastapi.responses import StreamingResponse
from pydantic import BaseModel, ConfigDict, Field, model_validator

from dicom_worker.analysis.records import Flag, Kind, Laterality, Status
from dicom_worker.measurements import ScanType
from dicom_worker.store.queries import ResultFilter, find_results, results_as_csv
from dicom_worker.web.access import Program

router = APIRouter(prefix="/api")
Text = Annotated[str, Field(max_length=200, pattern=r"^[^\x00]*$")]


class Parameters(BaseModel):
    """A mistyped filter is an error, not a list of everything. An empty one is no filter."""

    model_config = ConfigDict(extra="forbid")

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        return {name: value for name, value in given.items() if value != ""}


class Filters(Parameters):
    patient: Text | None = None
    accession: Text | None = None
    study_uid: Text | None = None
    study_id: Annotated[int, Field(ge=1, lt=2**31)] | None = None
    since: date | None = None
    until: date | None = None
    eye: Laterality | None = None
    kind: Kind | None = None
    flag: Flag | None = None
    status: Status | Literal["pending", "withdrawn"] | None = None
    min_cdr: float | None = None
    max_cdr: float | None = None


class Page(Filters):
    limit: Annotated[int, Field(ge=1, le=1000)] = 100
    before: Annotated[
        int | None, Field(ge=1, lt=2**31, description="The last `scan_id` of the page before.")
    ] = None


class ScanResult(BaseModel):
    """docs/database.md explains the fields."""

    patient_id: str
    patient_name: str
    accession_number: str
    study_date: date | None
    laterality: Laterality | None
    kind: Kind | None
    status: str
    reason: str | None
    cdr: float | None
    flag: Flag | None
    flag_reasons: list[str]
    measurements: dict[str, bool | int | float]
    model_version: str | None
    speaks_for_eye: bool | None
    headline: str | None
    report: str
    conflict: str | None
    device: str
    received_at: datetime
    study_uid: str
    sop_instance_uid: str
    study_id: int
    scan_id: int
    scan_type: ScanType | None
    author: str | None


@router.get("/results", response_model=list[ScanResult])
def results(visitor: Program, page: Annotated[Page, Query()]) -> list[dict[str, Any]]:
    """What became of each scan, newest first."""
    with visitor.context.database.read() as session:
        rows = list(
            find_results(session, ResultFilter(**page.model_dump(exclude={"limit"})), page.limit)
        )
    visitor.audit("read results through the API", *sorted({row["study_id"] for row in rows}))
    return rows


@router.get("/results.csv", response_class=StreamingResponse)
def results_csv(visitor: Program, filters: Annotated[Filters, Query()]) -> StreamingResponse:
    """Every matching row, streamed."""
    # Ids stay out of the audit record, which outlives an erasure.
    given = filters.model_dump(exclude_none=True, mode="json")
    named = [
        name if name in ("patient", "accession", "study_uid") else f"{name}={value}"
        for name, value in given.items()
    ]
    visitor.audit(f"exported CSV, filtered by {', '.join(named) or 'nothing'}")

    def chunks() -> Iterator[str]:
        with visitor.context.database.read() as session:
            yield from results_as_csv(find_results(session, ResultFilter(**filters.model_dump())))

    headers = {"Content-Disposition": 'attachment; filename="results.csv"'}
    return StreamingResponse(chunks(), media_type="text/csv", headers=headers)
