"""Memory, the queue and the database over a long stream of studies."""

import tempfile
from pathlib import Path

from benchmarks import inputs
from dicom_worker.cli.output import print_table
from dicom_worker.demo.receiver import Receiver
from dicom_worker.store.status import queues
from tests.support.processes import Service, memory_mb

_ROUNDS, _STUDIES = 4, 100


def main() -> None:
    photograph, rows = inputs.photograph(1), []
    with (
        tempfile.TemporaryDirectory() as folder,
        Receiver() as pacs,
        Service(Path(folder), [pacs.destination]) as service,
    ):
        (serve,) = service.parts
        for done in range(1, _ROUNDS + 1):
            for _ in range(_STUDIES):
                service.send(inputs.as_new_study(photograph))
            service.settled(seconds=300)
            pacs.received.clear()
            with service.database.read() as session:
                waiting = sum(queue.waiting for queue in queues(session))
            size = (service.data_dir / "dicom-worker.db").stat().st_size
            memory = (memory_mb(pid, "VmRSS") for pid in (serve.process.pid, *serve.children()))
            rows.append((done * _STUDIES, *memory, waiting, size // 1024 // (done * _STUDIES)))
    print_table(
        ("Studies", "serve, MB", "Analysis, MB", "Queued", "Database, kB a study"), rows, "Soak"
    )
