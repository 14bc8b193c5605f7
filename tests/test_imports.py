"""Imports point one way, and the light parts stay light."""

import ast
import subprocess
import sys
import tomllib

import pytest

from tests.support.needs import REPOSITORY

PACKAGE = REPOSITORY / "dicom_worker"
BELOW_JOBS = {"network", "store", "dicom", "analysis"}
MAY_IMPORT = {
    "analysis": set(),
    "dicom": {"analysis"},
    "network": set(),
    "store": {"analysis"},
    "jobs": BELOW_JOBS,
    "web": {"jobs"} | BELOW_JOBS,
    "demo": {"dicom", "analysis"},
    "training": {"analysis"},
}


def imports_of(folder):
    for path in folder.rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom):
                yield node.module
            elif isinstance(node, ast.Import):
                yield from (alias.name for alias in node.names)


@pytest.mark.parametrize("part", MAY_IMPORT)
def test_imports_point_one_way(part):
    used = {
        name.split(".")[1]
        for name in imports_of(PACKAGE / part)
        if name.startswith("dicom_worker.")
    }
    assert {name for name in used if (PACKAGE / name).is_dir()} <= MAY_IMPORT[part] | {part}


def test_analysis_knows_nothing_of_dicom_sql_or_celery():
    used = {name.split(".")[0] for name in imports_of(PACKAGE / "analysis")}
    assert not used & {"pydicom", "pynetdicom", "highdicom", "sqlalchemy", "celery"}


@pytest.mark.parametrize(
    ("modules", "unwanted"),
    [
        ("cli.node, jobs.intake, jobs.workers, web.app", "torch"),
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
