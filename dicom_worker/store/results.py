"""Analysis's records into rows, and back."""

from sqlalchemy import select, update
from sqlalchemy.orm import Session

from dicom_worker.analysis.records import (
    Direction,
    Flag,
    Kind,
    Laterality,
    Result,
    Status,
    headline_ratio,
)
from dicom_worker.analysis.study import Examined, Source, View
from dicom_worker.store.tables import Preview, Scan, StoredResult, Study


def save_result(session: Session, scan_id: int, examined: Examined) -> None:
    result = examined.result
    session.execute(
        update(StoredResult)
        .filter_by(scan_id=scan_id)
        .values(is_current=False, speaks_for_eye=False)
    )
    session.add(
        StoredResult(
            scan_id=scan_id,
            kind=result.kind,
            laterality=result.laterality,
            status=result.status,
            reason=result.reason,
            cdr=result.measurements.get(headline_ratio(result.measurements)),
            measurements=dict(result.measurements),
            flag=result.flag,
            flag_reasons=list(result.flag_reasons),
            model_version=result.model_version,
            pattern=examined.pattern,
            drawing={
                "outlines": result.outlines,
                "rim_profile": result.rim_profile,
                "frame": result.frame,
                "direction": result.direction,
                "key_source": examined.key_source,
                "key_frame": examined.key_frame,
            },
            previews=[Preview(name=v.name, box=list(v.box), jpeg=v.jpeg) for v in examined.views],
        )
    )


def examined_in_study(session: Session, study_uid: str) -> list[Examined]:
    scans = select(Scan).join(Study).filter_by(study_uid=study_uid).order_by(Scan.id)
    return [load_examined(scan) for scan in session.scalars(scans)]


def load_examined(scan: Scan, *, with_views: bool = True) -> Examined:
    stored = scan.result
    assert stored
    drawing = stored.drawing
    return Examined(
        sources=[
            Source(
                sop_class_uid=i.sop_class_uid,
                sop_instance_uid=i.sop_instance_uid,
                series_uid=i.series_uid,
            )
            for i in scan.instances
        ],
        result=Result(
            kind=Kind(stored.kind) if stored.kind else None,
            status=Status(stored.status),
            reason=stored.reason,
            laterality=Laterality(stored.laterality) if stored.laterality else None,
            measurements=stored.measurements,
            flag=Flag(stored.flag) if stored.flag else None,
            flag_reasons=stored.flag_reasons,
            outlines=drawing["outlines"],
            rim_profile=drawing["rim_profile"],
            frame=drawing["frame"],
            direction=Direction(drawing["direction"]) if drawing["direction"] else None,
            model_version=stored.model_version,
        ),
        views=[
            View(name=p.name, box=tuple(p.box), jpeg=p.jpeg)
            for p in (stored.previews if with_views else ())
        ],
        result_id=stored.id,
        device=scan.device,
        pattern=stored.pattern,
        key_source=drawing["key_source"],
        key_frame=drawing["key_frame"],
    )
