"""Puts the web application together."""

from collections.abc import Awaitable, Callable, Mapping
from importlib import resources

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, RedirectResponse
from sqlalchemy.exc import NoResultFound, SQLAlchemyError
from starlette.exceptions import HTTPException

from dicom_worker import __version__
from dicom_worker.jobs.context import Context
from dicom_worker.web import api, login, monitoring, operations, studies, trial
from dicom_worker.web.limits import LimitBody
from dicom_worker.web.rendering import render

# No page has a script, so none may run, whatever text gets into one.
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; "
    "form-action 'self'; frame-ancestors 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def create_app(context: Context, parts: Mapping[str, Callable[[], bool]]) -> FastAPI:
    # FastAPI's own documentation pages load scripts from the internet.
    app = FastAPI(title="dicom-worker", version=__version__, docs_url=None, redoc_url=None)
    app.state.context, app.state.parts = context, parts
    app.include_router(api.router)
    for module in (monitoring, login, studies, operations, trial):
        app.include_router(module.router, include_in_schema=False)
    app.add_middleware(LimitBody, uploads={"/try": trial.MAX_UPLOAD_BYTES})
    for kind in (HTTPException, RequestValidationError, SQLAlchemyError):
        app.add_exception_handler(kind, _explain)

    @app.get("/style.css", include_in_schema=False)
    def style() -> Response:
        sheet = resources.files("dicom_worker.web") / "templates" / "style.css"
        return Response(sheet.read_bytes(), media_type="text/css")

    @app.middleware("http")
    async def add_headers(
        request: Request, respond: Callable[[Request], Awaitable[Response]]
    ) -> Response:
        response = await respond(request)
        response.headers.update(_HEADERS)
        return response

    return app


def _explain(request: Request, error: Exception) -> Response:
    headers = None
    if isinstance(error, HTTPException):
        status, message, headers = error.status_code, error.detail, error.headers
    elif isinstance(error, RequestValidationError):
        status, message = (
            422,
            "; ".join(f"{each['loc'][-1]}: {each['msg']}" for each in error.errors()),
        )
    elif isinstance(error, NoResultFound):
        status, message = 404, "There is no such study; it may have been erased."
    else:
        status, message = 503, "The database does not answer. Try again shortly."
    if request.url.path.startswith("/api/"):
        return JSONResponse({"detail": message}, status, headers)
    if status == 401:
        return RedirectResponse("/login", 303)
    return render(request, "error.html", status, message=message)
