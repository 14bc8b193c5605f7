"""The views, made anew by every upgrade. Columns are only ever added, and at the end."""

from sqlalchemy import Connection

from dicom_worker.measurements import COLUMNS

_PATIENT = """
    studies.id AS study_id, studies.study_uid, studies.accession_number, studies.study_date,
    studies.patient_id, {issuer} AS patient_id_issuer, studies.patient_name"""
# A review bears on its own scan, and on the study's other scans of that eye and kind.
_EYE_REVIEWS = """
SELECT results.id AS result_id, reviews.id AS review_id, reviews.agrees, seen.flag
FROM results
JOIN scans ON scans.id = results.scan_id
JOIN scans AS reviewed ON reviewed.study_id = scans.study_id AND reviewed.withdrawn_at IS NULL
JOIN results AS present ON present.scan_id = reviewed.id AND present.is_current
JOIN results AS seen ON seen.scan_id = reviewed.id
JOIN reviews ON reviews.result_id = seen.id
WHERE reviewed.id = scans.id
    OR (present.laterality = results.laterality AND present.kind = results.kind)
"""
_EYE_RESULTS = """
SELECT {patient}, scans.device, scans.received_at,
    results.laterality, results.kind, results.status, results.reason, results.cdr, {measurements},
    results.measurements, results.flag, results.flag_reasons, results.model_version,
    (SELECT agrees FROM eye_reviews WHERE result_id = results.id AND eye_reviews.flag = results.flag
        ORDER BY review_id DESC LIMIT 1) AS clinician_agrees
FROM results
JOIN scans ON scans.id = results.scan_id
JOIN studies ON studies.id = scans.study_id
WHERE results.speaks_for_eye AND scans.withdrawn_at IS NULL
"""
_REVISION = "(SELECT max(revision) FROM reports AS every WHERE every.study_id = studies.id)"
_DELIVERIES = """
    FROM reports
    JOIN report_objects ON report_objects.report_id = reports.id
    JOIN deliveries ON deliveries.object_id = report_objects.id
    WHERE reports.study_id = studies.id"""
_LATEST = f"{_DELIVERIES} AND reports.revision = {_REVISION}"
_STUDY_STATUS = f"""
SELECT {{patient}}, studies.received_at, studies.headline, {_REVISION} AS revision,
    CASE
        WHEN studies.state = 'failed' THEN 'failed'
        WHEN studies.state <> 'done' THEN 'pending'
        WHEN {_REVISION} IS NULL THEN 'none: nothing to measure'
        WHEN EXISTS (SELECT 1 {_DELIVERIES} AND deliveries.state IN ('waiting', 'running'))
            THEN 'undelivered'
        WHEN EXISTS (SELECT 1 {_LATEST} AND deliveries.state = 'done') THEN 'delivered'
        ELSE 'not sent'
    END AS report,
    coalesce(
        studies.error,
        (SELECT max(deliveries.error) {_DELIVERIES} AND deliveries.state IN ('waiting', 'running')),
        (SELECT max(deliveries.error) {_LATEST}),
        (SELECT max(scans.error) FROM scans WHERE scans.study_id = studies.id)
    ) AS error,
    studies.conflict,
    (SELECT count(*) FROM scans WHERE scans.study_id = studies.id) AS scans
FROM studies
"""


def replace_views(connection: Connection) -> None:
    """In place on PostgreSQL, which keeps what was granted on them."""
    is_sqlite = connection.dialect.name == "sqlite"

    def member(column: str, key: str) -> str:
        return f"json_extract({column}, '$.{key}')" if is_sqlite else f"{column} ->> '{key}'"

    patient = _PATIENT.format(issuer=member("studies.attributes", "IssuerOfPatientID"))
    measurements = ", ".join(
        f"CAST({member('results.measurements', name)} AS DOUBLE PRECISION) AS {name}"
        for name in (each.name for each in COLUMNS)
    )
    for name, query in (
        ("eye_reviews", _EYE_REVIEWS),
        ("eye_results", _EYE_RESULTS.format(patient=patient, measurements=measurements)),
        ("study_status", _STUDY_STATUS.format(patient=patient)),
    ):
        if is_sqlite:
            connection.exec_driver_sql(f"DROP VIEW IF EXISTS {name}")
        connection.exec_driver_sql(
            f"CREATE {'' if is_sqlite else 'OR REPLACE'} VIEW {name} AS {query}"
        )
