"""Against a real PACS."""

import pytest

from dicom_worker.network.sender import send
from dicom_worker.settings import Settings
from tests.support import samples
from tests.support.processes import Service, free_port
from tests.support.servers import Orthanc, private_network

pytestmark = pytest.mark.slow


@pytest.fixture
def archive(tmp_path):
    with private_network(), Orthanc(tmp_path / "orthanc") as orthanc:
        address, forms = orthanc.destination.address, ["sr", "summary", "pdf", "seg"]
        config = f'pacs = "{address}"\ndestination = [{{address = "{address}", objects = {forms}}}]'
        with Service(tmp_path / "node", config=config) as service:
            orthanc.call("PUT", "/modalities/node", ["GLAUCOMA", "127.0.0.1", service.port])
            yield orthanc, service


def test_every_object_is_stored_under_the_right_study(archive):
    orthanc, service = archive
    study = samples.study()
    image = samples.photograph(study)
    send(Settings(), orthanc.destination, [image])
    service.send(image)
    service.settled(study)
    assert orthanc.modalities() == {study["StudyInstanceUID"]: ["DOC", "OP", "OT", "SEG", "SR"]}


@pytest.mark.parametrize("method", ["get", "move"])
def test_fetch_resumes_and_sends_reports_only_when_told_to(archive, method):
    orthanc, service = archive
    old, older, oldest = (
        samples.study(StudyDate=date) for date in ("20240301", "20230301", "20100301")
    )
    ct = samples.photograph(samples.study(StudyDate="20240301"), Modality="CT")
    images = [
        samples.photograph(old, jpeg=True),
        samples.b_scan(old),
        samples.photograph(older),
        samples.photograph(oldest),
        ct,
    ]
    send(Settings(), orthanc.destination, images)

    assert "fetched: 1;" in service.cli("fetch", "--since", "2024-01-01", "--method", method).stdout
    assert (
        "already here: 1; fetched: 1;"
        in service.cli("fetch", "--since", "2023-01-01", "--method", method).stdout
    )
    service.cli("fetch", "--patient", oldest["PatientID"], "--method", method, "--send")

    rows = service.settled()
    assert [(row["study_date"][:4], row["status"], row["report"]) for row in rows] == [
        ("2024", "measured", "not sent"),
        ("2024", "measured", "not sent"),
        ("2023", "measured", "not sent"),
        ("2010", "measured", "delivered"),
    ]
    assert [uid for uid, held in orthanc.modalities().items() if "SR" in held] == [
        oldest["StudyInstanceUID"]
    ]

    assert "already here: 1;" in service.cli("fetch", "--study", 1, "--send").stdout
    assert [row["report"] for row in service.settled()[:3]] == [*["delivered"] * 2, "not sent"]


def test_a_failed_fetch_does_not_keep_a_live_study_from_being_reported(archive):
    orthanc, service = archive
    study = samples.study()
    image = samples.eye(study)
    send(Settings(), orthanc.destination, [image])
    orthanc.call("PUT", "/modalities/node", ["GLAUCOMA", "127.0.0.1", free_port()])
    service.cli("fetch", "--patient", study["PatientID"], "--method", "move", expect=1)
    service.send(image)
    assert [row["report"] for row in service.settled()] == ["delivered"]
