"""JPEG, PNG and TIFF files as arrays."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from dicom_worker.analysis.arrays import Pixels, to_8_bit
from dicom_worker.errors import UnreadableError, UnsupportedError

MAX_PIXELS = 80_000_000
"""A frame's limit. The largest fundus cameras give 50 megapixels."""
_TOO_LARGE = f"the image is over the limit of {MAX_PIXELS // 10**6} megapixels"


def check_size(rows: int, columns: int) -> None:
    if rows * columns > MAX_PIXELS:
        raise UnsupportedError(_TOO_LARGE)


def read_image(path: Path) -> Pixels:
    """8-bit grey or RGB, turned upright as a viewer would show it."""
    try:
        with Image.open(path, formats=("JPEG", "PNG", "TIFF")) as image:
            check_size(image.height, image.width)
            if image.format == "TIFF" and getattr(image, "n_frames", 1) > 1:
                raise UnsupportedError("the TIFF file holds several images; save them one a file")
            ImageOps.exif_transpose(image, in_place=True)
            is_grey = image.mode.startswith(("I", "F")) or image.mode == "L"
            as_stored = is_grey or image.mode == "RGB"
            return to_8_bit(np.asarray(image if as_stored else image.convert("RGB")))
    except UnidentifiedImageError as error:
        raise UnreadableError("the file is not DICOM, JPEG, PNG or TIFF") from error
    except Image.DecompressionBombError as error:
        raise UnsupportedError(_TOO_LARGE) from error
    except (OSError, ValueError, SyntaxError) as error:
        raise UnreadableError(f"the image cannot be read: {error}") from error
