"""A DICOMweb server as a destination (STOW-RS), and as an archive (QIDO-RS and WADO-RS)."""

import base64
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

import requests
from dicomweb_client import DICOMwebClient
from pydicom import Dataset
from pydicom.tag import Tag

from dicom_worker.network.archive import Series, find_series
from dicom_worker.network.errors import RefusedError, UnansweredError, UnreachableError
from dicom_worker.network.sender import (
    ALREADY_STORED,
    ANSWER_SECONDS,
    CONNECT_SECONDS,
    RETRIEVE_SECONDS,
    uncompressed,
)
from dicom_worker.network.splitting import Answer
from dicom_worker.peers import Destination

_PAGE = 200
_STORED = 200
_NOT_ADMITTED = (401, 403)
_NOT_NOW = (404, 408, 429, 502, 503, 504)
_READ = ("StudyInstanceUID", "SeriesInstanceUID", "SOPClassUID", "SOPInstanceUID", "Modality",
         "ModalitiesInStudy", "StudyDate", "StudyTime")  # fmt: skip
"""The rest of an answer stays unparsed, since any of it may be malformed."""
_AS_STORED = (("application/dicom", "*"),)


@contextmanager
def _client(
    peer: Destination, seconds: int = ANSWER_SECONDS, answers: list[requests.Response] | None = None
) -> Iterator[DICOMwebClient]:
    """Errors never quote the library's, which hold the query and so a patient's id."""
    with requests.Session() as session:
        session.max_redirects = 0  # a redirect could lead anywhere, and off TLS
        session.trust_env = not peer.is_loopback
        session.headers["Accept"] = "application/dicom+json"
        session.auth = partial(_prepared, _authorisation(peer))
        if peer.ca_file:  # on each request, or REQUESTS_CA_BUNDLE would overrule it
            session.request = partial(session.request, verify=str(peer.ca_file))  # type: ignore[method-assign]
        if answers is not None:
            session.hooks["response"].append(lambda answer, **_: answers.append(answer))
        client = DICOMwebClient(
            peer.url,
            session,
            chunk_size=2**31,
            permissive_uid=True,
            timeout=(CONNECT_SECONDS, seconds),
        )
        client.set_http_retry_params(retry=False)
        try:
            yield client
        except requests.HTTPError as error:
            raise _for_status(peer, getattr(error.response, "status_code", 0)) from None
        except requests.exceptions.SSLError:
            raise UnreachableError(f"{peer.address}: TLS failed; check its ca_file") from None
        except requests.TooManyRedirects:
            raise UnreachableError(f"{peer.address} redirects; give its final address") from None
        except requests.ReadTimeout:
            raise UnansweredError(f"{peer.address} took the request but did not answer") from None
        except ValueError:
            raise RefusedError(f"{peer.address} did not answer in DICOMweb") from None
        except OSError:
            raise UnreachableError(f"{peer.address} cannot be reached") from None


def _authorisation(peer: Destination) -> str | None:
    if peer.username and peer.password:
        pair = f"{peer.username}:{peer.password.get_secret_value()}"
        return f"Basic {base64.b64encode(pair.encode()).decode()}"
    token = peer.token.get_secret_value() if peer.token else None
    if peer.token_file:  # read each time, since such tokens expire and are replaced
        try:
            token = peer.token_file.read_text(encoding="utf-8-sig")
        except (OSError, ValueError):
            raise UnreachableError(f"the token_file of {peer.address} cannot be read") from None
    return f"Bearer {''.join(token.split())}" if token else None


def _prepared(
    authorisation: str | None, request: requests.PreparedRequest
) -> requests.PreparedRequest:
    request.headers.pop("Host", None)  # the library's own lacks the port
    if authorisation:
        request.headers["Authorization"] = authorisation
    return request


def _for_status(peer: Destination, status: int) -> Exception:
    if status in _NOT_ADMITTED:
        return UnreachableError(f"{peer.address} does not accept the token or login ({status})")
    kind = UnreachableError if status in _NOT_NOW else RefusedError
    return kind(f"{peer.address} answered with HTTP status {status}")


def store(peer: Destination, path: Path) -> None:
    """The library overlooks the list of failed instances in most replies, so it is read here."""
    answers: list[requests.Response] = []
    dataset = uncompressed(path)  # STOW-RS has no way to ask what a server accepts
    with _client(peer, answers=answers) as client:
        with suppress(requests.HTTPError):
            client.store_instances([dataset])
        status, reply = answers[-1].status_code, Dataset()
        with suppress(ValueError, AttributeError, TypeError, KeyError):
            reply = Dataset.from_json(answers[-1].json())
    failed = [*reply.get("FailedSOPSequence", []), *reply.get("OtherFailuresSequence", [])]
    reasons = {each.get("FailureReason") or 0 for each in failed}
    if reasons - {ALREADY_STORED}:
        raise RefusedError(f"{peer.address} refused the object with reason 0x{max(reasons):04X}")
    is_a_page = "html" in answers[-1].headers.get("Content-Type", "")
    if not (reasons or reply.get("ReferencedSOPSequence") or (status == _STORED and not is_a_page)):
        raise _for_status(peer, status)


def check(peer: Destination) -> None:
    with _client(peer) as client:
        client.search_for_studies(limit=1, search_filters={"StudyInstanceUID": "2.25.0"})


class WebArchive:
    def __init__(self, pacs: Destination, keep: Callable[[Dataset], None]) -> None:
        self._pacs, self._keep = pacs, keep

    def find(self, keys: Mapping[str, str], modalities: Collection[str]) -> list[Series]:
        def ask(level: str, matching: Mapping[str, str]) -> Answer:
            given = {keyword: value for keyword, value in matching.items() if value}
            study_uid = given.pop("StudyInstanceUID") if level == "SERIES" else None
            # Studies are found by their series: Orthanc applies its limit before it matches
            # ModalitiesInStudy, so that an answer which was cut would look whole.
            if modality := given.pop("ModalitiesInStudy", None):
                given["Modality"] = modality
            search = partial(client.search_for_series, study_uid, search_filters=given)
            # A server's own limit may hold across pages, so its answers are split too.
            return Answer(_paged(partial(search, fields=["StudyDate", "StudyTime"])), is_cut=False)

        with _client(self._pacs, RETRIEVE_SECONDS) as client:
            return find_series(ask, keys, modalities)

    def pull(
        self, series: Series, sop_classes: Sequence[str], is_here: Callable[[str], bool]
    ) -> None:
        """One instance at a time, so that memory holds no more, and one failure loses no other."""
        uids, failure = (series.study_uid, series.series_uid), None
        with _client(self._pacs, RETRIEVE_SECONDS) as client:
            for listed in _paged(partial(client.search_for_instances, *uids)):
                if listed.get("SOPClassUID") not in (None, "", *sop_classes):
                    continue
                try:
                    uid = str(listed.SOPInstanceUID)
                    self._keep(client.retrieve_instance(*uids, uid, media_types=_AS_STORED))
                except requests.HTTPError as error:
                    failure = getattr(error.response, "status_code", "error")
        if failure:
            raise RefusedError(f"{self._pacs.address} does not give an image (HTTP {failure})")


def _paged(search: Callable[..., list[dict[str, Any]]]) -> list[Dataset]:
    """Until a page brings nothing new: a server may give fewer than were asked for."""
    found: dict[str, dict[str, Any]] = {}
    offset = 0
    while page := search(limit=_PAGE, offset=offset):
        named = {
            str([each.get(tag) for tag in ("0020000D", "0020000E", "00080018")]): each
            for each in page
        }
        if named.keys() <= found.keys():
            break
        found, offset = found | named, offset + len(page)
    wanted = {f"{Tag(keyword):08X}" for keyword in _READ}
    return [
        Dataset.from_json({t: v for t, v in each.items() if t in wanted}) for each in found.values()
    ]
