"""`/health`, which needs no login and so holds no patient data."""

import shutil
from collections.abc import Callable, Mapping

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from sqlalchemy.exc import SQLAlchemyError

from dicom_worker import __version__
from dicom_worker.settings import Settings
from dicom_worker.store.database import Database
from dicom_worker.store.queries import backlog


def create_app(
    settings: Settings, database: Database, parts: Mapping[str, Callable[[], bool]]
) -> FastAPI:
    app = FastAPI(openapi_url=None)

    @app.get("/health")
    def health() -> JSONResponse:
        checks = {name: is_well() for name, is_well in parts.items()}
        checks["disk"] = (
            shutil.disk_usage(settings.data_dir).free >= settings.min_free_disk_mb * 2**20
        )
        try:
            with database.read() as session:
                waiting = backlog(session)
        except SQLAlchemyError:
            waiting = None
        checks["database"] = waiting is not None
        is_well = all(checks.values())
        body = {
            "status": "ok" if is_well else "failing",
            "version": __version__,
            "checks": checks,
            "waiting": waiting,
        }
        return JSONResponse(body, 200 if is_well else 503)

    return app
