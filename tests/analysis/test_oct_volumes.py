"""Cubes and radial sets: phantoms with known geometry, and one real eye never trained on."""

import csv
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest

from dicom_worker.analysis import geometry
from dicom_worker.analysis.image_files import read_image
from dicom_worker.analysis.oct.frames import trace_near_disc
from dicom_worker.analysis.records import BScan, Status, Volume
from dicom_worker.errors import UnreadableError
from tests.support.volumes import EYE, as_volume, cube, lines_um, radial, truth

CIRRUS = replace(EYE, rows=1024, columns=200, axial_um=1.96, lateral_um=30)
TOPCON = replace(
    EYE, rows=885, columns=512, axial_um=2.6, lateral_um=11.7, cup_um=1200, cup_aspect=1.1
)
WIDE = replace(
    EYE,
    rows=885,
    columns=512,
    axial_um=2.6,
    lateral_um=23.4,
    disc_aspect=0.9,
    cup_um=800,
    cup_aspect=0.8,
)
LARGE = replace(CIRRUS, disc_um=2800, cup_um=1700, disc_aspect=0.75, cup_aspect=0.8)
SPECTRALIS = replace(EYE, rows=496, columns=768, axial_um=3.8, lateral_um=5.7, speckle=0.12)
PATTERNS = {
    "200x200 cube": (CIRRUS, cube(CIRRUS, frames=200, centre_um=(400, -300))),
    "moving eye": (CIRRUS, cube(CIRRUS, frames=200, moving=True)),
    "large, wide disc": (LARGE, cube(LARGE, moving=True)),
    "128x512 cube": (TOPCON, cube(TOPCON, frames=128)),
    "12x9 mm wide": (WIDE, cube(WIDE, frames=128, height_um=9000, centre_um=(3600, -500))),
    "24 radials": (SPECTRALIS, radial(SPECTRALIS, centre_um=(120, -80), moving=True)),
}


def assert_true_to(eye, result):
    assert result.status is Status.MEASURED, result.reason
    for name, value in truth(eye).items():
        share = 0.1 if name == "cup_volume_mm3" else 0.05
        tolerance = {"abs": 0.03} if name.endswith("cdr") else {"rel": share}
        assert result.measurements[name] == pytest.approx(value, **tolerance), name


def blink(numbers):
    def spoil(number, scan):
        noise = np.random.default_rng(number).gamma(4, 4, scan.pixels.shape).astype(np.uint8)
        return replace(scan, pixels=noise) if number in numbers else scan

    return spoil


@pytest.mark.parametrize("pattern", PATTERNS)
@pytest.mark.slow
def test_phantoms_are_measured_as_they_were_drawn(analyzer, pattern):
    eye, cuts = PATTERNS[pattern]
    result = analyzer.analyze(as_volume(cuts))
    assert_true_to(eye, result)
    assert geometry.centre_of(np.array(result.outlines["disc"])) == pytest.approx(
        [700, 700], abs=10
    )
    assert np.ptp(np.array(result.outlines["ilm"])[:, 0]) > 0.9 * eye.columns
    assert {
        f"bmo_mrw_{side}_um" for side in ("inferior", "superior", "nasal", "temporal")
    } <= result.measurements.keys()


def test_bad_frames_are_left_out_and_counted(analyzer):
    def spoil(number, scan):
        if number in (44, 45):
            raise UnreadableError("damaged")
        return blink({49, 50, 51})(number, scan)

    result = analyzer.analyze(as_volume(cube(CIRRUS), spoil))
    assert_true_to(CIRRUS, result)
    assert result.measurements["frames_left_out"] == 5


@pytest.mark.slow
def test_a_cube_is_traced_closely_only_at_the_edges_of_disc_and_cup(analyzer):
    cuts = cube(CIRRUS, frames=200)
    lines = lines_um(cuts)
    traced = trace_near_disc(analyzer.vgg, as_volume(cuts), lines, range(200), lines[:, 0, 1])
    traced.sort(key=lambda frame: frame.number)
    steps = {True: set(), False: set()}
    for one, other in pairwise(traced):
        steps[one.shows == other.shows].add(30 * (other.number - one.number))
    assert (steps[False], max(steps[True])) == ({60}, 120)
    assert len(traced) < 30


@pytest.mark.parametrize(
    ("volume", "reason"),
    [
        pytest.param(as_volume(cube(CIRRUS), blink(range(42, 53))), "missing", id="long blink"),
        pytest.param(as_volume(cube(CIRRUS), blink(range(100))), "blink", id="noise"),
        pytest.param(
            as_volume(cube(CIRRUS, centre_um=(0, 2500))), "cut by the edge", id="off the last frame"
        ),
        pytest.param(
            as_volume(cube(CIRRUS, centre_um=(2500, 0))), "cut by the edge", id="off the side"
        ),
        pytest.param(as_volume(cube(CIRRUS)[:50]), "cut by the edge", id="half has arrived"),
        pytest.param(as_volume(cube(CIRRUS)[40:43]), "too few", id="three slices"),
        pytest.param(
            as_volume(cube(replace(CIRRUS, disc_um=0, cup_depth_um=0))),
            "does not pass through",
            id="missed",
        ),
        pytest.param(
            replace(as_volume(cube(CIRRUS)), lines_um=lines_um(cube(CIRRUS)) * [1, 0.4]),
            "check the spacing",
            id="false slice thickness",
        ),
        pytest.param(
            replace(as_volume(cube(CIRRUS)), lines_um=None), "neither locations", id="unplaced"
        ),
    ],
)
@pytest.mark.slow
def test_no_number_without_a_whole_disc(analyzer, volume, reason):
    result = analyzer.analyze(volume)
    assert (result.status, result.measurements) == (Status.UNGRADABLE, {})
    assert reason in result.reason


def test_a_macular_cube_is_unsupported(analyzer):
    result = analyzer.analyze(as_volume(cube(replace(CIRRUS, disc_um=0, cup_depth_um=130))))
    assert (result.status, "macula" in result.reason) == (Status.UNSUPPORTED, True)


def test_a_flat_disc_has_ratios_of_zero(analyzer):
    found = analyzer.analyze(
        as_volume(radial(replace(SPECTRALIS, cup_depth_um=80), lines=6))
    ).measurements
    assert [found[name] for name in ("vertical_cdr", "area_cdr", "cup_volume_mm3")] == [0, 0, 0]


def test_a_cross_is_measured_as_its_wider_line(analyzer):
    result = analyzer.analyze(as_volume(radial(SPECTRALIS, lines=2)))
    assert (result.frame, "cdr" in result.measurements, "area_cdr" in result.measurements) == (
        1,
        True,
        False,
    )


def test_real_radials_agree_with_their_neighbours_and_lie_on_the_disc(analyzer, data):
    folder = data / "oct/spectralis_radial"
    rows = [
        row
        for row in csv.DictReader((folder / "index.csv").read_text().splitlines())
        if row["shape"] == "line"
    ]
    scans = [
        BScan(pixels=read_image(folder / row["image"]), axial_um=3.8, lateral_um=5.7)
        for row in rows
    ]
    lines = np.array(
        [
            [[float(row[f"{end}_{axis}"]) for axis in "xy"] for end in ("start", "end")]
            for row in rows
        ]
    )
    cdrs = np.array([analyzer.analyze(scan).measurements["cdr"] for scan in scans])
    assert np.abs(cdrs - np.roll(cdrs, 1)).mean() < 0.03

    scale = scans[0].width_um / np.hypot(*(lines[0, 1] - lines[0, 0]))
    volume = Volume(
        frame=scans.__getitem__,
        frame_count=24,
        lines_um=lines * scale,
        um_per_outline_pixel=(scale, scale),
    )
    result = analyzer.analyze(volume)
    assert result.measurements["frames_left_out"] <= 2
    assert result.measurements["vertical_cdr"] == pytest.approx(cdrs[0], abs=0.06)
    # The operator centred the fan on the disc.
    assert geometry.centre_of(np.array(result.outlines["disc"])) == pytest.approx(
        lines.mean(axis=(0, 1)), abs=25
    )
    # In infrared the rim is dark, and the retina around it light.
    localiser, disc = read_image(folder / "localiser.jpg"), np.array(result.outlines["disc"])
    centre = geometry.centre_of(disc)
    inside, outside = (
        localiser[tuple((centre + share * (disc - centre)).round().astype(int).T[::-1])]
        for share in (0.9, 1.15)
    )
    assert (inside < outside).mean() > 0.85
