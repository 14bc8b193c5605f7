"""The task that sets a second copy of an image against the earlier ones."""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import timedelta

from dicom_worker.analysis.likeness import Likeness
from dicom_worker.jobs.analyse import MAX_ATTEMPTS
from dicom_worker.jobs.analysis_process import AnalysisProcess, InterruptedAnalysisError
from dicom_worker.jobs.context import Context
from dicom_worker.store.filing import Comparison, Condition, Received, copies_of, next_rival
from dicom_worker.store.leases import Lease
from dicom_worker.store.tables import Instance, Rival, now

log = logging.getLogger(__name__)


def compare(context: Context, process: AnalysisProcess, lease: Lease) -> None:
    files = context.files
    with context.database.read() as session:
        rival = session.get_one(Rival, lease.id)
        is_next = next_rival(session, rival.sop_instance_uid) is rival
        known = copies_of(session, rival.sop_instance_uid)
    if not is_next:
        with context.database.write() as session:
            lease.put_off(session, now() + timedelta(seconds=2))
        return

    def inspect(file: str) -> Likeness | None:
        try:
            return None if files.is_lost(file) else process.inspect(files.path(file))
        except InterruptedAnalysisError:
            if lease.attempt < MAX_ATTEMPTS:
                raise
            return None

    comparison = comparison_of(Received(**rival.received), known, inspect, files.is_lost)
    with context.transition() as life:
        verdict = life.record_comparison(lease, comparison)
    log.info("a second copy of an image: %s", verdict.name.lower().replace("_", " "))


def comparison_of(
    received: Received,
    known: Sequence[Instance],
    inspect: Callable[[str], Likeness | None],
    is_lost: Callable[[str], bool],
) -> Comparison:
    """Opens only the earlier copies that may be the same image."""
    likeness = inspect(received.file)
    likenesses, conditions = {}, {}
    for copy in known:
        if copy.likeness and not (likeness and likeness.has_pixels_of(copy.likeness)):
            continue
        if copy.file is None or is_lost(copy.file):
            conditions[copy.id] = Condition.GONE
        elif found := inspect(copy.file):
            likenesses[copy.id] = found
        else:
            conditions[copy.id] = Condition.DAMAGED
    return Comparison(
        received=replace(received, likeness=likeness), likenesses=likenesses, conditions=conditions
    )
