"""Pulls past studies from a PACS into the same intake that live ones go through."""

import threading
import uuid
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

from pynetdicom.events import Event
from sqlalchemy import select

from dicom_worker.dicom.header import MEASURED_CLASSES
from dicom_worker.jobs.context import Context
from dicom_worker.jobs.housekeeping import repeat
from dicom_worker.jobs.intake import Intake
from dicom_worker.network import query
from dicom_worker.network.listener import store_spooled
from dicom_worker.network.query import Series
from dicom_worker.network.spool import Spool
from dicom_worker.settings import Destination
from dicom_worker.store.leases import LEASE
from dicom_worker.store.tables import Fetch, Instance, Scan, Study, now


class Fetcher:
    def __init__(self, context: Context, pacs: Destination, *, use_move: bool, send: bool) -> None:
        self._context, self._pacs, self._use_move, self._send = context, pacs, use_move, send
        self._intake = Intake(context, is_fetching=True)

    def still_wanted(self, found: Sequence[Series]) -> list[list[Series]]:
        """By study. Left out are series that were fetched whole, and those that came live, unless
        an image of theirs has failed or is lost."""
        studies: dict[str, list[Series]] = {}
        with self._context.database.read() as session:
            for series in found:
                fetch = session.get(Fetch, series.series_uid)
                here = Scan.copies.any(Instance.series_uid == series.series_uid)
                of_study = select(Scan).join(Study).filter_by(study_uid=series.study_uid)
                scans = session.scalars(of_study.where(here)).all()
                is_whole = fetch.finished_at if fetch else scans
                if not is_whole or any(scan.needs_mending for scan in scans):
                    studies.setdefault(series.study_uid, []).append(series)
        return list(studies.values())

    def fetch(self, study: Sequence[Series]) -> None:
        settings, connection = self._context.settings, uuid.uuid4().hex
        self._note(study, may_send=self._send, finished_at=None)
        if self._use_move:
            with self._moving(study):
                query.move(settings, self._pacs, study)
        else:
            try:
                store = partial(self._store, connection)
                query.get(settings, self._pacs, study, MEASURED_CLASSES, store)
            finally:
                self._intake.connection_closed(connection)
        self._note(study, finished_at=now())

    @contextmanager
    def _moving(self, study: Sequence[Series]) -> Iterator[None]:
        """Tells the listener that these series are old, for a PACS that does not say who asked."""

        def renew() -> None:
            self._note(study, moving_until=now() + LEASE)

        renew()
        over = threading.Event()
        renewing = threading.Thread(target=repeat, args=(renew, LEASE.total_seconds() / 4, over))
        renewing.start()
        try:
            yield
        finally:
            over.set()
            renewing.join()
            self._note(study, moving_until=None)

    def _note(self, study: Sequence[Series], **values: object) -> None:
        with self._context.database.write() as session:
            for series in study:
                session.merge(Fetch(series_uid=series.series_uid, **values))

    def _store(self, connection: str, event: Event) -> int:
        spool = Spool(self._context.files.spool, lambda: event.file_meta, self._context.settings)
        spool.write(event.encoded_dataset(include_meta=False))
        return int(
            store_spooled(spool, event, self._pacs.ae_title, connection, self._intake.accept).Status
        )
