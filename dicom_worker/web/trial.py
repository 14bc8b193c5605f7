"""Measures a file dropped on the page. Nothing is kept, and nothing is sent anywhere."""

import shutil
import tempfile
import threading
from pathlib import Path
from typing import Annotated, BinaryIO

from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.exceptions import RequestValidationError
from pydantic import Field, ValidationError
from starlette.datastructures import UploadFile

from dicom_worker.analysis.records import Examined, Laterality
from dicom_worker.dicom import request as analysis
from dicom_worker.errors import DicomWorkerError
from dicom_worker.findings.study import EyeFinding
from dicom_worker.jobs.batch import Batch
from dicom_worker.web.access import Poster, Viewer, Visitor
from dicom_worker.web.api import Parameters
from dicom_worker.web.rendering import render

MAX_UPLOAD_BYTES = 512 * 2**20
router = APIRouter()
_one_at_a_time = threading.Lock()


class Hints(Parameters):
    laterality: Laterality | None = None
    axial_um: Annotated[float, Field(gt=0)] | None = None
    lateral_um: Annotated[float, Field(gt=0)] | None = None


@router.get("/try")
def trial_page(request: Request, _: Viewer) -> Response:
    return render(request, "try.html", eye=None)


@router.post("/try")
async def try_file(request: Request, visitor: Poster) -> Response:
    # Not declared as parameters, or FastAPI would take the upload in before checking the login.
    async with request.form() as form:
        upload = form.get("file")
        try:
            hints = Hints.model_validate({name: form.get(name, "") for name in Hints.model_fields})
        except ValidationError as error:
            raise RequestValidationError(error.errors()) from error
        if not isinstance(upload, UploadFile) or (hints.axial_um is None) != (
            hints.lateral_um is None
        ):
            raise HTTPException(422, "Choose a file, and give both spacings or neither.")
        examined = await run_in_threadpool(_examine, visitor, upload.file, hints)
    return render(request, "try.html", eye=EyeFinding(scans=[examined]))


def _examine(visitor: Visitor, upload: BinaryIO, hints: Hints) -> Examined:
    spacing = (hints.axial_um, hints.lateral_um) if hints.axial_um and hints.lateral_um else None
    known = analysis.Request(paths=(), laterality=hints.laterality, spacing_um=spacing)
    visitor.audit("tried a file")
    with _one_at_a_time, tempfile.NamedTemporaryFile(dir=visitor.context.files.spool) as file:
        shutil.copyfileobj(upload, file)
        file.flush()
        try:
            ((_, examined),) = Batch(visitor.context.settings).examine([Path(file.name)], known)
        except DicomWorkerError as error:
            raise HTTPException(503, str(error)) from error
    return examined
