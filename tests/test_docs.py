"""The docs' tables say what the code does."""

import re

import pytest
from typer.main import get_command

from dicom_worker.cli import app
from dicom_worker.dicom.header import MEASURED_CLASSES
from dicom_worker.dicom.outputs import SOP_CLASSES
from dicom_worker.network.listener import TRANSFER_SYNTAXES
from dicom_worker.settings import Profile, Settings
from tests.support.needs import REPOSITORY

DOCS = REPOSITORY / "docs"


@pytest.mark.parametrize(
    ("heading", "uids"),
    [
        ("Classes that are measured", MEASURED_CLASSES),
        ("Transfer syntaxes that are accepted", TRANSFER_SYNTAXES),
        ("Objects that are written", SOP_CLASSES.values()),
    ],
)
def test_the_conformance_statements_tables(heading, uids):
    section = (DOCS / "conformance.md").read_text().split(f"## {heading}")[1].split("\n## ")[0]
    assert re.findall(r"\| ([^|]+) \| `(1\.[\d.]+)` \|", section) == [
        (uid.name, uid) for uid in uids
    ]


def test_every_setting_and_command_is_documented():
    settings, commands = ((DOCS / name).read_text() for name in ("settings.md", "commands.md"))
    assert [
        key for key in (*Settings.model_fields, *Profile.model_fields) if f"`{key}`" not in settings
    ] == []
    assert [name for name in get_command(app).commands if f"`{name}" not in commands] == []
