"""Measures one B-scan, or says why it cannot be measured."""

from dataclasses import dataclass
from enum import Enum

import numpy as np

from dicom_worker.analysis.geometry import evenly_spaced
from dicom_worker.analysis.oct.aim import refuse_macular
from dicom_worker.analysis.oct.measure import Section
from dicom_worker.analysis.oct.tracing import Layers, trace_layers
from dicom_worker.analysis.oct.vgg import Vgg16
from dicom_worker.analysis.records import BScan, Kind, Outline, Result, as_outline
from dicom_worker.errors import UngradableError
from dicom_worker.measurements import PAPER_PLANE_UM, ScanType

_AXIAL_UM, _LATERAL_UM = (0.5, 25), (1, 80)
_DEPTH_MM, _WIDTH_MM = (0.6, 13), (1.5, 26)
_DISC_UM = (800, 5000)
_CLEAR_RETINA = 0.25
_CERTAIN_DISC = 0.8
_MOST_MARGIN_DOUBT_UM = 200
_HIGH_DISC_UM, _BULGE_UM, _BESIDE_DISC_UM = 550, 200, 900
_AT_THE_TOP_UM = 15


class Flaw(Enum):
    """Why a B-scan has no cut through the disc, with the words for the operator."""

    NO_RETINA = "the retinal layers cannot be made out (a blink, or too little signal); scan again"
    NO_DISC = "the scan does not pass through the optic disc; scan again, centred on the disc"
    CUT_DISC = "the optic disc is cut by the edge of the scan; scan again, centred on the disc"
    UNSEEN_MARGIN = "the disc's margin cannot be made out; scan again"
    DOUBTFUL_MARGIN = (
        "the end of the RPE is in doubt, as it often is in myopia or atrophy; "
        "have a clinician look at the disc"
    )
    TOO_HIGH = "the disc's rim leaves the top of the scan; scan again with the retina lower"


class FlawedError(UngradableError):
    def __init__(self, flaw: Flaw) -> None:
        super().__init__(flaw.value)
        self.flaw = flaw


@dataclass(frozen=True, kw_only=True)
class TracedScan:
    scan: BScan
    layers: Layers

    @property
    def shows_retina(self) -> bool:
        return self.layers.retina_clarity >= _CLEAR_RETINA and len(self.layers.ilm) > 1

    def check_aim(self) -> None:
        if self.shows_retina:
            refuse_macular(self.scan, self.layers, self.layers.disc_certainty >= _CERTAIN_DISC)

    def section(self) -> Section:
        """The cut through the disc, if the scan holds one that can be trusted."""
        layers, scan = self.layers, self.scan
        if not self.shows_retina:
            raise FlawedError(Flaw.NO_RETINA)
        if layers.disc_certainty < _CERTAIN_DISC:
            raise FlawedError(Flaw.NO_DISC)
        if layers.disc_margins is None:
            raise FlawedError(Flaw.CUT_DISC)
        if not layers.ends_are_seen:
            raise FlawedError(Flaw.UNSEEN_MARGIN)
        if layers.margin_doubt * scan.lateral_um > _MOST_MARGIN_DOUBT_UM:
            raise FlawedError(Flaw.DOUBTFUL_MARGIN)
        section = Section.of(layers.ilm, layers.disc_margins, scan.axial_um, scan.lateral_um)
        if not section.in_disc.any():
            raise FlawedError(Flaw.NO_RETINA)
        if layers.ilm[section.in_disc, 1].min() * scan.axial_um < _AT_THE_TOP_UM:
            raise FlawedError(Flaw.TOO_HIGH)
        return section

    def outlines(self, section: Section) -> dict[str, Outline]:
        outlines = {
            "ilm": evenly_spaced(self.layers.ilm, 2),
            "rpe": np.vstack([evenly_spaced(piece, 2) for piece in self.layers.rpe]),
            "disc_margins": section.margins,
            "plane": section.in_pixels((0, section.disc_um), PAPER_PLANE_UM),
        }
        if cup := section.cup(PAPER_PLANE_UM):
            outlines["cup_margins"] = section.in_pixels(cup, PAPER_PLANE_UM)
        last_pixel = np.array(self.scan.pixels.shape[1::-1]) - 1
        return {name: as_outline(points.clip(0, last_pixel)) for name, points in outlines.items()}


def trace_scans(network: Vgg16, scans: list[BScan]) -> list[TracedScan]:
    for scan in scans:
        _check_spacing(scan)
    traced = zip(scans, trace_layers(network, scans), strict=True)
    return [TracedScan(scan=scan, layers=layers) for scan, layers in traced]


def measure_b_scan(traced: TracedScan) -> Result:
    traced.check_aim()
    section = traced.section()
    check_disc(section)
    return Result(
        kind=Kind.OCT,
        scan_type=ScanType.B_SCAN,
        measurements={
            "cdr": section.cdr(PAPER_PLANE_UM),
            "cdr_at_rpe_level": section.cdr(0),
            "disc_diameter_um": section.disc_um,
        },
        outlines=traced.outlines(section),
        direction=traced.scan.direction,
    )


def check_disc(widest: Section) -> None:
    if not _DISC_UM[0] <= widest.disc_um <= _DISC_UM[1]:
        raise UngradableError(
            f"the opening in the RPE is {widest.disc_um / 1000:.1f} mm wide, which no disc is; "
            "scan again through the disc's centre, and check the spacing"
        )
    height = widest.height_at(np.linspace(0, widest.disc_um, 50)).mean()
    # A crowded disc is high too, but it is level with the retina around it.
    beside = widest.height_at(np.array([-_BESIDE_DISC_UM, widest.disc_um + _BESIDE_DISC_UM])).mean()
    if height > _HIGH_DISC_UM and height - beside > _BULGE_UM:
        raise UngradableError(
            f"the disc looks swollen (on average {height:.0f} um above the RPE ends), "
            "so it has no cup to measure; it needs review by a clinician"
        )


def _check_spacing(scan: BScan) -> None:
    for what, value, unit, (low, high) in (
        ("axial spacing", scan.axial_um, "um", _AXIAL_UM),
        ("lateral spacing", scan.lateral_um, "um", _LATERAL_UM),
        ("depth", scan.depth_um / 1000, "mm", _DEPTH_MM),
        ("width", scan.width_um / 1000, "mm", _WIDTH_MM),
    ):
        if not low <= value <= high:
            raise UngradableError(
                f"the spacing cannot be right: it makes the scan's {what} {value:.4g} {unit}, "
                f"where OCT has {low} to {high} {unit}"
            )
