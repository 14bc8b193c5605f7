"""Logging that holds no patient's name or id."""

import logging
import traceback
import warnings
from types import TracebackType

_ExcInfo = tuple[type[BaseException], BaseException, TracebackType | None] | tuple[None, None, None]


class _WithoutExceptionText(logging.Formatter):
    """Libraries quote the offending value in their exceptions, so only type and place are kept."""

    def formatException(self, ei: _ExcInfo) -> str:  # noqa: N802
        kind, _, trace = ei
        return "".join(traceback.format_tb(trace)) + (kind.__name__ if kind else "")


def silence_dicom_libraries() -> None:
    """They log and warn with the values of attributes that they dislike."""
    for name in (
        "pydicom",
        "pynetdicom",
        "openjpeg",
        "pylibjpeg",
        "dicomweb_client",
        "urllib3",
        "hl7",
    ):
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    warnings.filterwarnings("ignore", module=r"(pydicom|pynetdicom|PIL)\b")


def configure_logging() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_WithoutExceptionText("%(asctime)s %(levelname)s %(message)s"))
    logging.basicConfig(level=logging.WARNING, handlers=[handler], force=True)
    logging.getLogger("dicom_worker").setLevel(logging.INFO)
    silence_dicom_libraries()
