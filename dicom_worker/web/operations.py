"""The queue, and the audit record."""

from typing import Annotated

from fastapi import APIRouter, Form, Query, Request, Response
from fastapi.responses import RedirectResponse
from sqlalchemy import select

from dicom_worker.store.commands import Commands
from dicom_worker.store.status import overview
from dicom_worker.store.tables import AuditEntry, Study
from dicom_worker.web.access import Poster, Viewer, require_admin
from dicom_worker.web.rendering import render

router = APIRouter()
_AUDIT_PAGE = 100


@router.get("/queue")
def queue_page(request: Request, visitor: Viewer, retried: bool = False) -> Response:
    with visitor.context.database.read() as session:
        state = overview(session, [each.address for each in visitor.context.settings.destination])
    visitor.audit("viewed the queue")
    return render(request, "queue.html", state=state, retried=retried)


@router.post("/queue/retry")
def retry(
    visitor: Poster, study_id: Annotated[int | None, Form(ge=1, lt=2**31)] = None
) -> Response:
    require_admin(visitor)
    commands = Commands(visitor.context.database, visitor.context.files, visitor.name)
    commands.retry([Study.id == study_id] if study_id else [])
    return RedirectResponse("/queue?retried=true", 303)


@router.get("/audit")
def audit_page(
    request: Request, visitor: Viewer, before: Annotated[int, Query(ge=1, lt=2**31)] = 2**31 - 1
) -> Response:
    require_admin(visitor)
    with visitor.context.database.read() as session:
        newest = select(AuditEntry).where(AuditEntry.id < before).order_by(AuditEntry.id.desc())
        entries = session.scalars(newest.limit(_AUDIT_PAGE)).all()
    return render(request, "audit.html", entries=entries, has_more=len(entries) == _AUDIT_PAGE)
