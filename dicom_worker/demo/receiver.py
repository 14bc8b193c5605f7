"""A small Storage SCP on loopback that keeps what it receives in memory."""

import socket
import threading
from typing import Self

from pydicom import Dataset, uid
from pynetdicom import AE, evt
from pynetdicom.events import Event
from pynetdicom.sop_class import Verification  # type: ignore[attr-defined]

from dicom_worker.peers import Destination
from dicom_worker.reports.derived import SOP_CLASSES

_SYNTAXES = [uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian, uid.JPEGBaseline8Bit]


class Receiver:
    def __init__(self, port: int = 0) -> None:
        self.received: list[Dataset] = []
        self._changed = threading.Condition()
        self._ae = AE("RECEIVER")
        self._ae.maximum_pdu_size = 2**20
        for sop_class in (Verification, *SOP_CLASSES.values()):
            self._ae.add_supported_context(sop_class, _SYNTAXES)
        server = self._ae.start_server(
            ("127.0.0.1", port), block=False, evt_handlers=[(evt.EVT_C_STORE, self._handle)]
        )
        assert server
        assert server.socket
        server.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.destination = Destination(
            ae_title="RECEIVER", host="127.0.0.1", port=server.server_address[1]
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._ae.shutdown()

    def of_study(self, modality: str, study_uid: str) -> list[Dataset]:
        return [
            d for d in self.received if (d.Modality, d.StudyInstanceUID) == (modality, study_uid)
        ]

    def wait_for(self, modality: str, study_uid: str, seconds: float) -> Dataset | None:
        with self._changed:
            found = self._changed.wait_for(lambda: self.of_study(modality, study_uid), seconds)
        return found[-1] if found else None

    def store(self, dataset: Dataset) -> int:
        with self._changed:
            self.received.append(dataset)
            self._changed.notify_all()
        return 0x0000

    def _handle(self, event: Event) -> int:
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        return self.store(dataset)
