"""The way of a study, on both forms of the service."""

import json
import stat
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from pydicom import uid
from pynetdicom import build_context

from dicom_worker.demo.objects import image_object, photograph_object
from dicom_worker.network.sender import associate
from dicom_worker.settings import Settings
from tests.support import reports, samples


def received(pacs, study):
    return pacs.of_study("SR", study["StudyInstanceUID"])


def test_a_study_gets_one_report_in_a_new_series(service, pacs):
    study = samples.study()
    sent = [samples.photograph(study, "L"), samples.photograph(study, "R"), samples.b_scan(study)]
    service.send(*sent)
    rows = service.settled(study)

    (report,) = received(pacs, study)
    assert report.PatientID == study["PatientID"]
    assert report.SeriesInstanceUID not in {each.SeriesInstanceUID for each in sent}
    assert list(reports.groups(report)) == [
        "Right eye, photograph",
        "Right eye, OCT",
        "Left eye, photograph",
    ]
    assert [(row["laterality"], row["kind"], row["status"], row["report"]) for row in rows] == [
        ("L", "fundus", "measured", "delivered"),
        ("R", "fundus", "measured", "delivered"),
        ("R", "oct", "measured", "delivered"),
    ]


def test_a_late_image_brings_a_revision_that_names_its_predecessor(service, pacs):
    study = samples.study()
    for eye in "RL":
        service.send(samples.photograph(study, eye))
        service.settled(study)

    first, second = received(pacs, study)
    assert len(reports.groups(second)) == 2
    named = (
        second.PredecessorDocumentsSequence[0].ReferencedSeriesSequence[0].ReferencedSOPSequence[0]
    )
    assert named.ReferencedSOPInstanceUID == first.SOPInstanceUID
    assert "revision 2" in second.SeriesDescription


def test_no_report_goes_out_while_a_device_is_still_sending(service, pacs):
    study = samples.study()
    right, left = (samples.photograph(study, eye) for eye in "RL")
    with associate(Settings(), service.address, [build_context(right.SOPClassUID)]) as association:
        association.send_c_store(right)
        time.sleep(1.5)  # long enough for a report to have gone out, were it going to
        association.send_c_store(left)
    service.settled(study)
    assert [len(reports.groups(report)) for report in received(pacs, study)] == [2]


def test_a_resend_and_our_own_output_change_nothing(service, pacs):
    study = samples.study()
    image = samples.photograph(study)
    service.send(image)
    before = service.settled(study)
    service.send(image, *(each for each in pacs.received if each.PatientID == study["PatientID"]))
    assert service.settled(study) == before
    assert len(received(pacs, study)) == 1


def test_a_study_uid_reused_for_another_patient_mixes_nothing(service, pacs):
    study = samples.study()
    other = study | {"PatientID": "OTHER-1", "PatientName": "Other^Bo"}
    service.send(samples.photograph(study, "R"), samples.photograph(other, "L"))
    rows = service.settled(study)

    eyes = {report.PatientID: list(reports.groups(report)) for report in received(pacs, study)}
    assert eyes == {
        study["PatientID"]: ["Right eye, photograph"],
        "OTHER-1": ["Left eye, photograph"],
    }
    assert all("another patient" in row["conflict"] for row in rows)


def test_an_instance_uid_reused_for_other_pixels_overwrites_nothing(service, pacs):
    study = samples.study()
    image = samples.photograph(study)
    service.send(image)
    (before,) = service.settled(study)
    blank = np.zeros((200, 200, 3), np.uint8)
    same_uids = {
        "SOPInstanceUID": image.SOPInstanceUID,
        "SeriesInstanceUID": image.SeriesInstanceUID,
    }
    service.send(photograph_object(blank, "L", **study | same_uids))

    original, second = service.settled(study)
    assert original == before
    assert (second["status"], "other content" in second["conflict"]) == ("ungradable", True)
    assert reports.numbers(received(pacs, study)[-1])[reports.VERTICAL_CDR] == before["cdr"]


def test_a_study_with_nothing_to_measure_is_accepted_and_sends_no_report(service, pacs):
    study = samples.study()
    en_face = uid.OphthalmicOpticalCoherenceTomographyEnFaceImageStorage
    service.send(image_object(en_face, np.zeros((8, 8), np.uint8), is_colour=False, **study))
    (row,) = service.settled(study)
    assert (row["status"], row["report"]) == ("unsupported", "none: nothing to measure")
    assert not received(pacs, study)


def test_an_ungradable_study_asks_for_a_retake(service, pacs):
    study = samples.study()
    service.send(photograph_object(np.zeros((600, 600, 3), np.uint8), "R", **study))
    service.settled(study)
    (report,) = received(pacs, study)
    assert reports.headline(report) == "INCOMPLETE"
    assert "too dark" in reports.text(report)
    assert "retake" in reports.text(report)


def test_25_devices_can_send_one_study_at_once(service, pacs):
    study = samples.study()
    images = [photograph_object(np.zeros((100, 100, 3), np.uint8), "R", **study) for _ in range(25)]
    with ThreadPoolExecutor(25) as pool:
        list(pool.map(service.send, images))
    assert len(service.settled(study)) == 25
    assert all(image.SOPInstanceUID in reports.text(received(pacs, study)[-1]) for image in images)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_files_are_private_and_logs_name_no_patient(service):
    study = samples.study(PatientID="SECRET-ID" + "7" * 70, PatientBirthDate="Secretname")
    service.send(samples.photograph(study, SOPInstanceUID="../../escape"))
    service.settled(study)
    assert "secret" not in service.logs.lower()
    assert not list(service.folder.parent.rglob("*escape*"))
    for path in (service.data_dir, *service.data_dir.rglob("*")):
        assert not path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO), path


def test_health(service):
    status, body = service.get("/health")
    assert status == 200
    assert json.loads(body)["checks"]["database"]
