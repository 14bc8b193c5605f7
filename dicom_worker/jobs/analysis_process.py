"""Analysis in a supervised child process, because a bad image can crash or hang a decoder."""

import gc
import logging
import multiprocessing
import os
import signal
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from typing import Self

from dicom_worker.analysis.study import Examined
from dicom_worker.dicom.request import Request
from dicom_worker.errors import DicomWorkerError
from dicom_worker.logs import configure_logging
from dicom_worker.settings import Settings

log = logging.getLogger(__name__)


class InterruptedAnalysisError(DicomWorkerError):
    """Analysis gave no answer. Another attempt may."""


class AnalysisProcess:
    """The child is spawned, never forked, and loads the networks once. It starts at once."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._is_ready = self._closed = False
        self._start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def wait_until_ready(self) -> None:
        """Raises if the weights or the GPU are missing."""
        if not self._process.is_alive() and self._is_ready:
            self._restart()
        if not self._is_ready:
            self._answer(timeout=None)
            self._is_ready = True

    def examine(self, request: Request) -> Examined:
        self.wait_until_ready()
        answer = self._answer(self._settings.analysis_timeout_seconds, request)
        assert answer
        return answer

    def close(self) -> None:
        self._closed = True
        self._process.kill()
        self._process.join()

    def _start(self) -> None:
        # glibc would hand each large array back to the kernel, and fault it in anew next time.
        os.environ.setdefault("MALLOC_MMAP_THRESHOLD_", str(32 * 2**20))
        os.environ.setdefault("MALLOC_TRIM_THRESHOLD_", str(256 * 2**20))
        # Idle torch threads would spin, on cores that the listener and the reports need.
        os.environ.setdefault("GOMP_SPINCOUNT", "10000")
        context = multiprocessing.get_context("spawn")
        self._pipe, far_end = context.Pipe()
        self._process: BaseProcess = context.Process(
            target=_serve, args=(far_end, self._settings), daemon=True
        )
        self._process.start()
        far_end.close()
        self._is_ready = False

    def _restart(self) -> None:
        if not self._closed:
            self._process.kill()
            self._pipe.close()
            self._start()

    def _answer(self, timeout: float | None, request: Request | None = None) -> Examined | None:
        try:
            if request:
                self._pipe.send(request)
            if self._pipe.poll(timeout):
                answer: Examined | DicomWorkerError | None = self._pipe.recv()
                if isinstance(answer, InterruptedAnalysisError):
                    self._restart()  # after a CUDA fault, every later call in that process fails
                if isinstance(answer, DicomWorkerError):
                    raise answer
                return answer
            cause = f"analysis took longer than {timeout:g} s (analysis_timeout_seconds)"
        except (EOFError, OSError):
            self._process.join(5)
            cause = f"the analysis process crashed (exit code {self._process.exitcode})"
        self._restart()
        raise InterruptedAnalysisError(cause)


def _serve(pipe: Connection, settings: Settings) -> None:
    # Ctrl-C and systemd signal the whole group; the parent decides when the work in hand is over.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.nice(5)  # a device that is sending comes first
    configure_logging()
    from dicom_worker.analysis.analyzer import Analyzer
    from dicom_worker.jobs.examination import examine

    try:
        try:
            analyzer = Analyzer(settings.models_dir, settings.device, settings.thresholds)
        except DicomWorkerError as error:
            pipe.send(error)
            return
        gc.freeze()
        pipe.send(None)
        while True:
            request = pipe.recv()
            answer: Examined | DicomWorkerError
            try:
                answer = examine(analyzer, request)
            except OSError as error:
                answer = InterruptedAnalysisError(f"the file cannot be read: {error.strerror}")
            except Exception as error:
                log.exception("analysis raised an error")
                answer = InterruptedAnalysisError(
                    f"internal error in analysis ({type(error).__name__})"
                )
            pipe.send(answer)
    except (EOFError, ConnectionError):
        pass  # the parent has gone
