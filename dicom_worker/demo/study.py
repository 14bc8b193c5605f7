"""The demo's study, and its report as text."""

import textwrap
from collections.abc import Iterator

import numpy as np
from pydicom import Dataset
from skimage import data

from dicom_worker.analysis.oct.phantom import Phantom
from dicom_worker.demo.objects import new_study, photograph_object, tomography_object

ABOUT = (
    "scikit-image's public-domain photograph of a left eye, and a B-scan that is a "
    "drawn phantom, not a real eye"
)


def demo_study() -> dict[str, Dataset]:
    study, phantom = new_study(), Phantom(cup_um=1250)
    return {
        "photograph": photograph_object(data.retina(), "L", jpeg=True, **study),
        "phantom-b-scan": tomography_object(
            [phantom.draw()],
            (phantom.axial_um, phantom.lateral_um),
            "R",
            lines=[np.array([[0, 384], [768, 384]])],
            SeriesDescription="Phantom, not a real eye",
            **study,
        ),
    }


def report_as_text(report: Dataset) -> str:
    return "\n".join(_lines(report))


def _lines(parent: Dataset) -> Iterator[str]:
    for item in parent.ContentSequence:
        name = item.ConceptNameCodeSequence[0].CodeMeaning
        if item.ValueType == "CONTAINER":
            yield from ["  Study"] if name == "Qualitative Evaluations" else []
            yield from _lines(item)
        elif name == "Tracking Identifier":
            yield f"  {item.TextValue}"
        elif name == "Comment":
            yield textwrap.fill(
                item.TextValue, 96, initial_indent=" " * 4, subsequent_indent=" " * 6
            )
        elif name == "Finding":
            yield f"    Finding: {item.ConceptCodeSequence[0].CodeMeaning}"
        elif item.ValueType == "NUM" and name.startswith("Cup to disc"):
            yield f"    {name}: {item.MeasuredValueSequence[0].NumericValue:.2f}"
