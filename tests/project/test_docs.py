"""The docs' tables say what the code does."""

import re

import pytest
from typer.main import get_command

from dicom_worker.cli import app
from dicom_worker.dicom.header import MEASURED_CLASSES
from dicom_worker.findings.wording import manual_table
from dicom_worker.network.listener import TRANSFER_SYNTAXES
from dicom_worker.reports.derived import SOP_CLASSES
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


def test_the_table_of_measurements_is_the_catalogues():
    assert manual_table() in (DOCS / "measurements.md").read_text(), "run `make docs`"


def test_every_link_leads_somewhere():
    for page in (*DOCS.glob("*.md"), *REPOSITORY.glob("*.md"), REPOSITORY / "models/README.md"):
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / (file or page.name)
            assert target.exists(), (page.name, file)
            if anchor:
                headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
                slugs = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in slugs, (page.name, anchor)


def test_every_setting_and_command_is_documented():
    settings, commands = ((DOCS / name).read_text() for name in ("settings.md", "commands.md"))
    assert [
        key for key in (*Settings.model_fields, *Profile.model_fields) if f"`{key}`" not in settings
    ] == []
    assert [name for name in get_command(app).commands if f"`{name}" not in commands] == []
