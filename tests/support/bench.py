"""The node's own intake, analysis, composing and delivery, stepped by hand in this process."""

import copy
import hashlib
import io
import uuid
from contextlib import closing
from functools import partial

from pydicom import dcmread, uid
from sqlalchemy import select, text, update

from dicom_worker.dicom.likeness import inspect
from dicom_worker.jobs.analyse import analyse
from dicom_worker.jobs.attempts import Attempts
from dicom_worker.jobs.compare import compare
from dicom_worker.jobs.compose import compose
from dicom_worker.jobs.context import Context
from dicom_worker.jobs.deliver import Courier, deliver, take_up_destinations
from dicom_worker.jobs.examination import examine
from dicom_worker.jobs.intake import Intake
from dicom_worker.network.listener import Arrival
from dicom_worker.peers import Form
from dicom_worker.settings import Settings
from dicom_worker.store.commands import Commands, Images
from dicom_worker.store.database import Database, database_url
from dicom_worker.store.leases import is_due
from dicom_worker.store.problems import problems
from dicom_worker.store.queries import ResultFilter, find_results
from dicom_worker.store.tables import Delivery, Instance, Review, Rival, Scan, State, Study, now
from tests.support.faults import MoodyPacs


def changed(dataset, **attributes):
    """The same UID and pixels, with other attributes."""
    other = copy.deepcopy(dataset)
    for keyword, value in attributes.items():
        setattr(other, keyword, value)
    return other


def recoded(dataset, syntax=uid.ImplicitVRLittleEndian):
    other = copy.deepcopy(dataset)
    if syntax.is_compressed:
        other.compress(syntax, generate_instance_uid=False)
    other.file_meta.TransferSyntaxUID = syntax
    return other


def cut_short(dataset):
    return changed(dataset, PixelData=dataset.PixelData[:1000])


def of(study):
    return [Study.study_uid == study["StudyInstanceUID"]]


class Bench:
    def __init__(self, folder, analyzer, url=None, **settings):
        self.analyzer, self.pacs = copy.copy(analyzer), MoodyPacs()
        self.destination = self.pacs.destination.model_copy(update={"objects": {Form.SR}})
        self._given = {"data_dir": folder / "data", "database_url": url, "settle_seconds": 0}
        if url:
            database = Database(database_url(Settings(**self._given)))
            database.upgrade()
        self.context = None
        self.restart(**settings)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.pacs.__exit__()
        self.database.engine.dispose()

    def restart(self, **settings):
        if self.context:
            self.database.engine.dispose()
        self.settings = Settings(**{"destination": [self.destination]} | self._given | settings)
        self.context = Context.open(self.settings)
        self.database, self.files = self.context.database, self.context.files
        self.commands = Commands(self.database, self.files, "admin")
        self.analyzer.thresholds = self.settings.thresholds
        take_up_destinations(self.context)

    # In place of the child process

    def examine(self, request):
        return examine(self.analyzer, request)

    def inspect(self, path):
        return inspect(path)

    def receive(self, *objects, is_fetching=False):
        intake, connection = Intake(self.context, is_fetching=is_fetching), uuid.uuid4().hex
        for each in objects:
            path = self.files.spool / uuid.uuid4().hex
            if isinstance(each, bytes):
                path.write_bytes(each)
            else:
                each.save_as(path, enforce_file_format=True)
            content = path.read_bytes()
            meta = dcmread(io.BytesIO(content), specific_tags=[0x00080018]).file_meta
            arrival = Arrival(
                path=path,
                size=len(content),
                digest=hashlib.sha256(content).hexdigest(),
                sop_class_uid=meta.MediaStorageSOPClassUID,
                sop_instance_uid=meta.MediaStorageSOPInstanceUID,
                calling_ae_title="CAMERA",
                connection=connection,
            )
            try:
                intake.accept(arrival)
            finally:
                path.unlink(missing_ok=True)
        intake.connection_closed(connection)

    def send(self, *objects, **options):
        self.receive(*objects, **options)
        self.work()

    def work(self, tables=(Rival, Scan, Study, Delivery)):
        """Does all that is due. Whatever waits to be tried again is tried once more first."""
        jobs = {
            Rival: partial(compare, self.context, self),
            Scan: partial(analyse, self.context, self),
            Study: partial(compose, self.context),
            Delivery: self._deliver,
        }
        with self.database.write() as session:
            for table in tables:
                retrying = update(table).where(table.state == State.WAITING, table.error > "")
                session.execute(retrying.values(due_at=now()))
        for _ in range(500):
            with self.database.read() as session:
                due = [
                    (table, work_id)
                    for table in tables
                    for work_id in session.scalars(
                        select(table.id).where(is_due(table)).order_by(table.id)
                    )
                ]
            if not due:
                return
            for table, work_id in due:
                Attempts(self.database).make(table, work_id, jobs[table])
        raise AssertionError("the work never ends")

    def _deliver(self, lease):
        with self.database.read() as session:
            address = session.get_one(Delivery, lease.id).destination
        known = {each.address: each for each in self.settings.destination}
        with closing(Courier(self.context, known.get(address, self.destination))) as courier:
            deliver(self.context, courier, lease)

    def withdraw(self, study, **images):
        self.commands.withdraw(of(study), Images(**images))
        self.work()

    def reprocess(self, *, send=False):
        self.commands.reprocess([], send=send)
        self.work()

    def review(self, *, agrees, **which):
        (result_id,) = self.ask(
            "SELECT id FROM results WHERE speaks_for_eye"
            + "".join(f" AND {name} = '{value}'" for name, value in which.items())
        )[0]
        with self.context.transition() as life:
            said = Review(result_id=result_id, user_name="ann", agrees=agrees, comment="")
            life.review(said, self.settings.thresholds)

    def file_of(self, image):
        stored = select(Instance.file).filter_by(sop_instance_uid=image.SOPInstanceUID)
        with self.database.read() as session:
            name = session.scalar(stored.filter_by(replaced_at=None))
        return name and self.files.path(name)

    def reports(self, study=None):
        return [
            each
            for each in self.pacs.received
            if each.Modality == "SR"
            and (study is None or each.StudyInstanceUID == study["StudyInstanceUID"])
        ]

    def results(self):
        with self.database.read() as session:
            return list(find_results(session, ResultFilter()))[::-1]

    def problems(self):
        with self.database.read() as session:
            return " | ".join(each.reason for each in problems(session))

    def ask(self, query):
        with self.database.read() as session:
            return [tuple(row) for row in session.execute(text(query))]
