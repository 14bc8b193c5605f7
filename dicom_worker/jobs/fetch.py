"""Pulls past studies from a PACS into the same intake that live ones go through."""

import uuid
from collections.abc import Sequence
from functools import partial

from pynetdicom.events import Event
from sqlalchemy import select, update

from dicom_worker.dicom.header import MEASURED_CLASSES
from dicom_worker.jobs.context import Context
from dicom_worker.jobs.intake import Intake
from dicom_worker.network import query
from dicom_worker.network.listener import store_spooled
from dicom_worker.network.query import Series
from dicom_worker.network.spool import Spool
from dicom_worker.settings import Destination
from dicom_worker.store.tables import Fetch, Instance, now


class Fetcher:
    def __init__(self, context: Context, pacs: Destination, *, use_move: bool, send: bool) -> None:
        self._context, self._pacs, self._use_move, self._send = context, pacs, use_move, send
        self._intake = Intake(context)

    def still_wanted(self, found: Sequence[Series]) -> list[list[Series]]:
        """By study. Left out are series that were fetched whole, and those that came live."""
        studies: dict[str, list[Series]] = {}
        with self._context.database.read() as session:
            for series in found:
                fetch = session.get(Fetch, series.series_uid)
                came_live = select(Instance.id).filter_by(series_uid=series.series_uid).limit(1)
                if not (fetch.finished_at if fetch else session.scalar(came_live)):
                    studies.setdefault(series.study_uid, []).append(series)
        return list(studies.values())

    def fetch(self, study: Sequence[Series]) -> None:
        """The rows come first: they tell whichever listener gets the series that it is old."""
        database, settings = self._context.database, self._context.settings
        with database.write() as session:
            for series in study:
                session.merge(Fetch(series_uid=series.series_uid, may_send=self._send))
        connection = uuid.uuid4().hex
        try:
            if self._use_move:
                query.move(settings, self._pacs, study)
            else:
                query.get(
                    settings, self._pacs, study, MEASURED_CLASSES, partial(self._store, connection)
                )
        finally:
            self._intake.connection_closed(connection)
        with database.write() as session:
            fetched = Fetch.series_uid.in_([series.series_uid for series in study])
            session.execute(update(Fetch).where(fetched).values(finished_at=now()))

    def _store(self, connection: str, event: Event) -> int:
        spool = Spool(self._context.files.spool, lambda: event.file_meta, self._context.settings)
        spool.write(event.encoded_dataset(include_meta=False))
        return int(
            store_spooled(spool, event, self._pacs.ae_title, connection, self._intake.accept).Status
        )
