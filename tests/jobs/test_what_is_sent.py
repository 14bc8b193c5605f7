"""Nothing by accident, everything that was promised, and in order."""

import threading
import time
from contextlib import closing
from datetime import timedelta

import pytest
from pydicom import uid

from dicom_worker.analysis.records import Kind
from dicom_worker.demo.objects import image_object
from dicom_worker.jobs.deliver import Courier, deliver
from dicom_worker.reports.derived import new_uid
from dicom_worker.store import leases
from dicom_worker.store.commands import Images
from dicom_worker.store.retention import expire_images
from dicom_worker.store.tables import Delivery, Study
from tests.support import reports, samples
from tests.support.bench import changed, of, recoded

STRICT = {"oct_cdr_threshold": 0.05}


def pdf(study):
    pixels = samples.retina()[:4, :4]
    return image_object(uid.EncapsulatedPDFStorage, pixels, is_colour=True, **study)


def test_a_withheld_result_goes_out_only_when_a_command_says_so(bench):
    study = samples.study()
    right = samples.eye(study, "R")
    bench.send(right)
    bench.restart(**STRICT)
    bench.reprocess()
    bench.send(pdf(study), right, recoded(right))
    assert len(bench.reports()) == 1
    bench.restart()
    bench.send(samples.eye(study, "L"))
    bench.send(changed(right, AccessionNumber="CORRECTED"))
    assert [reports.headline(each) for each in bench.reports()[1:]] == ["NOT_FLAGGED"] * 2
    assert bench.ask("SELECT headline, report FROM study_status") == [
        ("glaucoma_suspect", "not sent")
    ]
    bench.commands.release(of(study))
    bench.work()
    assert [reports.headline(each) for each in bench.reports()[3:]] == [reports.SUSPECT]


def test_a_fetched_study_is_sent_by_nothing_but_a_live_image_or_a_command(bench):
    old = samples.study(StudyDate="20200101")
    recent = old | {"StudyInstanceUID": new_uid(), "StudyDate": "20260101"}
    image = samples.eye(old)
    bench.send(samples.eye(recent))
    bench.send(image, is_fetching=True)
    bench.send(pdf(old), pdf(recent))
    bench.reprocess()
    bench.commands.retry([])
    bench.work()
    assert len(bench.reports()) == 1
    bench.send(image)
    assert len(bench.reports(old)) == 1


def test_results_from_before_a_destination_was_set_stay_here(bench):
    old = samples.study(StudyDate="20200101")
    recent = old | {"StudyInstanceUID": new_uid(), "StudyDate": "20260101"}
    bench.restart(destination=[])
    bench.send(samples.eye(old), samples.eye(recent))
    bench.restart()
    bench.send(pdf(recent))
    bench.withdraw(old)
    assert not bench.reports()


def test_eyes_measured_by_different_models_are_not_compared(bench):
    study = samples.study()
    bench.send(samples.eye(study, "R", 500))
    bench.analyzer.versions = {Kind.OCT: "9+new"}
    bench.send(samples.eye(study, "L", 950))
    assert "CDR_R_MINUS_L" not in reports.numbers(bench.reports()[-1])
    assert "not compared" in reports.text(bench.reports()[-1])
    bench.reprocess(send=True)
    assert [reports.headline(each) for each in bench.reports()[1:]] == [
        "NOT_FLAGGED",
        reports.SUSPECT,
    ]


def test_a_withheld_new_model_costs_a_later_report_nothing(bench):
    old = samples.study(StudyDate="20240101")
    recent = old | {"StudyInstanceUID": new_uid(), "StudyDate": "20260101"}
    first, second = samples.eye(old), samples.eye(recent)
    bench.send(first, second)
    bench.analyzer.versions = {Kind.OCT: "9+new"}
    bench.reprocess()
    count = len(bench.reports())
    bench.send(first)
    bench.send(changed(second, AccessionNumber="CORRECTED"))
    (revised,) = bench.reports()[count:]
    assert "Since 2024" in reports.text(revised)


def test_a_retraction_waits_for_the_report_that_is_on_its_way(bench):
    study, arrived = samples.study(), threading.Event()
    bench.receive(samples.eye(study))

    def slow_at_first(_):
        if not arrived.is_set():
            arrived.set()
            bench.pacs.recovered.wait(30)

    bench.pacs.mood = slow_at_first
    other_worker = threading.Thread(target=bench.work)
    other_worker.start()
    assert arrived.wait(30)
    bench.withdraw(study)
    assert not bench.reports()
    bench.pacs.recovered.set()
    other_worker.join()
    assert [reports.headline(each) for each in bench.reports()] == ["INCOMPLETE", "WITHDRAWN"]
    assert bench.ask("SELECT state FROM deliveries") == [("done",)] * 2


def test_a_worker_that_slept_past_its_lease_sends_nothing(bench):
    bench.pacs.mood = "refusing"
    bench.send(samples.eye(samples.study()))
    bench.pacs.mood = "well"
    bench.commands.retry([])
    with leases.claim(bench.database, Delivery, 1) as lease:
        lease.renewed = time.monotonic() - 16
        courier = Courier(bench.context, bench.destination)
        with closing(courier), pytest.raises(leases.LeaseLostError):
            deliver(bench.context, courier, lease)
    assert not bench.reports()


def test_a_report_withdrawn_and_restored_before_it_was_delivered_still_arrives(bench):
    study = samples.study()
    bench.pacs.mood = "refusing"
    bench.send(samples.eye(study))
    bench.commands.withdraw(of(study), Images())
    bench.commands.restore(of(study), Images())
    bench.pacs.mood = "well"
    bench.work()
    assert [reports.eyes(each) for each in bench.reports()] == [["Right"]]


def test_a_destination_that_aborts_on_one_revision_gets_the_next(bench):
    def abort_the_first(dataset):
        if "revision 1" in dataset.SeriesDescription:
            threading.current_thread().abort()
            return True
        return False

    study, bench.pacs.mood = samples.study(), abort_the_first
    for side in "RL":
        bench.send(samples.eye(study, side))
    assert [reports.eyes(each) for each in bench.reports()] == [["Right", "Left"]]
    assert bench.ask("SELECT report FROM study_status") == [("delivered",)]


def test_duplicate_sop_instance_means_stored(bench):
    bench.pacs.store = lambda _: 0x0111
    bench.send(samples.eye(samples.study()))
    assert bench.ask("SELECT report FROM study_status") == [("delivered",)]


@pytest.mark.parametrize("comes_back", [True, False])
def test_a_removed_destination_strands_nothing(bench, comes_back):
    bench.pacs.mood = "refusing"
    bench.send(samples.eye(samples.study()))
    bench.restart(destination=[])
    assert "not a destination any more" in bench.problems()
    if not comes_back:
        assert expire_images(bench.database, bench.files, timedelta(0)) == 1
    bench.pacs.mood = "well"
    bench.restart()
    bench.work()
    ((report, error),) = bench.ask("SELECT report, error FROM study_status")
    assert (report, bool(error)) == (("delivered", False) if comes_back else ("not sent", True))
    assert (len(bench.reports()), bench.problems()) == (comes_back, "")


@pytest.mark.parametrize("others", [[], ["OTHER@127.0.0.1:1"]])
def test_a_retraction_made_while_a_destination_is_away_follows_when_it_is_back(bench, others):
    study = samples.study()
    bench.send(samples.eye(study))
    bench.restart(destination=others)
    bench.commands.withdraw(of(study), Images())
    bench.work([Study])
    bench.restart()
    bench.work()
    assert reports.headline(bench.reports()[-1]) == "WITHDRAWN"
