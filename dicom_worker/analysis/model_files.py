"""Where the weights are, and the version that names them. No torch, so anything may ask."""

import hashlib
from importlib import resources
from pathlib import Path

METHOD_VERSION = "0.5.0"
"""The last release that changed how a scan is measured. Raising it starts every trend afresh."""


def shipped_models() -> Path:
    return Path(str(resources.files("dicom_worker.models")))


def model_version(*weight_files: Path) -> str:
    """The method's version and a digest of the weights, such as `0.1.0+3fa9c1d2`."""
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in weight_files))
    return f"{METHOD_VERSION}+{digest.hexdigest()[:8]}"
