"""Measurements on shapes whose answers are known."""

import numpy as np
import pytest
from hypothesis import given, strategies

from dicom_worker.analysis import geometry
from dicom_worker.analysis.fundus.measure import ddls_stage, measure_outlines
from dicom_worker.analysis.fundus.window import Circle, Window
from dicom_worker.analysis.oct.ellipse import Ellipse
from dicom_worker.analysis.oct.graph_search import shortest_path
from dicom_worker.analysis.oct.measure import Section
from dicom_worker.analysis.records import Laterality

AROUND = geometry.clock_directions(720)


def ellipse(across, down, x=0.0, y=0.0):
    return AROUND * [across, down] + [500 + x, 400 + y]


@given(strategies.floats(10, 95), strategies.floats(10, 105))
def test_the_ratios_of_nested_ellipses(across, down):
    found, _ = measure_outlines(ellipse(100, 110), ellipse(across, down), None, None)
    assert found["vertical_cdr"] == pytest.approx(down / 110)
    assert found["horizontal_cdr"] == pytest.approx(across / 100)
    assert found["area_cdr"] == pytest.approx(across * down / 11_000, rel=1e-3)


def test_nasal_and_temporal_follow_the_eye():
    disc, cup = ellipse(100, 100), ellipse(60, 45, x=-10, y=-5)
    right, left, unknown = (
        measure_outlines(disc, cup, eye, None)[0] for eye in (*Laterality, None)
    )
    assert right["rim_nasal_ratio"] == left["rim_temporal_ratio"] > right["rim_temporal_ratio"]
    assert not {"rim_nasal_ratio", "isnt_rule_holds"} & unknown.keys()
    assert right["narrowest_rim_clock_hour"] == 9


def test_the_isnt_rule():
    disc, cup = ellipse(100, 110), ellipse(55, 45, x=-5, y=-5)
    assert measure_outlines(disc, cup, Laterality.RIGHT, None)[0]["isnt_rule_holds"] is True
    assert measure_outlines(disc, cup, Laterality.LEFT, None)[0]["isnt_rule_holds"] is False


def test_a_notch_is_a_focal_thinning_and_an_oval_cup_has_none():
    degrees = np.arange(720) / 2
    notched = AROUND * (55 + 38 * np.exp(-(((degrees - 210) / 15) ** 2)))[:, None] + [500, 400]
    found, profile = measure_outlines(ellipse(100, 100), notched, None, None)
    assert (found["notch"], found["notch_clock_hour"], found["narrowest_rim_clock_hour"]) == (
        True,
        7,
        7,
    )
    assert found["narrowest_rim_ratio"] == pytest.approx(0.035, abs=0.002)
    assert profile[0] == pytest.approx(0.225, abs=0.002)
    assert measure_outlines(ellipse(100, 100), ellipse(55, 70), None, None)[0]["notch"] is False


def test_the_thin_temporal_rim_of_a_tilted_disc_is_no_notch():
    found, _ = measure_outlines(ellipse(75, 100), ellipse(40, 40) + np.array([30, 0]), None, None)
    assert (found["notch"], found["narrowest_rim_clock_hour"]) == (False, 3)


def test_sizes_and_ddls_come_only_with_a_calibration():
    outlines = ellipse(100, 100), ellipse(50, 50)
    assert not any(
        name.endswith(("mm2", "_um", "stage"))
        for name in measure_outlines(*outlines, None, None)[0]
    )
    found, _ = measure_outlines(*outlines, None, 9)
    assert found["disc_area_mm2"] == pytest.approx(np.pi * 0.9**2, rel=1e-3)
    assert found["rim_area_mm2"] == pytest.approx(0.75 * np.pi * 0.9**2, rel=1e-3)
    assert found["rim_width_um"] == pytest.approx(450, abs=1)
    assert found["ddls_stage"] == 3


@pytest.mark.parametrize(
    ("narrowest", "bare_degrees", "small", "average", "large"),
    [
        (0.5, 0, 1, 1, 1),
        (0.4, 0, 2, 1, 1),
        (0.35, 0, 3, 2, 1),
        (0.2, 0, 4, 3, 2),
        (0.19, 0, 5, 4, 3),
        (0.05, 0, 6, 5, 4),
        (0.1, 40, 7, 6, 5),
        (0.1, 90, 8, 7, 6),
        (0.1, 180, 9, 8, 7),
        (0.1, 270, 10, 9, 8),
        (0.1, 275, 10, 10, 9),
    ],
)
def test_the_ddls_table(narrowest, bare_degrees, small, average, large):
    profile = np.where(np.arange(0, 360, 5) < bare_degrees, 0, narrowest)
    assert [ddls_stage(profile, mm) for mm in (1.4, 1.8, 2.1)] == [small, average, large]


@given(strategies.integers(20, 380), strategies.integers(20, 280), strategies.integers(60, 700))
def test_a_window_leads_back_to_the_pixels_that_it_was_cut_from(x, y, side):
    rows, columns = np.indices((300, 400))
    spot = (255 * (np.hypot(columns - x, rows - y) < 15)).astype(np.uint8)
    window = Window.around(Circle(x=x + 7, y=y - 4, diameter=side), 1)
    found = window.source_circle(Circle.of(window.cut(spot, 256) > 127), 256)
    assert found.distance(Circle(x=x, y=y, diameter=0)) < 0.8


def section(corners, axial=1, lateral=1, margins=((0, 0), (2000, 0))):
    ilm = geometry.evenly_spaced(np.array(corners, float), 3)
    return Section.of(ilm, np.array(margins, float), axial, lateral)


def test_the_cup_of_a_v_at_both_planes_with_oblong_pixels():
    v = section(
        [(-50, -100), (0, -100), (100, 100), (200, -100), (250, -100)], 3, 10, [(0, 0), (200, 0)]
    )
    assert (v.disc_um, v.cdr(150), v.cdr(0)) == pytest.approx((2000, 0.75, 0.5), abs=1e-3)


def test_tilting_the_eye_changes_no_ratio():
    turn = np.array([[np.cos(0.3), np.sin(0.3)], [-np.sin(0.3), np.cos(0.3)]])
    tilted = section(
        np.array([(0, -300), (1000, 300), (2000, -300)]) @ turn,
        margins=np.array([(0, 0), (2000, 0)]) @ turn,
    )
    assert tilted.cdr(150) == pytest.approx(0.75, abs=1e-3)


@pytest.mark.parametrize(
    ("corners", "cdr"),
    [
        pytest.param([(-500, -300), (2500, -300)], 0, id="flat"),
        pytest.param(
            [(0, -300), (600, -300), (400, 300), (1600, 300), (1400, -300), (2000, -300)],
            0.45,
            id="overhang",
        ),
        pytest.param(
            [
                (0, -300),
                (500, -300),
                (500, 300),
                (900, 300),
                (1000, -200),
                (1100, 300),
                (1500, 300),
                (1500, -300),
            ],
            0.5,
            id="vessel",
        ),
        pytest.param(
            [(0, -140), (200, -300), (500, -300), (500, 300), (1500, 300), (1500, -300)],
            0.5,
            id="dip",
        ),
        pytest.param([(-500, -100), (1000, 400), (2500, -100)], 1, id="no rim"),
    ],
)
def test_awkward_cups(corners, cdr):
    assert section(corners).cdr(150) == pytest.approx(cdr, abs=0.003)


def test_the_shortest_path_follows_an_overhang_and_bridges_a_gap():
    line = geometry.evenly_spaced(
        np.array([(0, 5), (30, 5), (20, 30), (60, 30), (50, 5), (79, 5)]), 0.5
    )
    probability = np.zeros((40, 80))
    probability[tuple(line.round().astype(int).T[::-1])] = 1
    probability[:, 66:70] = 0
    path = shortest_path(probability, np.ones((40, 80), bool))
    assert np.hypot(*(path[:, None] - line).T).min(axis=0).max() <= 1
    assert path[:, 1].max() == 30


def test_an_ellipse_is_fitted_past_outliers():
    points = geometry.clock_directions(48) * [800, 950] + [3000, 2500]
    points[::8] += 500
    fitted = Ellipse.fit(points)
    assert fitted.centre == pytest.approx([3000, 2500], abs=10)
    assert np.ptp(fitted.points(AROUND), axis=0) == pytest.approx([1600, 1900], rel=0.01)
