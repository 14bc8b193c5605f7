"""Re-sends, corrections, damaged copies and withdrawals."""

import subprocess
from datetime import timedelta

import pytest
from pydicom import uid
from sqlalchemy import update

from dicom_worker.demo.objects import item
from dicom_worker.reports.derived import new_uid
from dicom_worker.store.commands import Images
from dicom_worker.store.retention import expire_images
from dicom_worker.store.tables import Instance
from tests.support import devices, reports, samples
from tests.support.bench import changed, cut_short, of, recoded
from tests.support.needs import program


@pytest.fixture(scope="module")
def slices():
    return devices.one_instance_a_frame(devices.cirrus_cube(samples.study(), frames=48))


def test_a_good_slice_replaces_a_cut_one_inside_its_volume(bench, slices):
    bench.send(*slices[:24], cut_short(slices[24]), *slices[25:])
    bench.send(*slices)
    (row,) = bench.results()
    intact = samples.study()
    bench.send(*(changed(each, SOPInstanceUID=new_uid(), **intact) for each in slices))
    assert row["measurements"] == bench.results()[1]["measurements"]
    assert row["measurements"]["frames_left_out"] == 0
    assert reports.said(bench.reports()[-2]) == reports.said(bench.reports()[-1])


@pytest.mark.parametrize("correction", [{"ImageLaterality": "L"}, {"PatientID": "RIGHT-ONE"}])
@pytest.mark.slow
def test_a_corrected_volume_moves_whole(bench, slices, correction):
    bench.send(*slices)
    bench.send(*(changed(each, **correction) for each in slices))
    bench.send(*map(recoded, slices[20:23]))
    measured = [each for each in bench.reports() if reports.numbers(each)]
    assert len(measured) == 2
    (standing,) = (row for row in bench.results() if row["status"] != "withdrawn")
    assert standing["laterality"] == correction.get("ImageLaterality", "R")
    assert standing["patient_id"] == measured[1].PatientID
    assert reports.numbers(measured[0]) == reports.numbers(measured[1])


@pytest.mark.parametrize("make", [samples.photograph, samples.eye])
def test_a_corrected_side_stands_and_the_old_copy_changes_nothing(bench, make):
    image = make(samples.study(), "R")
    bench.send(image)
    bench.send(changed(image, ImageLaterality="L"))
    bench.send(image, recoded(image), changed(image, IssuerOfPatientID="CLINIC"))
    assert [reports.eyes(each) for each in bench.reports()] == [["Right"], ["Left"]]
    assert [row["laterality"] for row in bench.results()] == ["L"]
    assert len(list(bench.files.images.rglob("*.dcm"))) == 1


@pytest.mark.parametrize("make", [samples.photograph, samples.eye])
@pytest.mark.slow
def test_an_old_copy_is_known_in_any_encoding_after_its_file_expired(bench, tmp_path, make):
    image = make(samples.study(), "R")
    bench.send(image)
    bench.send(changed(image, ImageLaterality="L"))
    expire_images(bench.database, bench.files, timedelta(0))
    original = samples.saved(image, tmp_path / "original.dcm")
    for command in (
        "dcmconv +tb",
        "dcmconv +td",
        "dcmcrle",
        "dcmcjpeg +e1",
        "dcmcjpeg +eb +q 70 +un",
        "dcmcjpls +en +un",
    ):
        name, *options = command.split()
        subprocess.run([program(name), *options, original, tmp_path / "copy.dcm"], check=True)
        bench.send((tmp_path / "copy.dcm").read_bytes())
        assert (len(bench.reports()), len(bench.results())) == (2, 1), command


@pytest.mark.slow
def test_what_a_correction_leaves_of_a_volume_gets_no_number(bench, slices):
    corrected = [changed(each, PatientID="RIGHT-ONE") for each in slices]
    bench.send(*slices)
    bench.send(*corrected[:24], cut_short(corrected[24]), *corrected[25:])
    last = {each.PatientID: reports.numbers(each) for each in bench.reports()}
    assert (last[slices[0].PatientID], reports.AREA_CDR in last["RIGHT-ONE"]) == ({}, True)
    bench.send(corrected[24])
    assert [row["status"] for row in bench.results()] == ["withdrawn", "measured"]


@pytest.mark.slow
def test_the_rest_of_a_withdrawn_volume_joins_it(bench, slices):
    study = {"StudyInstanceUID": slices[0].StudyInstanceUID}
    bench.send(*slices[:10])
    bench.withdraw(study)
    bench.send(*slices)
    assert not any(map(reports.numbers, bench.reports()))
    bench.commands.restore(of(study), Images())
    bench.work()
    assert reports.numbers(bench.reports()[-1])["FRAMES_LEFT"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("spoil", ["damage", "expire"])
def test_a_volume_keeps_its_result_while_our_files_cannot_give_another(bench, slices, spoil):
    bench.send(*slices)
    (before,) = bench.results()
    if spoil == "damage":
        for path in map(bench.file_of, slices[22:27]):
            path.write_bytes(path.read_bytes()[:5000])
        bench.reprocess(send=True)
    else:
        expire_images(bench.database, bench.files, timedelta(0))
        bench.send(changed(slices[0], ImagesInAcquisition=48))
    assert (bench.results()[0]["cdr"], "send the image again" in bench.problems()) == (
        before["cdr"],
        True,
    )
    bench.send(*slices)
    assert (bench.problems(), len(bench.reports())) == ("", 1)


def test_an_image_moved_to_another_study_takes_its_review_and_its_pictures(bench):
    image = samples.eye(samples.study(), cup_um=1400)
    bench.send(image)
    bench.review(agrees=False)
    bench.send(changed(image, StudyInstanceUID=new_uid()), image)
    assert [reports.eyes(each) for each in bench.reports()] == [["Right"], [], ["Right"]]
    assert bench.ask("SELECT study_id, clinician_agrees FROM eye_results") == [(2, False)]
    assert bench.ask("SELECT DISTINCT scan_id FROM results") == [(2,)]


@pytest.mark.parametrize("keyword", ["PatientID", "ImageLaterality"])
def test_a_copy_that_has_lost_its_id_or_its_side_is_no_correction(bench, keyword):
    image = samples.eye(samples.study())
    bench.send(image)
    bench.send(changed(image, **{keyword: ""}))
    assert (len(bench.reports()), "was not used" in bench.problems()) == (1, True)


def test_an_old_copy_is_known_even_if_its_pixels_were_never_recorded(bench):
    image = samples.eye(samples.study(), "R")
    bench.send(image)
    expire_images(bench.database, bench.files, timedelta(0))
    with bench.database.write() as session:
        session.execute(update(Instance).values(likeness=None))
    bench.send(changed(image, ImageLaterality="L"))
    bench.send(recoded(image))
    assert [reports.eyes(each) for each in bench.reports()] == [["Right"], ["Left"]]


def test_a_corrected_spacing_is_measured_again(bench):
    image = samples.eye(samples.study())
    wider = [item(PixelMeasuresSequence=[item(PixelSpacing=[0.0039, 0.009])])]
    bench.send(image)
    bench.send(changed(image, SharedFunctionalGroupsSequence=wider))
    before, after = (reports.numbers(each)["DISC_CHORD"] for each in bench.reports())
    assert after / before == pytest.approx(9 / 7.8, abs=0.05)


def test_an_image_corrected_into_nothing_to_measure_is_retracted(bench):
    image = samples.photograph(samples.study())
    bench.send(image)
    bench.send(changed(image, ImageType=["ORIGINAL", "PRIMARY", "", "FA"]))
    assert reports.said(bench.reports()[-1]) == ("WITHDRAWN", {})


def test_one_uid_with_other_pixels_is_a_second_image(bench):
    study, other = samples.study(), samples.study()
    first = samples.eye(study, "R")
    same_uid = {"SOPInstanceUID": first.SOPInstanceUID}
    bench.send(first, samples.eye(study, "L", 1400, **same_uid))
    bench.send(samples.eye(other, "R", 750, **same_uid))
    assert [reports.eyes(each) for each in bench.reports()] == [["Right", "Left"], ["Right"]]
    assert "other content" in bench.problems()


def test_a_damaged_copy_never_displaces_a_good_one(bench):
    image = samples.eye(samples.study())
    bench.send(image)
    bench.send(cut_short(changed(image, ImageLaterality="L")))
    assert [row["status"] for row in bench.results()] == ["measured"]
    assert (len(bench.reports()), "damaged copy" in bench.problems()) == (1, True)


def test_a_copy_cut_inside_its_header_is_replaced_too(bench, tmp_path):
    image = samples.eye(samples.study())
    content = samples.saved(image, tmp_path / "whole.dcm").read_bytes()
    bench.send(content[: content.index(b"\x10\x00\x10\x00PN")])
    bench.send(image)
    assert [row["status"] for row in bench.results()] == ["withdrawn", "measured"]
    assert [reports.eyes(each) for each in bench.reports()] == [["Right"]]


@pytest.mark.parametrize("again", [lambda image: image, recoded])
@pytest.mark.parametrize("spoil", ["lose", "truncate"])
def test_a_lost_file_costs_no_result_and_a_resend_mends_it(bench, spoil, again):
    image = samples.eye(samples.study(), cup_um=1400)
    bench.send(image)
    (before,), path = bench.results(), bench.file_of(image)
    path.unlink() if spoil == "lose" else path.write_bytes(path.read_bytes()[:5000])
    bench.reprocess(send=True)
    assert bench.results()[0]["cdr"] == before["cdr"]
    assert "not measured again" in bench.problems()
    bench.send(again(image))
    bench.reprocess(send=True)
    assert (bench.results(), bench.problems(), len(bench.reports())) == ([before], "", 1)


def test_a_file_lost_before_it_was_measured_is_asked_for_and_not_retaken(bench):
    study = samples.study()
    lost = samples.eye(study, "L")
    bench.receive(samples.eye(study, "R"), lost)
    bench.file_of(lost).unlink()
    bench.work()
    assert "send it again" in reports.text(bench.reports()[0])
    assert "retake" not in reports.text(bench.reports()[0])
    bench.send(lost)
    assert reports.headline(bench.reports()[-1]) == "NOT_FLAGGED"


def test_a_withdrawn_image_stays_out_whatever_is_made_of_it(bench):
    study = samples.study()
    own, wrong = samples.eye(study, "R"), samples.eye(study, "L", 1400)
    bench.send(own, wrong)
    bench.withdraw(study, eye="L")
    source = [item(ReferencedSOPInstanceUID=wrong.SOPInstanceUID)]
    bench.send(
        wrong,
        recoded(wrong, uid.RLELossless),
        changed(wrong, ImageLaterality="R"),
        changed(wrong, SOPInstanceUID=new_uid(), SourceImageSequence=source),
        changed(wrong, StudyInstanceUID=new_uid()),
    )
    assert {tuple(reports.eyes(each)) for each in bench.reports()[1:]} == {("Right",)}
    assert [row["laterality"] for row in bench.results() if row["cdr"]] == ["R"]


def test_the_patients_own_eye_comes_back_after_a_whole_study_is_withdrawn(bench):
    study = samples.study()
    own, wrong = samples.eye(study, "R"), samples.eye(study, "L", 1400)
    bench.send(own, wrong)
    bench.withdraw(study)
    bench.send(own)
    assert "`restore` brings it back" in bench.problems()
    bench.commands.restore(of(study), Images(uids=[own.SOPInstanceUID]))
    bench.send(recoded(wrong))
    assert [reports.eyes(each) for each in bench.reports()] == [["Right", "Left"], [], ["Right"]]


def test_later_reports_lose_a_withdrawn_value_and_regain_a_restored_one(bench):
    first = samples.study(StudyDate="20240101")
    later = first | {"StudyInstanceUID": new_uid(), "StudyDate": "20260101"}
    bench.send(samples.eye(first), is_fetching=True)
    bench.send(samples.eye(later, cup_um=1400))
    bench.withdraw(first)
    bench.commands.restore(of(first), Images())
    bench.work()
    assert ["Since 2024" in reports.text(each) for each in bench.reports()] == [True, False, True]
    assert not bench.reports(first)
