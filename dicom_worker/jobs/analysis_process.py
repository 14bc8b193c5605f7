"""Analysis in a supervised child process, because a bad image can crash or hang a decoder."""

import gc
import logging
import multiprocessing
import os
import signal
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self

from dicom_worker.analysis.likeness import Likeness
from dicom_worker.analysis.records import Examined
from dicom_worker.dicom.request import Request
from dicom_worker.errors import DicomWorkerError, OutageError
from dicom_worker.logs import configure_logging
from dicom_worker.settings import Settings

log = logging.getLogger(__name__)

_SECONDS_BETWEEN_STARTS = 3
_CORES_A_PROCESS, _BYTES_A_PROCESS, _MOST_BY_DEFAULT = 2, 3 * 2**30, 8


class InterruptedAnalysisError(DicomWorkerError):
    """Analysis gave no answer, perhaps because of the image. Another attempt may."""


class FileFaultError(OutageError):
    """The disk will not give the file."""


class AnalysisProcess:
    """The child is spawned, never forked, and loads the networks once. It starts at once."""

    def __init__(
        self, settings: Settings, threads: int | None = None, calibration: Path | None = None
    ) -> None:
        self._settings, self._threads = settings, threads
        self._calibrations = [
            *filter(None, (calibration, *(p.calibration for p in settings.profile)))
        ]
        self._in_use = threading.RLock()
        self._weight_files: list[Path] = []
        self._fault: str | None = None
        self._is_ready = self._is_loading = self._closed = False
        self._next_start = 0.0
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait_until_ready(self) -> None:
        """Raises if the weights or the GPU are missing."""
        with self._in_use:
            if self._is_ready and self._process.is_alive():
                return
            if self._closed or time.monotonic() < self._next_start:
                raise OutageError(self._fault or "the worker is stopping")
            if not self._is_loading:
                self._start()
            try:
                self._weight_files = self._answer(timeout=None)
            except DicomWorkerError as error:
                self._fault = str(error)
                self._next_start = time.monotonic() + _SECONDS_BETWEEN_STARTS
                raise OutageError(self._fault) from error
            self._is_ready, self._is_loading, self._fault = True, False, None

    def check(self) -> str | None:
        """What is missing. An idle child that has died is replaced, so that a fault shows early."""
        if self._in_use.acquire(blocking=False):
            with suppress(OutageError):
                self.wait_until_ready()
            self._in_use.release()
        gone = (
            f"the weights in {path} are gone" for path in self._weight_files if not path.exists()
        )
        return self._fault or next(gone, None)

    def examine(self, request: Request) -> Examined:
        examined: Examined = self._ask(request)
        return examined

    def inspect(self, path: Path) -> Likeness | None:
        likeness: Likeness | None = self._ask(path)
        return likeness

    def close(self) -> None:
        self._closed = True
        self._process.kill()
        self._process.join()

    def _ask(self, question: Request | Path) -> Any:
        with self._in_use:
            self.wait_until_ready()
            return self._answer(self._settings.analysis_timeout_seconds, question)

    def _start(self) -> None:
        # glibc would hand each large array back to the kernel, and fault it in anew next time.
        os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * 2**20))
        os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(256 * 2**20))
        # Idle threads of torch and NumPy would spin, on cores that other work needs.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
        os.environ.setdefault("GOMP_SPINCOUNT", "2000")
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process: BaseProcess = context.Process(
            target=_serve,
            args=(far_end, self._settings, self._threads, self._calibrations),
            daemon=True,
        )
        self._process.start()
        far_end.close()
        self._is_ready, self._is_loading = False, True

    def _answer(self, timeout: float | None, question: Request | Path | None = None) -> Any:
        try:
            if question:
                self._pipe.send(question)
            late = f"analysis took longer than {timeout or 0:g} s (analysis_timeout_seconds)"
            answer = (
                self._pipe.recv() if self._pipe.poll(timeout) else InterruptedAnalysisError(late)
            )
        except (EOFError, OSError):
            self._process.join(5)
            answer = InterruptedAnalysisError(
                f"the analysis process crashed (exit code {self._process.exitcode})"
            )
        if not isinstance(answer, DicomWorkerError):
            return answer
        if not isinstance(answer, FileFaultError):  # after a CUDA fault, every later call fails
            self._process.kill()
            self._pipe.close()
            self._is_ready = self._is_loading = False
            if isinstance(answer, OutageError):
                self._fault = str(answer)
        raise answer


def share_of_cores(settings: Settings) -> tuple[int, int | None]:
    """How many processes to run, and the threads of each where there are several."""
    from celery.utils.sysinfo import cpu_budget

    cores = cpu_budget(use_cgroup_quota=True).count
    memory = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    fitting = min(cores // _CORES_A_PROCESS, memory // _BYTES_A_PROCESS, _MOST_BY_DEFAULT)
    count = settings.concurrency or max(fitting, 1)
    return count, max(cores // count, 1) if count > 1 else None


def _serve(
    pipe: Connection, settings: Settings, threads: int | None, calibrations: list[Path]
) -> None:
    # Ctrl-C and systemd signal the whole group; the parent decides when the work in hand is over.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.nice(5)  # a device that is sending comes first
    configure_logging()
    if threads:
        os.environ["OMP_NUM_THREADS"] = os.environ["OPENCV_FOR_THREADS_NUM"] = str(threads)
    from dicom_worker.analysis.analyzer import Analyzer
    from dicom_worker.analysis.weights import GPU_FAULTS
    from dicom_worker.dicom.likeness import inspect
    from dicom_worker.jobs.examination import examine

    def answer(question: Request | Path) -> object:
        try:
            return inspect(question) if isinstance(question, Path) else examine(analyzer, question)
        except OSError as error:
            return FileFaultError(f"the file cannot be read: {error.strerror or 'it is gone'}")
        except GPU_FAULTS as error:
            return OutageError(f"the GPU has failed ({type(error).__name__})")
        except Exception:
            log.exception("analysis raised an error")
            return InterruptedAnalysisError("internal error in analysis; the log has the details")

    with suppress(EOFError, ConnectionError):  # the parent has gone
        try:
            analyzer = Analyzer(settings.models_dir, settings.device, settings.thresholds)
            for path in calibrations:
                analyzer.calibration(path)
        except DicomWorkerError as error:
            pipe.send(error)
            return
        gc.freeze()
        pipe.send(analyzer.weight_files)
        while True:
            pipe.send(answer(pipe.recv()))
