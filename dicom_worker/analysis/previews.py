"""Small copies of a scan, which are kept with its result."""

import io

import cv2
import numpy as np
from PIL import Image

from dicom_worker.analysis.arrays import Floats, Pixels, resize
from dicom_worker.analysis.fundus.window import Circle, Window
from dicom_worker.analysis.records import Photograph, Result, ScanPixels, View, Volume

_DISC_VIEW_SIZE = 512


def _view(name: str, pixels: Pixels, box: tuple[int, ...]) -> View:
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=88)
    return View(name=name, jpeg=file.getvalue(), box=box)


def heat_view(name: str, crop: Pixels, heat: Floats, box: tuple[int, ...]) -> View:
    colours = cv2.applyColorMap((heat * 255).astype(np.uint8), cv2.COLORMAP_TURBO)[..., ::-1]
    return _view(name, resize(crop // 2 + colours // 2, _DISC_VIEW_SIZE, _DISC_VIEW_SIZE), box)


def views_of(scan: ScanPixels, result: Result) -> list[View]:
    if isinstance(scan, Volume):
        scan = scan.frame(scan.frame_count // 2 if result.frame is None else result.frame)
    rows, columns = scan.pixels.shape[:2]
    everything = (0, 0, columns, rows)
    if not isinstance(scan, Photograph):
        return [_view("b_scan", resize(scan.pixels, 480, 960), everything)]
    scale = _DISC_VIEW_SIZE / max(rows, columns)
    views = [
        _view(
            "whole",
            resize(scan.pixels, max(round(rows * scale), 1), max(round(columns * scale), 1)),
            everything,
        )
    ]
    if "disc" in result.outlines:
        disc = np.array(result.outlines["disc"])
        x, y = disc.mean(axis=0)
        window = Window.around(Circle(x=x, y=y, diameter=np.ptp(disc, axis=0).max()), 1.8)
        crop = window.cut(scan.pixels, _DISC_VIEW_SIZE, cv2.BORDER_CONSTANT)
        brightened = cv2.convertScaleAbs(crop, alpha=max(235 / max(int(crop.max()), 1), 1))
        views.append(_view("disc", brightened, window.box))
    return views
