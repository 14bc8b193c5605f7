"""From C-STORE begun to SR received, and studies a second, on both forms."""

import statistics
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import inputs
from benchmarks.timing import median_seconds, patch_seconds, print_timings
from dicom_worker.demo.receiver import Receiver
from tests.support.processes import Service, memory_mb
from tests.support.servers import Postgres, Redis

_STUDIES = 60


@contextmanager
def production_servers() -> Iterator[tuple[dict[str, str], Postgres, Redis]]:
    postgres, redis = Postgres(), Redis()
    try:
        yield {"database_url": postgres.new_database(), "broker_url": redis.url()}, postgres, redis
    finally:
        redis.stop()
        postgres.close()


def main() -> None:
    patch_seconds()
    _time("serve", None)
    with production_servers() as (servers, _, _):
        _time("listen and one worker, on PostgreSQL and Redis", servers)


def _time(form: str, servers: dict[str, str] | None) -> None:
    photograph, cube = inputs.photograph(4), inputs.cube(1024, 200, 200)
    with tempfile.TemporaryDirectory() as folder, Receiver() as pacs:
        started = time.perf_counter()
        with Service(Path(folder), [pacs.destination], servers, workers=1) as service:
            rows = [("start-up", time.perf_counter() - started)]
            for name, dataset in (("4-megapixel photograph", photograph), ("200-frame cube", cube)):
                times = []
                for _ in range(12 if dataset is photograph else 4):
                    started = time.perf_counter()
                    service.send(inputs.as_new_study(dataset))
                    assert pacs.wait_for("SR", dataset.StudyInstanceUID, 60)
                    times.append(time.perf_counter() - started)
                    assert pacs.wait_for("OT", dataset.StudyInstanceUID, 60)
                rows.append((f"C-STORE begun to SR received, {name}", statistics.median(times[1:])))
            started = time.perf_counter()
            for _ in range(_STUDIES):
                service.send(inputs.as_new_study(photograph))
            service.settled(seconds=300)
            rows.append(
                (
                    "each study of a stream, SR and summary delivered",
                    (time.perf_counter() - started) / _STUDIES,
                )
            )
            rows += [
                (f"`{name}`", median_seconds(lambda name=name: service.cli(name), 3))
                for name in ("results", "status")
            ]
            first = service.parts[0]
            peak = memory_mb(first.process.pid)
    print_timings(form, rows)
    print(f"Peak memory of `{first.command}`, without the analysis process: {peak} MB\n")
