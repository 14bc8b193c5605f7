"""The Storage SCU."""

import io
import socket
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any
from weakref import WeakSet

from PIL import Image
from pydicom import Dataset, dcmread, uid
from pydicom.encaps import get_frame
from pydicom.filereader import read_file_meta_info
from pynetdicom import AE, Association, _config, build_context, evt
from pynetdicom.events import Event
from pynetdicom.presentation import PresentationContext
from pynetdicom.status import STATUS_SUCCESS, STATUS_WARNING, code_to_category

from dicom_worker.network.errors import RefusedError, UnansweredError, UnreachableError
from dicom_worker.network.receiving import MAX_PDU
from dicom_worker.network.tls import tls_context
from dicom_worker.peers import Destination
from dicom_worker.settings import Settings

_config.STORE_SEND_CHUNKED_DATASET = True  # a file is sent as it is, without being parsed
CONNECT_SECONDS = 5
ANSWER_SECONDS = 25
RETRIEVE_SECONDS = 600
"""Nearline storage may take minutes."""
ALREADY_STORED = 0x0111
_PLAIN = (uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian)
_open_sockets: WeakSet[socket.socket] = WeakSet()


@contextmanager
def associate(
    settings: Settings,
    peer: Destination,
    contexts: Sequence[PresentationContext],
    roles: Sequence[Any] = (),
    seconds: int = ANSWER_SECONDS,
) -> Iterator[Association]:
    ae = AE(settings.ae_title)
    ae.connection_timeout = CONNECT_SECONDS
    ae.acse_timeout, ae.dimse_timeout, ae.network_timeout = ANSWER_SECONDS, seconds, seconds
    try:
        association = ae.associate(
            peer.host,
            peer.port,
            list(contexts),
            peer.ae_title,
            max_pdu=MAX_PDU,
            ext_neg=list(roles),
            tls_args=(tls_context(settings, as_server=False), peer.host) if peer.tls else None,
            evt_handlers=[(evt.EVT_CONN_OPEN, _tune_socket, [seconds])],
        )
    except OSError as error:
        raise UnreachableError(f"{peer.address} cannot be reached: {error.strerror}") from error
    if association.is_rejected:
        raise UnreachableError(
            f"{peer.address} rejected the association; check that it knows {settings.ae_title}"
        )
    if association.rejected_contexts and not association.accepted_contexts:
        raise _not_accepted(peer, contexts)
    if not association.is_established:
        raise UnreachableError(
            f"{peer.address} does not answer" + (", or TLS failed" if peer.tls else "")
        )
    try:
        yield association
    finally:
        association.release()


Offer = tuple[str, str]
"""A SOP class, and the transfer syntax that an object of it is in."""


class Sender:
    """Keeps its association from one object to the next. It offers `expected` from the start."""

    def __init__(self, settings: Settings, peer: Destination, expected: Iterable[Offer]) -> None:
        self._settings, self._peer, self._offers = settings, peer, set(expected)
        self._association: Association | None = None
        self._open = ExitStack()

    @property
    def is_connected(self) -> bool:
        return self._association is not None and self._association.is_established

    def close(self) -> None:
        self._open.close()

    def send(self, sent: Dataset | Path, last_check: Callable[[], None] = lambda: None) -> None:
        """A warning counts as stored, as the standard says. So does "duplicate SOP instance"."""
        offer, address = _class_and_syntax(sent), self._peer.address
        association = self._connected(offer)
        accepted = {
            c.transfer_syntax[0]
            for c in association.accepted_contexts
            if c.abstract_syntax == offer[0]
        }
        if not accepted:
            raise _not_accepted(self._peer, [build_context(offer[0])])
        if isinstance(sent, Path) and offer[1] not in accepted:
            sent = uncompressed(sent)
        last_check()
        status = association.send_c_store(sent).get("Status")
        if status is None:
            raise UnansweredError(f"{address} took the object but did not answer")
        is_stored = code_to_category(status) in (STATUS_SUCCESS, STATUS_WARNING)
        if not is_stored and status != ALREADY_STORED:
            raise RefusedError(f"{address} refused the object with status 0x{status:04X}")

    def _connected(self, offer: Offer) -> Association:
        if not (self._association and self.is_connected and offer in self._offers):
            self.close()
            self._offers.add(offer)
            # A context for each syntax: of two in one, a peer may pick the one that needs recoding.
            contexts = [
                build_context(sop_class, each)
                for sop_class, syntax in self._offers
                for each in dict.fromkeys([syntax, *_PLAIN])
            ]
            self._association = self._open.enter_context(
                associate(self._settings, self._peer, contexts)
            )
        return self._association


def send(settings: Settings, peer: Destination, objects: Sequence[Dataset | Path]) -> None:
    with closing(Sender(settings, peer, map(_class_and_syntax, objects))) as sender:
        for each in objects:
            sender.send(each)


def uncompressed(path: Path) -> Dataset:
    """Of this node's own objects, only the summary page is compressed."""
    dataset = dcmread(path)
    if dataset.file_meta.TransferSyntaxUID == uid.JPEGBaseline8Bit:
        page = Image.open(io.BytesIO(get_frame(dataset.PixelData, 0, number_of_frames=1)))
        dataset.add_new("PixelData", "OB", page.tobytes())
        dataset.PhotometricInterpretation = "RGB"
        dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    return dataset


def _class_and_syntax(sent: Dataset | Path) -> Offer:
    if isinstance(sent, Dataset):
        return sent.SOPClassUID, sent.file_meta.TransferSyntaxUID
    meta = read_file_meta_info(sent)
    return meta.MediaStorageSOPClassUID, meta.TransferSyntaxUID


def check_accepts(settings: Settings, peer: Destination, sop_classes: Sequence[str]) -> None:
    with associate(settings, peer, [build_context(each) for each in sop_classes]) as association:
        if association.rejected_contexts:
            raise _not_accepted(peer, association.rejected_contexts)


def hang_up() -> None:
    """On every peer. pynetdicom's threads would keep a stopping process waiting for an answer."""
    for each in list(_open_sockets):
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)


def _not_accepted(peer: Destination, contexts: Sequence[PresentationContext]) -> RefusedError:
    names = sorted({uid.UID(str(each.abstract_syntax)).name for each in contexts})
    return RefusedError(f"{peer.address} does not accept {', '.join(names)}")


def _tune_socket(event: Event, seconds: int) -> None:
    transport = event.assoc.dul.socket
    if transport and transport.socket:
        watch(transport.socket, seconds)


def watch(link: socket.socket, seconds: int) -> None:
    _open_sockets.add(link)
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    link.settimeout(seconds)  # or a peer that stops reading blocks for ever
