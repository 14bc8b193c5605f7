"""The objects that are timed."""

from dataclasses import replace

import numpy as np
from pydicom import Dataset
from skimage import data

from dicom_worker.analysis.arrays import resize
from dicom_worker.demo.objects import new_study, photograph_object, tomography_object
from dicom_worker.reports.derived import new_uid
from tests.support import devices, volumes


def photograph(megapixels: float) -> Dataset:
    """With a sensor's noise, without which an enlarged picture would decode too easily."""
    side = round(megapixels**0.5 * 1000)
    noise = np.random.default_rng(0).integers(0, 6, (side, side, 3), np.uint8)
    return photograph_object(
        resize(data.retina(), side, side).clip(0, 250) + noise, "L", jpeg=True, **new_study()
    )


def cube(rows: int, columns: int, frames: int) -> Dataset:
    eye = replace(
        devices.CIRRUS_EYE,
        rows=rows,
        columns=columns,
        axial_um=2000 / rows,
        lateral_um=6000 / columns,
    )
    pixels = [cut.draw() for cut, _ in volumes.cube(eye, frames=frames)]
    return tomography_object(
        pixels, (eye.axial_um, eye.lateral_um), "R", frame_spacing_um=6000 / frames, **new_study()
    )


def as_new_study(dataset: Dataset) -> Dataset:
    dataset.StudyInstanceUID, dataset.SeriesInstanceUID, dataset.SOPInstanceUID = (
        new_uid() for _ in range(3)
    )
    dataset.file_meta.MediaStorageSOPInstanceUID = dataset.SOPInstanceUID
    return dataset
