"""Runs the web application in a thread."""

import socket
import threading

import uvicorn
from fastapi import FastAPI

from dicom_worker.errors import DicomWorkerError
from dicom_worker.settings import Settings


class WebServer:
    def __init__(self, app: FastAPI, settings: Settings) -> None:
        host, port = settings.web_host, settings.web_port
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            listening = socket.create_server((host, port), family=family)
        except OSError as error:
            raise DicomWorkerError(
                f"cannot listen on {host}:{port}: {error.strerror}; choose another --web-port"
            ) from error
        self.port: int = listening.getsockname()[1]
        proxies = [str(each) for each in settings.trusted_proxy]
        self._server = uvicorn.Server(
            uvicorn.Config(app, log_config=None, access_log=False, forwarded_allow_ips=proxies)
        )
        self._thread = threading.Thread(target=self._server.run, args=([listening],), daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._server.should_exit = True
        self._thread.join(3)
