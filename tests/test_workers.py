"""Workers with roles, and what Celery's own tools see of them."""

import json
import os
import re
import subprocess
import sys
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest

from dicom_worker.analysis.arrays import resize
from dicom_worker.demo.objects import photograph_object
from dicom_worker.jobs.analysis_process import share_of_cores
from dicom_worker.settings import Settings
from tests.support import faults, samples
from tests.support.bench import cut_short
from tests.support.processes import Service, free_port, is_listening, memory_mb, wait_until

CELERY = [sys.executable, "-m", "celery", "-A", "dicom_worker.tasks"]


def celery(service, *arguments):
    environment = os.environ | {"DICOM_WORKER_CONFIG": str(service.config)}
    done = subprocess.run([*CELERY, *arguments], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("cores", "asked", "shares"),
    [(2, None, (1, None)), (4, None, (2, 2)), (16, 4, (4, 4)), (2, 8, (8, 1))],
)
def test_analysis_uses_the_cores_that_there_are(monkeypatch, cores, asked, shares):
    monkeypatch.setattr("celery.utils.sysinfo.cpu_budget", lambda **_: SimpleNamespace(count=cores))
    monkeypatch.setattr(os, "sysconf", lambda _: 2**18)  # 64 GB
    assert share_of_cores(Settings(concurrency=asked)) == shares


@pytest.mark.slow
def test_a_gpu_worker_beside_a_plain_one(new_servers, pacs, tmp_path):
    forms = '["sr", "summary", "pdf", "seg"]'
    config = f'destination = [{{address = "{pacs.destination.address}", objects = {forms}}}]'
    roles = [["listen"], ["web"], ["worker", "--queues", "compose, deliver"]]
    with Service(tmp_path, (), new_servers(), config, roles=roles) as service:
        for study in (samples.study() for _ in range(6)):
            large = photograph_object(resize(samples.retina(), 3500, 3500), "L", jpeg=True, **study)
            service.send(large, samples.eye(study), samples.eye(study, "L"))
        assert re.search(r"analyse +NO WORKER +18", service.cli("status").stdout)
        assert "no worker takes analyse;" in service.cli("doctor", expect=1).stdout
        assert 'queue_workers{queue="analyse"} 0.0' in service.get("/metrics")[1]

        analyst = service.add("worker", "--queues", "analyse", "--concurrency", "2")
        assert {(row["status"], row["report"]) for row in service.settled()} == {
            ("measured", "delivered")
        }
        plain = service.workers[0]
        assert (len(analyst.children()), plain.children()) == (2, [])
        assert "torch" not in Path(f"/proc/{plain.process.pid}/maps").read_text()
        assert memory_mb(plain.process.pid) < 250
        assert "each has a worker" in service.cli("doctor", "--queues", "compose").stdout


@pytest.mark.slow
def test_celery_and_flower_see_workers_tasks_and_failures_and_no_patient(postgres, redis, tmp_path):
    servers = {"database_url": postgres.new_database(), "broker_url": redis.url(15)}
    roles = [
        ["listen"],
        ["worker", "--queues", "analyse"],
        ["worker", "--queues", "compose,deliver"],
    ]
    study, port = samples.study(), free_port()

    def flower(path):
        with urllib.request.urlopen(f"http://127.0.0.1:{port}/api/{path}") as answer:
            return json.load(answer)

    def outcomes():
        return {(task["name"], task["state"]) for task in flower("tasks").values()}

    with (
        faults.MoodyPacs() as pacs,
        Service(tmp_path, [pacs.destination], servers, roles=roles) as service,
        subprocess.Popen(
            [*CELERY, "flower", "--address=127.0.0.1", f"--port={port}"],
            env=os.environ
            | {"DICOM_WORKER_CONFIG": str(service.config), "FLOWER_UNAUTHENTICATED_API": "1"},
            stderr=subprocess.DEVNULL,
        ) as monitor,
    ):
        try:
            wait_until(lambda: is_listening(port) and sum(flower("workers?status=1").values()) == 2)
            pacs.mood = "hanging"
            service.send(samples.eye(study, "R"), cut_short(samples.eye(study, "L")))
            wait_until(lambda: ("dicom_worker.deliver", "STARTED") in outcomes())

            assert len(celery(service, "inspect", "ping", "--json", "--timeout", "3")) == 2
            active = celery(service, "inspect", "active", "--json", "--timeout", "3")
            assert sorted(len(tasks) for tasks in active.values()) == [0, 1]
            taken = celery(service, "inspect", "active_queues", "--json", "--timeout", "3")
            assert sorted([queue["name"] for queue in each] for each in taken.values()) == [
                ["analyse"],
                ["compose", f"deliver.{pacs.destination.address}"],
            ]
            pacs.mood = "well"
            pacs.recovered.set()
            service.settled()
            assert outcomes() >= {
                ("dicom_worker.analyse", "SUCCESS"),
                ("dicom_worker.analyse", "FAILURE"),
                ("dicom_worker.compose", "SUCCESS"),
            }
            shown = json.dumps([flower("tasks"), flower("workers?refresh=1")])
            for secret in ("Secretname", study["PatientID"], study["StudyInstanceUID"]):
                assert secret not in shown
        finally:
            monitor.kill()


@pytest.mark.parametrize(
    ("arguments", "advice"),
    [
        (["inspect", "ping"], "DICOM_WORKER_CONFIG"),
        (["-b", "redis://127.0.0.1:1", "worker"], "`dicom-worker worker`"),
    ],
)
@pytest.mark.slow
def test_celerys_command_says_what_it_needs(arguments, advice):
    done = subprocess.run([*CELERY, *arguments], capture_output=True, text=True, timeout=60)
    assert (done.returncode, advice in done.stderr) == (1, True)
