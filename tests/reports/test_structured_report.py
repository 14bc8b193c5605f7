import highdicom
import pytest
from pydicom import dcmread

from dicom_worker.analysis.records import Status
from dicom_worker.analysis.thresholds import Thresholds
from dicom_worker.dicom.header import Header
from dicom_worker.findings.study import summarise
from dicom_worker.measurements import CATALOGUE, Direction
from dicom_worker.reports.derived import Revision, to_bytes
from dicom_worker.reports.structured_report import structured_report
from tests.support import reports, samples
from tests.support.findings import b_scan_result, examined, photograph_result, refusal


def written(path, results, header=None):
    header = header or Header.read(samples.saved(samples.photograph(samples.study()), path))
    findings = summarise([examined(result) for result in results], Thresholds())
    revision = Revision(study_uid=header.study_uid, attributes=header.attributes)
    path.write_bytes(to_bytes(structured_report(findings, revision)))
    reports.assert_valid(path)
    return dcmread(path)


@pytest.mark.slow
def test_a_report_says_what_was_found_for_each_eye_and_passes_all_three_validators(tmp_path):
    every_measurement = dict.fromkeys(CATALOGUE.keys() - {"cdr", "bmo_mrw_um"}, 0.25)
    results = [
        photograph_result("R", **every_measurement | {"vertical_cdr": 0.72, "notch": True}),
        b_scan_result("R", 0.4),
        refusal("L", Status.UNGRADABLE, "too dark"),
        refusal(None, Status.UNSUPPORTED, "a PDF"),
    ]
    report = written(tmp_path / "sr.dcm", results)
    reports.assert_pixelmed_accepts(tmp_path / "sr.dcm")

    assert report.SOPClassUID == "1.2.840.10008.5.1.4.1.1.88.33"
    assert report.ContentTemplateSequence[0].TemplateIdentifier == "1500"
    assert report.VerificationFlag == "UNVERIFIED"
    right, _, left = reports.groups(report).values()
    assert reports.numbers(right)[reports.VERTICAL_CDR] == 0.72
    assert {
        "363698007": "81745001",
        "272741003": "24028007",
        "121071": "232079008",
    }.items() <= reports.coded(right).items()
    assert "vertical CDR 0.72 is at least" in reports.text(right)
    assert "1.0+test" in reports.text(right)
    assert {"272741003": "7771000", "111101": "111235"}.items() <= reports.coded(left).items()
    assert not reports.numbers(left)
    assert reports.headline(report) == "232079008"
    for words in (
        "too dark",
        "a PDF",
        "unverified",
        "research use",
        "not a medical device",
        "may still have glaucoma",
    ):
        assert words in reports.text(report)


def test_another_library_finds_each_eyes_measurements(tmp_path):
    written(tmp_path / "sr.dcm", [photograph_result("R", 0.72), photograph_result("L", 0.4)])
    groups = highdicom.sr.srread(tmp_path / "sr.dcm").content.get_image_measurement_groups()
    vertical = highdicom.sr.CodedConcept(reports.VERTICAL_CDR, "DCM", "Cup to disc ratio vertical")
    assert {
        group.tracking_identifier: [each.value for each in group.get_measurements(vertical)]
        for group in groups
    } == {"Right eye, photograph": [0.72], "Left eye, photograph": [0.4]}


def test_coordinates_are_column_then_row_from_the_corner_of_the_first_pixel(tmp_path):
    report = written(tmp_path / "sr.dcm", [photograph_result("R")])
    vertical = next(
        item for item in reports.walk(report) if reports.name_of(item) == reports.VERTICAL_CDR
    )
    assert list(vertical.ContentSequence[0].GraphicData) == [300.5, 100.5, 300.5, 200.5]


@pytest.mark.parametrize(
    ("direction", "code"),
    [
        (Direction.HORIZONTAL, reports.HORIZONTAL_CDR),
        (Direction.VERTICAL, reports.VERTICAL_CDR),
        (None, "BSCAN_CDR"),
    ],
)
def test_a_b_scan_takes_a_directional_code_only_where_its_direction_is_known(
    tmp_path, direction, code
):
    (group,) = reports.groups(
        written(tmp_path / "sr.dcm", [b_scan_result("L", 0.4, direction)])
    ).values()
    assert {c: v for c, v in reports.numbers(group).items() if v == 0.4} == {code: 0.4}
    methods = [
        reports.coded(item)["370129005"]
        for item in reports.walk(group)
        if reports.name_of(item) in (code, "CDR_RPE")
    ]
    assert methods == ["PLANE_150", "PLANE_0"]
    assert "underestimates" in reports.text(group)


def test_unknown_laterality_is_said_and_never_coded(tmp_path):
    (group,) = reports.groups(written(tmp_path / "sr.dcm", [photograph_result(None)])).values()
    assert "272741003" not in reports.coded(group)
    assert "Laterality is unknown" in reports.text(group)


def test_a_source_without_patient_or_study_attributes_still_gives_a_valid_report(tmp_path):
    source = samples.photograph({})
    del source.SeriesInstanceUID
    header = Header.read(samples.saved(source, tmp_path / "bare.dcm"))
    report = written(tmp_path / "sr.dcm", [photograph_result("R")], header)
    assert report.PatientID == ""
    assert report.StudyInstanceUID.is_valid


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("keyword", "sent", "reported"),
    [
        ("PatientSex", "MALE", "M"),
        ("PatientSex", "U", ""),
        ("PatientBirthDate", "00000000", ""),
        ("PatientBirthDate", "1960.02.01", "19600201"),
        ("PatientBirthDate", "01/02/1960", ""),
        ("StudyDate", "20260231", ""),
        ("StudyTime", "10:30:05", "103005"),
        ("StudyTime", "250000", ""),
        ("PatientName", "Ann Smith", "Ann Smith"),
        ("IssuerOfPatientID", "CLINIC", "CLINIC"),
    ],
)
def test_odd_values_are_mended_or_blanked(tmp_path, keyword, sent, reported):
    source = samples.photograph(samples.study(**{keyword: sent}))
    header = Header.read(samples.saved(source, tmp_path / "odd.dcm"))
    assert (
        str(written(tmp_path / "sr.dcm", [photograph_result("R")], header)[keyword].value or "")
        == reported
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    ("character_set", "spelling", "name"),
    [
        ("ISO_IR 100", "ISO IR 100", "Müller^Zoë"),
        ("ISO_IR 192", "ISO_IR192 ", "Nguyễn^Đức"),
        ("ISO_IR 192", "utf-8     ", "王^小东"),
        ("ISO_IR 144", "iso-ir-144", "Иванов^Иван"),
        ("GB18030", "GB18030", "王^小东"),
        (["", "ISO 2022 IR 87"], "\\ISO_2022_IR_87", "Yamada^Tarou=山田^太郎=やまだ^たろう"),
    ],
)
def test_a_name_survives_any_character_set_misspelt_or_not(tmp_path, character_set, spelling, name):
    path = samples.saved(
        samples.photograph(samples.study(PatientName=name), SpecificCharacterSet=character_set),
        tmp_path / "in.dcm",
    )
    proper = character_set if isinstance(character_set, str) else "\\".join(character_set)
    path.write_bytes(path.read_bytes().replace(proper.encode(), spelling.encode(), 1))
    assert (
        written(tmp_path / "sr.dcm", [photograph_result("R")], Header.read(path)).PatientName
        == name
    )
