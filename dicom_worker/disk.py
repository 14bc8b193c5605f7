"""What it takes for a file to outlast a power cut."""

import os
from pathlib import Path


def sync_folder(folder: Path) -> None:
    """A file is only as durable as the directory entry that names it."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
