"""Copies of an image, merged patients, what is promised or withheld, and reviews that last."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"

_TIME = sa.DateTime(timezone=True)
_STUDY_OF_SCAN = "FROM studies WHERE studies.id = scans.study_id"
_CARRY_OVER = (
    "UPDATE studies SET heard_at = received_at, is_promised = may_send AND state <> 'done'",
    f"""UPDATE scans SET gather_key = substr(gather_key, 1, 64),
        may_send = (SELECT may_send {_STUDY_OF_SCAN})""",
    """UPDATE results SET scan_type = CASE
        WHEN kind = 'fundus' THEN 'photograph'
        WHEN substr(pattern, 1, 6) = 'volume' THEN 'volume'
        ELSE 'b_scan' END
    WHERE status = 'measured'""",
    # A scan that gave up has its error in its result.
    "UPDATE scans SET error = NULL WHERE due_at IS NULL",
    f"""UPDATE instances SET attributes = (
        SELECT (SELECT attributes {_STUDY_OF_SCAN}) FROM scans WHERE id = instances.scan_id)""",
    """UPDATE reports SET attributes = (SELECT attributes FROM studies WHERE id = study_id)""",
    """UPDATE reports SET quoted = '[]' WHERE NOT EXISTS (
        SELECT 1 FROM studies JOIN studies AS earlier ON earlier.patient_key = studies.patient_key
        WHERE studies.id = reports.study_id AND earlier.study_date < studies.study_date)""",
    # Reprocessed without --send, after the last report that was sent.
    """UPDATE results SET is_withheld = true
    WHERE id > (SELECT min(id) FROM results AS first WHERE first.scan_id = results.scan_id)
    AND created_at > (
        SELECT max(reports.created_at) FROM scans JOIN reports ON reports.study_id = scans.study_id
        WHERE scans.id = results.scan_id AND NOT scans.may_send AND reports.is_sent)""",
    """UPDATE reviews SET asymmetries_seen = '["fundus", "oct"]' WHERE EXISTS (
        SELECT 1 FROM results JOIN scans ON scans.id = results.scan_id
        JOIN studies ON studies.id = scans.study_id
        WHERE results.id = reviews.result_id AND headline = 'glaucoma_suspect' AND urgency = 0)""",
)
_TWINS = """
SELECT first.scan_id, later.scan_id,
    (SELECT count(*) FROM instances WHERE scan_id = first.scan_id)
        <= (SELECT count(*) FROM instances WHERE scan_id = later.scan_id)
    AND EXISTS (
        SELECT 1 FROM results WHERE scan_id = first.scan_id AND is_current AND status = 'failed')
FROM scans AS copy
JOIN instances AS later ON later.scan_id = copy.id
JOIN instances AS first ON first.sop_instance_uid = later.sop_instance_uid AND first.id < later.id
JOIN scans AS original ON original.id = first.scan_id AND original.study_id = copy.study_id
WHERE copy.conflict IS NOT NULL AND copy.withdrawn_at IS NULL AND original.withdrawn_at IS NULL
ORDER BY later.id, first.id
"""


def upgrade() -> None:
    is_sqlite = op.get_bind().dialect.name == "sqlite"
    if is_sqlite:  # so that views, an admin's own too, outlast the rebuilding of a table
        op.execute("PRAGMA legacy_alter_table = ON")
    _add_columns()
    _add_tables()
    for statement in _CARRY_OVER:
        op.execute(statement)
    _set_second_copies_aside()
    _drop_columns(is_sqlite)
    _spread_counters()


def _add_columns() -> None:
    for table, name in (
        ("studies", "is_promised"),
        ("studies", "is_corrected"),
        ("scans", "may_send"),
        ("results", "is_withheld"),
        ("reports", "is_retracted"),
    ):
        op.add_column(table, sa.Column(name, sa.Boolean, nullable=False, server_default=sa.false()))
    for table, name, empty in (
        ("instances", "attributes", "{}"),
        ("reports", "attributes", "{}"),
        ("workers", "queues", "[]"),
        ("reviews", "asymmetries_seen", "[]"),
    ):
        op.add_column(table, sa.Column(name, sa.JSON, nullable=False, server_default=empty))
    for table, name, kind in (
        ("studies", "heard_at", _TIME),
        ("instances", "likeness", sa.JSON()),
        ("instances", "replaced_at", _TIME),
        ("reports", "quoted", sa.JSON()),
        ("fetches", "moving_until", _TIME),
        ("workers", "fault", sa.Text()),
        ("results", "scan_type", sa.Text()),
    ):
        op.add_column(table, sa.Column(name, kind))
    op.add_column(
        "results", sa.Column("author", sa.Text, nullable=False, server_default="networks")
    )
    op.create_index("ix_deliveries_state", "deliveries", ["state"])
    is_set = sa.text("error IS NOT NULL")
    op.create_index(
        "ix_scans_error", "scans", ["error"], sqlite_where=is_set, postgresql_where=is_set
    )


def _add_tables() -> None:
    op.create_table(
        "merges",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("old_id", sa.Text, nullable=False, index=True),
        sa.Column("new_id", sa.Text, nullable=False),
        sa.Column("old", sa.JSON, nullable=False),
        sa.Column("new", sa.JSON, nullable=False),
    )
    op.create_table(
        "rivals",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("sop_instance_uid", sa.Text, nullable=False, index=True),
        sa.Column("study_uid", sa.Text, nullable=False, index=True),
        sa.Column(
            "study_id", sa.Integer, sa.ForeignKey("studies.id", ondelete="SET NULL"), index=True
        ),
        sa.Column("file", sa.Text, nullable=False, index=True),
        sa.Column("received", sa.JSON, nullable=False),
        sa.Column("is_live", sa.Boolean, nullable=False),
        sa.Column("may_send", sa.Boolean, nullable=False),
        sa.Column("state", sa.Text, nullable=False),
        sa.Column("due_at", _TIME),
        sa.Column("queued_at", _TIME, nullable=False),
        sa.Column("holder", sa.Text),
        sa.Column("attempts", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("finished_at", _TIME),
    )


def _set_second_copies_aside() -> None:
    """Of two copies in a study, the first stood unless it was unreadable. The other keeps its rows.
    Its hash is cleared, so that it is judged by its pixels if it is sent again."""
    connection = op.get_bind()
    lost: set[int] = set()
    for first, later, first_gives_way in connection.execute(sa.text(_TWINS)).all():
        if not lost & {first, later}:
            lost.add(first if first_gives_way else later)
    set_aside = sa.text(
        "UPDATE instances SET replaced_at = CURRENT_TIMESTAMP, sha256 = '', attributes = '{}' "
        "WHERE scan_id = :scan"
    )
    for scan_id in lost:
        connection.execute(set_aside, {"scan": scan_id})


def _drop_columns(is_sqlite: bool) -> None:
    """SQLite rebuilds the table, and would forget the ids that erased studies had."""
    connection, never_reused = op.get_bind(), {"sqlite_autoincrement": True}
    last_id = is_sqlite and connection.scalar(
        sa.text("SELECT seq FROM sqlite_sequence WHERE name = 'studies'")
    )
    op.drop_index("ix_studies_patient_key")
    with op.batch_alter_table("studies", table_kwargs=never_reused) as studies:
        studies.drop_constraint("uq_studies_key")
        studies.alter_column("heard_at", nullable=False)
        for name in ("key", "patient_key", "may_send"):
            studies.drop_column(name)
    if last_id:
        op.execute("DELETE FROM sqlite_sequence WHERE name = 'studies'")
        op.execute(f"INSERT INTO sqlite_sequence VALUES ('studies', {last_id:d})")
    if is_sqlite:
        with op.batch_alter_table("results", recreate="always", table_kwargs=never_reused):
            pass


def _spread_counters() -> None:
    totals = "name, device, count, total, updated_at"
    op.execute(f"CREATE TABLE totals AS SELECT {totals} FROM counters")
    op.drop_table("counters")
    op.create_table(
        "counters",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("device", sa.Text, nullable=False),
        sa.Column("count", sa.BigInteger, nullable=False),
        sa.Column("total", sa.Double, nullable=False),
        sa.Column("updated_at", _TIME, nullable=False),
        sa.Index("ix_counters_name_counters_device", "name", "device"),
    )
    op.execute(f"INSERT INTO counters ({totals}) SELECT {totals} FROM totals")
    op.drop_table("totals")
