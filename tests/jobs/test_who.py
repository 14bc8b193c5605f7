"""Whose record an image and its numbers end on."""

import pytest

from dicom_worker.errors import DicomWorkerError
from dicom_worker.store import patients
from dicom_worker.store.commands import Images
from dicom_worker.store.identity import Person
from dicom_worker.store.tables import Study
from tests.support import reports, samples
from tests.support.bench import changed, of

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
ANN = {"PatientID": "7", "PatientName": "Berg^Ann", "PatientBirthDate": "19600101"}


def visit(year, **who):
    return samples.study(StudyDate=f"{year}0101", **ANN | who)


def merge(bench, old_id, new_id, **which):
    with bench.database.read() as session:
        record = patients.find_record(session, old_id, **which)
    bench.commands.merge([study.id for study in record], new_id, None)
    bench.work()


@pytest.mark.parametrize(
    ("other", "is_same"),
    [
        ({"PatientName": "Married^Ann"}, True),
        ({"PatientBirthDate": "19600102"}, False),
        ({"PatientBirthDate": ""}, True),
        ({"PatientBirthDate": "", "PatientName": "Other^Bo"}, False),
        ({"IssuerOfPatientID": "A"}, True),
        ({"IssuerOfPatientID": "A", "PatientName": "BERG^ANN^^^"}, True),
        ({"IssuerOfPatientID": "A", "PatientName": "Other^Bo"}, False),
        ({"IssuerOfPatientID": "A", "PatientBirthDate": ""}, False),
        ({"PatientID": "7\\1"}, False),
    ],
)
def test_who_is_the_same_patient(other, is_same):
    one, two = Person.of(ANN), Person.of(ANN | other)
    assert (one.among([two]) == {two}, two.among([one]) == {one}) == (is_same, is_same)


@pytest.mark.parametrize(
    ("keyword", "values"),
    [("PatientBirthDate", ("19600101", "19700101")), ("IssuerOfPatientID", "AB")],
)
def test_one_who_could_be_either_of_two_people_is_neither(keyword, values):
    people = [Person.of(ANN | {keyword: value}) for value in ("", *values)]
    assert [each.among(people) for each in people] == [{each} for each in people]


def test_two_birth_dates_in_one_study_are_two_reports_and_two_records(bench):
    study = visit(2025)
    other = study | {"PatientBirthDate": "19990101", "PatientName": "Other^Bo"}
    bench.send(samples.eye(study, "R"), samples.eye(other, "L", 1400))
    assert {str(each.PatientName): reports.eyes(each) for each in bench.reports()} == {
        "Berg^Ann": ["Right"],
        "Other^Bo": ["Left"],
    }
    with bench.database.read() as session:
        assert len(patients.record_of(session, session.get(Study, 1))) == 1
    with pytest.raises(DicomWorkerError, match=r"--study 1: .*19600101.*--study 2: .*19990101"):
        bench.withdraw(study)
    bench.commands.withdraw([Study.id == 2], Images())
    bench.work()
    assert bench.reports()[-1].PatientName == "Other^Bo"
    assert not bench.problems()


@pytest.mark.parametrize("stem", ["77\\", "7" * 3000])
def test_ids_are_compared_whole(bench, stem):
    for year, ending in ((2024, "1001"), (2025, "2002"), (2026, "1001")):
        bench.send(samples.eye(visit(year, PatientID=stem + ending)))
    quotes = ["Since 2024" in reports.text(each) for each in bench.reports()]
    assert quotes == [False, False, True]
    assert len({row["patient_id"] for row in bench.results()}) == 2


def test_an_id_with_a_backslash_is_reported_as_it_came(bench):
    bench.send(samples.eye(visit(2024, PatientID="77\\1001")))
    assert bench.reports()[0].PatientID == ["77", "1001"]


def test_an_image_forwarded_with_its_issuer_is_a_revision_of_one_study(bench):
    study = visit(2025)
    image = samples.eye(study)
    bench.send(image)
    bench.send(changed(image, IssuerOfPatientID="CLINIC"))
    bench.send(image)
    first, second = bench.reports()
    assert ("revision 2" in second.SeriesDescription, second.IssuerOfPatientID) == (True, "CLINIC")
    assert reports.said(first) == reports.said(second)
    assert len(bench.results()) == 1
    bench.withdraw(study)
    assert reports.headline(bench.reports()[-1]) == "WITHDRAWN"


def test_a_device_that_missed_a_corrected_name_still_reaches_the_study(bench):
    study = visit(2025)
    right = samples.eye(study, "R")
    bench.send(right)
    bench.send(changed(right, IssuerOfPatientID="CLINIC", PatientName="Bergman^Ann"))
    bench.send(samples.eye(study, "L"))
    last = bench.reports()[-1]
    assert (last.PatientName, reports.eyes(last)) == ("Bergman^Ann", ["Right", "Left"])


def test_a_correction_to_another_person_with_the_same_id_moves_only_that_image(bench):
    study = visit(2025, PatientBirthDate="")
    left = samples.eye(study, "L")
    bench.send(samples.eye(study, "R", 1400), left)
    bench.send(changed(left, PatientName="Other^Bo", PatientBirthDate="19990101"))
    assert {str(each.PatientName): reports.eyes(each) for each in bench.reports()} == {
        "Berg^Ann": ["Right"],
        "Other^Bo": ["Left"],
    }


def test_a_merge_takes_the_new_records_issuer_and_never_overrides_a_birth_date(bench):
    trauma = {"PatientID": "T", "PatientName": "Trauma^X", "IssuerOfPatientID": "ER"}
    bench.send(samples.eye(visit(2024)), samples.eye(visit(2025, PatientBirthDate="", **trauma)))
    merge(bench, "T", "7")
    assert (bench.reports()[-1].PatientID, "IssuerOfPatientID" in bench.reports()[-1]) == (
        "7",
        False,
    )
    bench.send(samples.eye(visit(2026, PatientBirthDate="19990101", **trauma)))
    assert (bench.reports()[-1].PatientID, "Since" in reports.text(bench.reports()[-1])) == (
        "T",
        False,
    )


def test_people_who_share_a_placeholder_are_not_one_patient(bench):
    bench.send(
        *(samples.eye(visit(2024, PatientID="UNKNOWN", PatientName=n)) for n in ("A^", "B^"))
    )
    with bench.database.read() as session, pytest.raises(DicomWorkerError, match="--study"):
        patients.find_record(session, "UNKNOWN")


def test_a_merge_joins_histories_halves_of_a_study_and_later_images(bench):
    old, new = visit(2024, PatientID="TEMP-1", PatientName="Doe^Jane"), visit(2026)
    first = samples.eye(old)
    bench.send(first, samples.eye(new, cup_um=1400))
    bench.send(samples.eye(new | {"PatientID": "TEMP-1", "PatientName": "Doe^Jane"}, "L"))
    merge(bench, "TEMP-1", "7")

    earlier, later = bench.reports(old)[-1], bench.reports(new)[-1]
    assert (earlier.PatientID, earlier.PatientName) == ("7", "Berg^Ann")
    assert reports.eyes(later) == ["Right", "Left"]
    assert "Since 2024-01-01" in reports.text(later)
    assert not bench.problems()
    count = len(bench.reports())
    bench.send(first, changed(first, PatientID="7", PatientName="Berg^Ann"))
    assert len(bench.reports()) == count
    bench.send(samples.eye(old, "L"))
    assert {row["patient_id"] for row in bench.results()} == {"7"}
    assert bench.ask("SELECT count(*) FROM study_status") == [(2,)]


def test_a_mistaken_merge_can_be_merged_on(bench):
    old = visit(2024, PatientID="A")
    bench.send(samples.eye(old))
    for old_id, new_id in ("AB", "BC", "CA"):
        merge(bench, old_id, new_id)
        bench.send(samples.eye(old))
        assert {row["patient_id"] for row in bench.results()} == {new_id}


def test_different_people_are_not_merged(bench):
    other = visit(2025, PatientID="8", PatientBirthDate="19990101")
    bench.send(samples.eye(visit(2024)), samples.eye(other))
    with pytest.raises(DicomWorkerError, match="different birth dates"):
        merge(bench, "8", "7")
    with pytest.raises(DicomWorkerError, match="placeholder"):
        merge(bench, "8", "UNKNOWN")


def test_a_study_refiled_under_the_right_patient_changes_histories(bench):
    wrong = visit(2024, PatientID="8", PatientName="Other^Bo")
    theirs, hers = visit(2026, PatientID="8", PatientName="Other^Bo"), visit(2026)
    image = samples.eye(wrong)
    bench.send(image)
    bench.send(samples.eye(theirs), samples.eye(hers))
    bench.send(changed(image, **ANN))

    last = {each.PatientID: each for each in bench.reports(wrong)}
    assert (reports.said(last["8"]), reports.eyes(last["7"])) == (("WITHDRAWN", {}), ["Right"])
    for study, quotes in ((theirs, [True, False]), (hers, [False, True])):
        assert ["Since 2024" in reports.text(each) for each in bench.reports(study)] == quotes
    with pytest.raises(DicomWorkerError, match="no such image"):
        bench.commands.restore([*of(wrong), Study.patient_id == "8"], Images())
