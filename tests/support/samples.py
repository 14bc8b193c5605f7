"""Images that need nothing from outside: scikit-image's retina, and phantoms."""

import uuid
from functools import cache

import numpy as np
from skimage import data

from dicom_worker.analysis.arrays import resize
from dicom_worker.analysis.oct.phantom import Phantom
from dicom_worker.analysis.records import BScan
from dicom_worker.demo.objects import new_study, photograph_object, tomography_object


@cache
def retina():
    return resize(data.retina(), 900, 900)


def study(**attributes):
    return new_study(
        **{"PatientID": f"P-{uuid.uuid4().hex[:10]}", "PatientName": "Secretname^Ann"} | attributes
    )


def photograph(of_study, eye="L", **attributes):
    pixels = retina() if eye != "R" else np.ascontiguousarray(retina()[:, ::-1])
    return photograph_object(pixels, eye, **of_study | attributes)


def b_scan(of_study, eye="R", phantom=None, **attributes):
    phantom = phantom or Phantom()
    return tomography_object(
        [phantom.draw()], (phantom.axial_um, phantom.lateral_um), eye, **of_study | attributes
    )


def under_a_lid(image, disc_y, diameter):
    """A shadow over the upper half of the disc."""
    below = (np.arange(len(image))[:, None, None] - disc_y) / diameter
    return (image * (below / 0.3 + 1 / 3).clip(0.03, 1)).astype(np.uint8)


def as_scan(phantom):
    return BScan(pixels=phantom.draw(), axial_um=phantom.axial_um, lateral_um=phantom.lateral_um)


def saved(dataset, path):
    dataset.save_as(path, enforce_file_format=True)
    return path


@cache
def _drawn(cup_um):
    return Phantom(cup_um=cup_um).draw()


def eye(of_study, side="R", cup_um=700, **attributes):
    """A B-scan. A cup of 1400 um is a suspect's, and one of 700 is not."""
    return tomography_object([_drawn(cup_um)], (3.9, 7.8), side, **of_study | attributes)
