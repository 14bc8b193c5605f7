"""The views that admins query."""

from alembic import op

revision = "0002"
down_revision = "0001"

_MEASUREMENTS = (
    "vertical_cdr",
    "horizontal_cdr",
    "area_cdr",
    "disc_area_mm2",
    "cup_area_mm2",
    "rim_area_mm2",
    "bmo_mrw_um",
    "quality_score",
)
_PATIENT = """
    studies.id AS study_id, studies.study_uid, studies.accession_number, studies.study_date,
    studies.patient_id, {issuer} AS patient_id_issuer, studies.patient_name"""
_EYE_RESULTS = """
CREATE VIEW eye_results AS
SELECT {patient}, scans.device, scans.received_at,
    results.laterality, results.kind, results.status, results.reason, results.cdr, {measurements},
    results.measurements, results.flag, results.flag_reasons, results.model_version,
    (SELECT agrees FROM reviews WHERE result_id = results.id ORDER BY reviews.id DESC LIMIT 1)
        AS clinician_agrees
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
_STUDY_STATUS = f"""
CREATE VIEW study_status AS
SELECT {{patient}}, studies.received_at, studies.headline, {_REVISION} AS revision,
    CASE
        WHEN studies.state = 'failed' THEN 'failed'
        WHEN studies.state <> 'done' THEN 'pending'
        WHEN {_REVISION} IS NULL THEN 'none: nothing to measure'
        WHEN EXISTS (SELECT 1 {_DELIVERIES} AND deliveries.state IN ('waiting', 'running'))
            THEN 'undelivered'
        WHEN EXISTS (SELECT 1 {_DELIVERIES} AND reports.revision = {_REVISION}) THEN 'delivered'
        ELSE 'not sent'
    END AS report,
    coalesce(
        studies.error,
        (SELECT max(deliveries.error) {_DELIVERIES} AND deliveries.state IN ('waiting', 'running'))
    ) AS error,
    studies.conflict,
    (SELECT count(*) FROM scans WHERE scans.study_id = studies.id) AS scans
FROM studies
"""


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"

    def member(column: str, key: str) -> str:
        return f"json_extract({column}, '$.{key}')" if is_sqlite else f"{column} ->> '{key}'"

    patient = _PATIENT.format(issuer=member("studies.attributes", "IssuerOfPatientID"))
    measurements = ", ".join(
        f"CAST({member('results.measurements', name)} AS DOUBLE PRECISION) AS {name}"
        for name in _MEASUREMENTS
    )
    op.execute(_EYE_RESULTS.format(patient=patient, measurements=measurements))
    op.execute(_STUDY_STATUS.format(patient=patient))
