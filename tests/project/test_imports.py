"""The light parts stay light. import-linter holds the direction of imports."""

import subprocess
import sys
import tomllib

import pytest

from tests.support.needs import REPOSITORY

PACKAGE = REPOSITORY / "dicom_worker"


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("cli.node, jobs.intake, workers, web.app", "torch"),
        ("cli, store.database, store.queries", "numpy"),
    ],
)
def test_the_listener_and_the_admin_commands_stay_light(modules, unwanted):
    imports = "; ".join(f"import dicom_worker.{name}" for name in modules.split(", "))
    subprocess.run(
        [sys.executable, "-c", f"{imports}; import sys; assert {unwanted!r} not in sys.modules"],
        check=True,
    )


def test_every_package_is_shipped():
    listed = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["tool"]["setuptools"][
        "packages"
    ]
    found = {
        ".".join(path.parent.relative_to(REPOSITORY).parts) for path in PACKAGE.rglob("__init__.py")
    }
    assert found <= set(listed)
