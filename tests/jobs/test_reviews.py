"""A clinician's word lasts."""

import pytest
from sqlalchemy.exc import NoResultFound

from dicom_worker.store.tables import Review
from tests.support import samples
from tests.support.bench import changed


def state(bench):
    """Whether the study is unreviewed, and what was said of each eye."""
    said = bench.ask("SELECT laterality, clinician_agrees FROM eye_results")
    return bool(bench.ask("SELECT urgency FROM studies")[0][0]), dict(said)


def test_it_lasts_through_reprocess_a_retake_a_further_image_and_a_correction(bench):
    study = samples.study()
    first = samples.eye(study, "R", 1400)
    bench.send(first)
    assert state(bench) == (True, {"R": None})
    bench.review(agrees=False)
    bench.reprocess()
    assert state(bench) == (False, {"R": False})
    bench.send(changed(first, ImageLaterality="L"))
    assert state(bench) == (False, {"L": False})
    bench.send(samples.eye(study, "L", 1380, SOPInstanceUID="9.9"), samples.photograph(study, "R"))
    assert state(bench) == (False, {"L": False, "R": None})


def test_only_a_flag_that_nobody_has_seen_makes_a_study_unreviewed(bench):
    study = samples.study()
    bench.send(samples.eye(study, "R", 950))
    bench.review(agrees=True)
    bench.send(samples.eye(study, "L", 500))
    assert state(bench) == (True, {"R": True, "L": None})  # the difference between the eyes
    bench.review(agrees=True, laterality="L")
    bench.reprocess()
    assert state(bench) == (False, {"R": True, "L": True})
    bench.restart(oct_cdr_threshold=0.35)
    bench.reprocess()
    assert state(bench) == (True, {"R": None, "L": True})


def test_a_review_of_the_wrong_patients_eye_leaves_with_it(bench):
    study = samples.study()
    bench.send(samples.eye(study, "R", 1400))
    bench.review(agrees=False)
    bench.withdraw(study)
    bench.send(samples.eye(study, "R", 1380))
    assert state(bench) == (True, {"R": None})


def test_a_review_posted_after_an_erasure_lands_on_nobody(bench):
    bench.send(samples.eye(samples.study()))
    ((erased,),) = bench.ask("SELECT id FROM results")
    with bench.context.transition() as life:
        life.erase(life.lock())
    bench.send(samples.eye(samples.study()))
    late = Review(result_id=erased, user_name="ann", agrees=True, comment="")
    with pytest.raises(NoResultFound), bench.context.transition() as life:
        life.review(late, bench.settings.thresholds)
