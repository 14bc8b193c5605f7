"""Who is asking, whether they may, and the record that they did."""

import hashlib
import secrets
from dataclasses import dataclass
from typing import Annotated

from fastapi import Depends, HTTPException, Path, Request
from fastapi.security import HTTPBasic, HTTPBasicCredentials

from dicom_worker.jobs.context import Context
from dicom_worker.settings import Role
from dicom_worker.store import accounts
from dicom_worker.store.tables import AuditEntry, User

SESSION_COOKIE = "dicom_worker_session"


def _context(request: Request) -> Context:
    context: Context = request.app.state.context
    return context


Service = Annotated[Context, Depends(_context)]
RowId = Annotated[int, Path(ge=1, lt=2**31)]


@dataclass(frozen=True, kw_only=True)
class Visitor:
    context: Context
    name: str
    is_admin: bool
    csrf: str

    def audit(self, action: str, *study_ids: int) -> None:
        with self.context.database.write() as session:
            session.add_all(
                AuditEntry(user_name=self.name, action=action, study_id=each)
                for each in study_ids or [None]
            )


def csrf_token(request: Request) -> str:
    """Derived from the cookie, which another site can neither read nor guess."""
    return hashlib.sha256(f"csrf {request.cookies.get(SESSION_COOKIE)}".encode()).hexdigest()


async def check_csrf(request: Request) -> None:
    given = str((await request.form(max_files=1)).get("csrf"))
    if SESSION_COOKIE not in request.cookies or not secrets.compare_digest(
        given.encode(), csrf_token(request).encode()
    ):
        raise HTTPException(403, "That form is out of date. Load the page again.")


def check_password(request: Request, name: str, password: str) -> User | None:
    try:
        address = request.client.host if request.client else ""
        return accounts.check_password(_context(request).database, name, password, address)
    except accounts.TooManyAttemptsError as error:
        raise HTTPException(429, str(error)) from error


def _admit(request: Request, user: User | None) -> Visitor:
    if user is None:
        raise HTTPException(401, "A login is needed.", {"WWW-Authenticate": "Basic"})
    visitor = Visitor(
        context=_context(request),
        name=user.name,
        is_admin=user.role == Role.ADMIN,
        csrf=csrf_token(request),
    )
    request.state.visitor = visitor
    return visitor


def _viewer(request: Request, context: Service) -> Visitor:
    with context.database.read() as session:
        return _admit(request, accounts.user_of(session, request.cookies.get(SESSION_COOKIE, "")))


Viewer = Annotated[Visitor, Depends(_viewer)]


def _program(
    request: Request,
    context: Service,
    basic: Annotated[HTTPBasicCredentials | None, Depends(HTTPBasic(auto_error=False))],
) -> Visitor:
    if basic is None:
        return _viewer(request, context)
    return _admit(request, check_password(request, basic.username, basic.password))


async def _poster(request: Request, visitor: Viewer) -> Visitor:
    await check_csrf(request)
    return visitor


def require_admin(visitor: Visitor) -> None:
    if not visitor.is_admin:
        raise HTTPException(403, "Only an admin may do that.")


Program = Annotated[Visitor, Depends(_program)]
Poster = Annotated[Visitor, Depends(_poster)]
