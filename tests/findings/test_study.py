import pytest
from hypothesis import given, strategies

from dicom_worker.analysis.flags import Thresholds
from dicom_worker.analysis.records import Status
from dicom_worker.findings.study import Headline, summarise
from dicom_worker.findings.trend import Earlier, changes
from tests.support.findings import b_scan_result, examined, photograph_result, refusal


def summary(*results):
    return summarise([examined(result) for result in results], Thresholds())


@pytest.mark.parametrize(
    ("results", "headline"),
    [
        ([photograph_result("R"), photograph_result("L")], Headline.NOT_FLAGGED),
        ([photograph_result("R")], Headline.INCOMPLETE),
        ([photograph_result(None), photograph_result(None)], Headline.INCOMPLETE),
        ([photograph_result("R"), refusal("L", Status.UNGRADABLE, "dark")], Headline.INCOMPLETE),
        (
            [photograph_result("R", 0.8), refusal("L", Status.FAILED, "cut")],
            Headline.GLAUCOMA_SUSPECT,
        ),
        (
            [photograph_result("R"), photograph_result("L"), b_scan_result("L", 0.9)],
            Headline.GLAUCOMA_SUSPECT,
        ),
        ([photograph_result("R", 0.3), photograph_result("L", 0.5)], Headline.GLAUCOMA_SUSPECT),
        ([photograph_result("R", 0.3), photograph_result("L", 0.49)], Headline.NOT_FLAGGED),
        ([photograph_result("R", 0.2), b_scan_result("L", 0.6)], Headline.NOT_FLAGGED),
    ],
)
def test_the_headline(results, headline):
    assert summary(*results).headline is headline


@given(strategies.permutations(range(3)))
def test_the_best_image_speaks_whatever_the_order_and_dissent_is_told(order):
    results = [
        photograph_result("R", 0.4, quality_score=90),
        photograph_result("R", 0.8, quality_score=30),
        refusal("R", Status.UNGRADABLE, "dark"),
    ]
    (eye,) = summary(*(results[n] for n in order)).eyes
    assert [scan.result for scan in eye.scans] == results
    assert "would have been flagged" in " ".join(eye.caveats)


def test_a_change_is_called_only_beyond_noise():
    history = [
        Earlier(date=date, result=b_scan_result("R", cdr))
        for date, cdr in (("2020", 0.4), ("2021", 0.45), ("2022", 0.5))
    ]
    assert list(changes(b_scan_result("R", 0.6), history)) == [
        "Since 2022: CDR 0.50 to 0.60, within measurement noise",
        "Since 2020: CDR 0.40 to 0.60, an increase",
    ]


def test_an_image_of_unknown_laterality_hides_no_other():
    findings = summary(photograph_result(None, 0.4, quality_score=90), photograph_result(None, 0.8))
    assert len(findings.eyes) == 2
    assert findings.headline is Headline.GLAUCOMA_SUSPECT
