import pytest
from hypothesis import given, strategies

from dicom_worker.analysis.flags import Thresholds, decide
from dicom_worker.analysis.records import Flag, Kind, Status
from dicom_worker.analysis.study import Headline, summarise
from tests.support.findings import b_scan_result, examined, photograph_result, refusal


def summary(*results):
    return summarise([examined(result) for result in results], Thresholds())


def test_a_ratio_is_judged_as_it_is_shown():
    thresholds = Thresholds(fundus_cdr=0.65)
    assert decide(Kind.FUNDUS, {"vertical_cdr": 0.648}, thresholds) == (
        Flag.GLAUCOMA_SUSPECT,
        ("vertical CDR 0.65 is at least 0.65",),
    )
    assert decide(Kind.FUNDUS, {"vertical_cdr": 0.644}, thresholds)[0] is Flag.NOT_FLAGGED


def test_the_oct_papers_rule_is_one_setting_away():
    measurements = {"cdr": 0.55, "cdr_at_rpe_level": 0.4}
    assert decide(Kind.OCT, measurements, Thresholds())[0] is Flag.NOT_FLAGGED
    assert decide(Kind.OCT, measurements, Thresholds(oct_plane_um=150, oct_cdr=0.5)) == (
        Flag.GLAUCOMA_SUSPECT,
        ("CDR 150 um above the RPE ends 0.55 is at least 0.5",),
    )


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


def test_an_image_of_unknown_laterality_hides_no_other():
    findings = summary(photograph_result(None, 0.4, quality_score=90), photograph_result(None, 0.8))
    assert len(findings.eyes) == 2
    assert findings.headline is Headline.GLAUCOMA_SUSPECT
