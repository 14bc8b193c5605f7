from datetime import timedelta

from dicom_worker.store.retention import expire_images, sweep_leftovers
from tests.support import reports, samples


def test_images_expire_only_when_their_time_is_up_and_results_stay(bench):
    study, files = samples.study(), bench.files
    bench.send(samples.eye(study), samples.photograph(study), samples.eye(samples.study()))
    (stale := files.spool / "old.partial").touch()
    assert expire_images(bench.database, files, timedelta(days=30)) == 0
    sweep_leftovers(bench.database, files, timedelta(0), timedelta(days=30))
    assert not stale.exists()
    before = bench.results()
    assert expire_images(bench.database, files, timedelta(0)) == 2
    assert not list(files.images.rglob("*.dcm"))
    assert bench.results() == before
    assert bench.ask("SELECT id FROM previews")
    assert before[0]["sop_instance_uid"] in bench.commands.reprocess([], send=False).expired

    bench.send(samples.photograph(study, "R"))
    assert len(reports.groups(bench.reports(study)[-1])) == 3
