"""`doctor`."""

import shutil
import tempfile
from collections.abc import Callable
from functools import partial

import typer

from dicom_worker.cli.options import SERVICE, with_settings
from dicom_worker.errors import DicomWorkerError
from dicom_worker.logs import configure_logging
from dicom_worker.peers import Destination, Transport
from dicom_worker.settings import Queue, Settings


@with_settings("pacs", *SERVICE)
def doctor(settings: Settings) -> None:
    """Check that the service could run with these settings. Exits with 1 if it could not."""
    configure_logging()
    checks: dict[str, Callable[[Settings], str]] = {
        "config": _config,
        "disk": _disk,
        "database": _database,
        "broker": _broker,
        "queues": _queues,
    }
    if Queue.ANALYSE in settings.queues:
        checks |= {"images": _images, "weights": _weights, "device": _device}
    checks |= {each.address: partial(_destination, each) for each in settings.destination}
    if settings.pacs:
        checks[f"pacs {settings.pacs.address}"] = partial(_pacs, settings.pacs)
    is_well = True
    for name, check in checks.items():
        try:
            typer.echo(f"ok      {name}: {check(settings)}")
        except (DicomWorkerError, OSError) as error:
            typer.echo(f"FAILED  {name}: {error}")
            is_well = False
    raise typer.Exit(int(not is_well))


def _config(settings: Settings) -> str:
    from dicom_worker.network.listener import listening_address
    from dicom_worker.network.tls import tls_context

    address = listening_address(settings)
    if settings.tls_cert_file:
        tls_context(settings, as_server=True)
    return (
        f"{settings.ae_title}@{address}:{settings.port}, {len(settings.destination)} destinations"
    )


def _disk(settings: Settings) -> str:
    folder = settings.data_dir.resolve()
    nearest = next(each for each in (folder, *folder.parents) if each.exists())
    tempfile.TemporaryFile(dir=nearest).close()
    free_mb = shutil.disk_usage(nearest).free / 2**20
    if free_mb < settings.min_free_disk_mb:
        raise DicomWorkerError(
            f"only {free_mb:.0f} MB are free in {folder}; images would be refused"
        )
    return f"{free_mb / 1024:.1f} GB free in {folder}"


def _database(settings: Settings) -> str:
    from dicom_worker.store.database import Database, database_url

    Database(database_url(settings))  # refuses a SQLite that is too old
    if _is_new(settings):
        return "SQLite, to be made at the first start"
    database = Database.open(settings)
    return f"{database.url}, schema {database.revision()}"


def _images(settings: Settings) -> str:
    from dicom_worker.store.database import Database
    from dicom_worker.store.retention import open_files

    if _is_new(settings):
        return "to be made at the first start"
    files = open_files(settings.data_dir, Database.open(settings))
    files.check()
    return str(files.images)


def _queues(settings: Settings) -> str:
    from dicom_worker.store.database import Database
    from dicom_worker.store.status import queues

    idle = list(Queue)
    if not _is_new(settings):
        with Database.open(settings).read() as session:
            idle = [each.queue for each in queues(session) if not each.workers]
    if len(idle) == len(Queue):
        return "no worker is running yet, for any queue"
    if idle:
        names = ",".join(idle)
        raise DicomWorkerError(f"no worker takes {names}; start one with `worker --queues {names}`")
    return "each has a worker"


def _is_new(settings: Settings) -> bool:
    return settings.database_url is None and not any(settings.data_dir.glob("*.db"))


def _broker(settings: Settings) -> str:
    from dicom_worker.jobs.broker import check_broker

    return check_broker(settings)


def _weights(settings: Settings) -> str:
    from dicom_worker.analysis.analyzer import Analyzer

    analyzer = Analyzer(settings.models_dir, "cpu")
    for path in filter(None, (profile.calibration for profile in settings.profile)):
        analyzer.calibration(path)
    versions = analyzer.versions
    return ", ".join(f"{kind} {version}" for kind, version in versions.items())


def _device(settings: Settings) -> str:
    import torch

    from dicom_worker.analysis.weights import choose_device

    device = choose_device(settings.device)
    return (
        torch.cuda.get_device_name(device) if device.type == "cuda" else "the CPU; no GPU is in use"
    )


def _destination(destination: Destination, settings: Settings) -> str:
    from dicom_worker.network import dicomweb, folder, mllp
    from dicom_worker.network.sender import check_accepts
    from dicom_worker.reports.derived import SOP_CLASSES

    match destination.transport:
        case Transport.FOLDER:
            folder.check(destination)
            return "can be written to"
        case Transport.MLLP:
            with mllp.connect(settings, destination):
                return "takes a connection; only a real report can show that it takes the message"
        case Transport.DICOMWEB:
            dicomweb.check(destination)
            return "answers a search"
    check_accepts(settings, destination, [SOP_CLASSES[form] for form in destination.objects])
    return f"answers, and accepts {', '.join(sorted(destination.objects))}"


def _pacs(pacs: Destination, settings: Settings) -> str:
    from dicom_worker.network.query import DicomArchive

    if pacs.transport is Transport.DICOMWEB:
        return _destination(pacs, settings)
    DicomArchive(settings, pacs, None).check()
    return "answers, and can be searched"
