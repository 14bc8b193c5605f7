"""The views that admins query. They hold no data, so every upgrade ends by making them anew."""

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    pass
