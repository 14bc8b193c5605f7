"""Pictures that are no retina, for the locator to learn to turn down."""

import string

import cv2
import numpy as np
from skimage import data

from dicom_worker.analysis.arrays import Pixels, as_rgb, resize
from dicom_worker.analysis.oct.phantom import Phantom

# These come inside scikit-image's wheel. Its `chelsea` and `rocket` are left for the tests.
_SAMPLES = ("astronaut", "coffee", "immunohistochemistry", "hubble_deep_field", "colorwheel",
            "camera", "moon", "coins", "brick", "grass", "gravel", "page")  # fmt: skip


def distractors(count: int, photographs: list[Pixels], seed: int) -> list[Pixels]:
    """Of the photographs' size. Some are printouts that show one of them as a thumbnail."""
    size = len(photographs[0])
    random = np.random.default_rng(seed)
    scenes = [as_rgb(getattr(data, name)()) for name in _SAMPLES]
    pictures = []
    for n in range(count):
        if n % 8 == 1:
            picture = _printout(photographs[random.integers(len(photographs))], random)
        elif n % 3 == 0:
            picture = _part_of(scenes[random.integers(len(scenes))], size, random)
        else:
            painters = (_screenshot, _external_eye, _external_eye, _noise, _b_scan)
            picture = painters[random.integers(len(painters))](size, random)
        if random.random() < 0.3:
            field = np.zeros((size, size, 1), np.uint8)
            picture = picture * cv2.circle(field, (size // 2, size // 2), size // 2, 1, -1)
        pictures.append(picture)
    return pictures


def _colour(random: np.random.Generator) -> list[int]:
    return [int(value) for value in random.integers(0, 256, 3)]


def _part_of(scene: Pixels, size: int, random: np.random.Generator) -> Pixels:
    side = int(min(scene.shape[:2]) * random.uniform(0.3, 1))
    top, left = (random.integers(n - side + 1) for n in scene.shape[:2])
    return resize(scene[top : top + side, left : left + side], size, size)


def _screenshot(size: int, random: np.random.Generator) -> Pixels:
    page = np.full((size, size, 3), random.choice([0, 40, 235, 255]), np.uint8)
    for _ in range(random.integers(0, 9)):
        left, top, right, bottom = random.integers(0, size, 4).tolist()
        cv2.rectangle(
            page, (left, top), (right, bottom), _colour(random), int(random.choice([-1, 1, 2]))
        )
    for _ in range(random.integers(0, 3)):
        cv2.circle(
            page,
            random.integers(0, size, 2).tolist(),
            int(random.integers(10, 70)),
            _colour(random),
            -1,
        )
    for _ in range(random.integers(3, 30)):
        words = "".join(random.choice(list(string.ascii_letters + " " * 10), 24))
        corner = random.integers(-20, size, 2).tolist()
        cv2.putText(page, words, corner, 0, random.uniform(0.25, 0.8), _colour(random))
    return page


def _printout(photograph: Pixels, random: np.random.Generator) -> Pixels:
    size = len(photograph)
    page = _screenshot(size, random)
    for _ in range(random.integers(1, 3)):
        side = int(size * random.uniform(0.15, 0.45))
        top, left = random.integers(0, size - side, 2)
        page[top : top + side, left : left + side] = resize(photograph, side, side)
    return page


def _external_eye(size: int, random: np.random.Generator) -> Pixels:
    def textured(colour: Pixels, roughness: float) -> Pixels:
        cells = int(random.integers(4, 90))
        grain = resize(random.normal(1, roughness, (cells, cells)), size, size)
        return (grain[..., None] * colour).clip(0, 255).astype(np.uint8)

    centre = (size * random.uniform(0.4, 0.6, 2)).astype(int).tolist()
    iris_radius = int(size * random.uniform(0.13, 0.4))
    eye = textured(np.array([235, 220, 210]) * random.uniform(0.7, 1.05), 0.04)
    for _ in range(random.integers(0, 14)):
        vessel = random.integers(0, size, 2) + random.normal(0, 7, (14, 2)).cumsum(axis=0)
        cv2.polylines(eye, [vessel.astype(np.int32)], False, (190, 80, 70))
    iris = cv2.circle(np.zeros((size, size), np.uint8), centre, iris_radius, 1, -1) > 0
    eye[iris] = textured(random.uniform(30, 150, 3), 0.2)[iris]
    pupil_colour = (200, 80, 30) if random.random() < 0.3 else (10, 8, 8)
    cv2.circle(eye, centre, int(iris_radius * random.uniform(0.25, 0.8)), pupil_colour, -1)
    glint = (centre + random.normal(0, iris_radius / 4, 2)).astype(int).tolist()
    cv2.circle(eye, glint, int(random.integers(2, 16)), (255, 250, 235), -1)
    axes = (int(iris_radius * random.uniform(2, 2.8)), int(iris_radius * random.uniform(0.7, 1.4)))
    lids = cv2.ellipse(np.zeros((size, size), np.uint8), centre, axes, 0, 0, 360, 1, -1) == 0
    eye[lids] = textured(np.array([225, 165, 135]) * random.uniform(0.35, 1.1), 0.06)[lids]
    return cv2.GaussianBlur(eye, (0, 0), random.uniform(0.5, 3))


def _noise(size: int, random: np.random.Generator) -> Pixels:
    cells = int(2 ** random.uniform(4, np.log2(size)))
    return resize(random.integers(0, 256, (cells, cells, 3), dtype=np.uint8), size, size)


def _b_scan(size: int, random: np.random.Generator) -> Pixels:
    phantom = Phantom(
        rows=size,
        columns=size,
        axial_um=2000 / size,
        lateral_um=6000 / size,
        cup_depth_um=random.uniform(0, 900),
        seed=int(random.integers(2**31)),
    )
    palette = random.choice([cv2.COLORMAP_JET, cv2.COLORMAP_HOT, cv2.COLORMAP_BONE])
    scan = phantom.draw()
    coloured = cv2.applyColorMap(scan, int(palette))[..., ::-1]
    return np.where(scan[..., None] > random.integers(0, 60), coloured, 0).astype(np.uint8)
