"""What some tests need from outside. Where it is missing they skip, but in CI they fail."""

import os
import shutil
from pathlib import Path

import pytest

REPOSITORY = Path(__file__).resolve().parents[2]
_SEARCH_PATH = os.pathsep.join(
    [*map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"))), "/usr/bin", "/usr/sbin"]
    # pynetdicom installs scripts with DCMTK's names beside the interpreter.
    + [p for p in os.get_exec_path() if not (Path(p).parent / "pyvenv.cfg").exists()]
)


def missing(what):
    if os.environ.get("CI"):
        pytest.fail(f"CI lacks {what}")
    pytest.skip(f"needs {what}")


def program(name):
    return shutil.which(name, path=_SEARCH_PATH) or missing(f"the program {name}")


def labelled_images():
    folder = Path(os.environ.get("LABELLED_IMAGES", REPOSITORY.parent / "shared" / "data"))
    return folder if (folder / "fundus").is_dir() else missing("labelled images (LABELLED_IMAGES)")
