"""The two pynetdicom methods that the listener replaces, which is why its version is pinned.

pynetdicom's public way to receive to disk, `STORE_RECV_CHUNKED_DATASET`, is not enough:

- It writes to the system's temporary folder, so the file would have to be copied to be kept.
- It has no limit on an object's size, and no hook at which to check the disk or hash the bytes.
- A full disk raises inside its network thread, so the sender gets no status that says why.
- Each PDU is read into memory before it applies, at whatever length the peer claims.
"""

import logging
import socket
from pathlib import Path
from typing import Any

from pydicom.dataset import FileMetaDataset
from pynetdicom import Association
from pynetdicom.dimse_messages import C_STORE_RQ, DIMSEMessage
from pynetdicom.dsutils import create_file_meta

from dicom_worker.network.spool import Spool
from dicom_worker.settings import Settings

log = logging.getLogger(__name__)

MAX_PDU = 2**20
_MAX_COMMAND = 2**16


class BoundedReceiver:
    """Makes one association limit its PDUs, and put each object in a `Spool`."""

    def __init__(
        self, association: Association, source: socket.socket, folder: Path, settings: Settings
    ) -> None:
        self._association, self._socket = association, source
        self._folder, self._settings = folder, settings
        self.spools: set[Spool] = set()
        self._decode = association.dimse.receive_primitive
        association.dul.socket.recv = self._receive_bytes  # type: ignore[method-assign,union-attr]
        association.dimse.receive_primitive = self._receive_primitive  # type: ignore[method-assign]

    def _receive_bytes(self, count: int) -> bytearray:
        message = self._association.dimse.message
        if count > MAX_PDU or (message and message.encoded_command_set.tell() > _MAX_COMMAND):
            log.warning("closed a connection that sent a PDU or a command past the limit")
            raise OSError("too long")
        buffer = bytearray(count)
        filled = 0
        while filled < count and (got := self._socket.recv_into(memoryview(buffer)[filled:])):
            filled += got
        del buffer[filled:]
        return buffer

    def _receive_primitive(self, primitive: Any) -> None:
        dimse = self._association.dimse
        if dimse.message is None:
            message = dimse.message = DIMSEMessage()
            message.data_set = Spool(self._folder, lambda: self._file_meta(message), self._settings)
        self._decode(primitive)

    def _file_meta(self, message: DIMSEMessage) -> FileMetaDataset:
        assert isinstance(message.data_set, Spool)
        self.spools.add(message.data_set)
        contexts = {context.context_id: context for context in self._association.accepted_contexts}
        if not isinstance(message, C_STORE_RQ) or message.context_id not in contexts:
            raise OSError("not a C-STORE request in an accepted context")
        return create_file_meta(
            sop_class_uid=message.command_set.AffectedSOPClassUID,
            sop_instance_uid=message.command_set.AffectedSOPInstanceUID,
            transfer_syntax=contexts[message.context_id].transfer_syntax[0],
        )
