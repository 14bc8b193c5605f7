"""Chooses the frames of a volume that are worth tracing, and traces them."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from dicom_worker.analysis.arrays import Floats, Points
from dicom_worker.analysis.oct import b_scan
from dicom_worker.analysis.oct.b_scan import Flaw, FlawedError, TracedScan
from dicom_worker.analysis.oct.measure import Section
from dicom_worker.analysis.oct.vgg import Vgg16
from dicom_worker.analysis.records import Volume
from dicom_worker.errors import UnreadableError
from dicom_worker.measurements import CDR_AT

_SEARCH_STEP_UM, _USUAL_STEP_UM, _EDGE_STEP_UM = 340, 90, 45
_USUAL_DISC_UM, _PAST_DISC_UM, _DISC_CUBE_UM = 1800, 290, 7000
_BESIDE_DISC_UM, _LEAST_BESIDE_UM = 650, 300
"""How much retina the network is shown on each side of the disc, and how much it needs."""

Span = tuple[float, float]
"""A stretch of a frame, as shares of its width."""
_WHOLE: Span = (0, 1)


@dataclass(frozen=True, kw_only=True, eq=False)
class TracedFrame:
    number: int
    traced: TracedScan | None
    """None if it could not be decoded."""
    damage: UnreadableError | None = None
    span: Span = _WHOLE
    section: Section | None = None
    flaw: Flaw = Flaw.NO_RETINA
    """Why it has no section."""

    def on_retina(self, lines: Floats, points: Points) -> Points:
        assert self.traced
        start, end = lines[self.number]
        shares = (points[:, :1] + 0.5) / self.traced.scan.pixels.shape[1]
        placed: Points = start + (self.span[0] + shares * np.ptp(self.span)) * (end - start)
        return placed

    @property
    def shows(self) -> Flaw | list[bool]:
        """Why it has no disc, or else whether it has a cup at each plane."""
        return [bool(self.section.cup(plane)) for plane in CDR_AT] if self.section else self.flaw

    @property
    def is_cropped_too_closely(self) -> bool:
        if self.span == _WHOLE or not self.traced:
            return False
        if not self.section:
            return self.flaw is Flaw.CUT_DISC
        left, right = self.section.margins[:, 0] * self.traced.scan.lateral_um
        return bool(min(left, self.traced.scan.width_um - right) < _LEAST_BESIDE_UM)


def trace_frames(network: Vgg16, volume: Volume, numbers: Iterable[int]) -> list[TracedFrame]:
    """Whole. Raises if none of them can be decoded."""
    frames = _trace_spans(network, volume, dict.fromkeys(numbers, _WHOLE))
    damage = [frame.damage for frame in frames if frame.damage]
    if damage and len(damage) == len(frames):
        raise damage[0]
    return frames


def widest(frames: list[TracedFrame]) -> tuple[TracedFrame, Section]:
    """The cut nearest the disc's centre; failing that, the commonest reason for having none."""
    cuts = [(frame, frame.section) for frame in frames if frame.section]
    if not cuts:
        flaws = [frame.flaw for frame in frames]
        telling = [flaw for flaw in flaws if flaw not in (Flaw.NO_DISC, Flaw.NO_RETINA)]
        raise FlawedError(max(telling or flaws, key=flaws.count))
    return max(cuts, key=lambda cut: cut[1].disc_um)


def widest_whole(
    network: Vgg16, volume: Volume, frames: list[TracedFrame]
) -> tuple[TracedFrame, Section]:
    """The widest cut, traced from edge to edge."""
    frame, section = widest(frames)
    if frame.span == _WHOLE:
        return frame, section
    return widest([*trace_frames(network, volume, [frame.number]), *_whole_ones(frames)])


def trace_near_disc(
    network: Vgg16, volume: Volume, lines: Floats, parallel: Iterable[int], offsets: Floats
) -> list[TracedFrame]:
    """A few whole frames find the disc; of the others, only the part around it is traced."""
    fine = _spaced(sorted(map(int, parallel), key=lambda n: offsets[n]), offsets, _EDGE_STEP_UM)
    usual = _spaced(fine, offsets, _USUAL_STEP_UM)
    frames = _search(network, volume, _spaced(usual, offsets, _SEARCH_STEP_UM), offsets)
    found, section = widest(frames)
    centre = found.on_retina(lines, section.margins).mean(axis=0)
    middle, disc_um = offsets[found.number], max(section.disc_um, _USUAL_DISC_UM)
    reach_um = disc_um / 2 + _BESIDE_DISC_UM
    # Outwards until the disc has ended, and then in between wherever an edge was crossed.
    while True:
        cuts = (offsets[f.number] for f in frames if f.section or f.flaw is not Flaw.NO_DISC)
        across = [offset for offset in cuts if abs(offset - middle) < disc_um + _SEARCH_STEP_UM]
        low, high = min(across) - _PAST_DISC_UM, max(across) + _PAST_DISC_UM
        near = {frame.number: frame for frame in frames if low <= offsets[frame.number] <= high}
        wanted = [n for n in usual if low <= offsets[n] <= high and n not in near]
        if not (wanted := wanted or _between_unlike(near, fine)):
            break
        spans = {number: _span_around(lines[number], centre, reach_um) for number in wanted}
        frames += _trace_spans(network, volume, spans)
    frames = [*near.values()]
    again = [frame.number for frame in frames if frame.is_cropped_too_closely]
    return [f for f in frames if f.number not in again] + trace_frames(network, volume, again)


def _search(
    network: Vgg16, volume: Volume, numbers: list[int], offsets: Floats
) -> list[TracedFrame]:
    """Whole frames, the two at the middle first. A wide scan may hold a lesion that passes for a
    disc, so all of it is searched."""
    middle, height_um = np.median(offsets[numbers]), np.ptp(offsets[numbers])
    first, second = (
        sorted(half, key=lambda n: abs(offsets[n] - middle))
        for half in (numbers[1::2], numbers[::2])
    )
    frames: list[TracedFrame] = []
    if height_um < _DISC_CUBE_UM:
        with suppress(UnreadableError):
            frames += trace_frames(network, volume, [*first[:1], *second[:1]])
        if _hold_a_chord(frames, 0.7 * _USUAL_DISC_UM):
            return frames
    done = {frame.number for frame in frames}
    with suppress(UnreadableError):
        frames += trace_frames(network, volume, (n for n in first if n not in done))
    if not _hold_a_chord(frames, _USUAL_DISC_UM / 2):
        frames += trace_frames(network, volume, (n for n in second if n not in done))
    return frames


def _hold_a_chord(frames: list[TracedFrame], longer_than_um: float) -> bool:
    return any(frame.section and frame.section.disc_um > longer_than_um for frame in frames)


def _between_unlike(traced: Mapping[int, TracedFrame], in_order: list[int]) -> list[int]:
    """The frames between two that show different things, such as a cup and none."""
    places = [place for place, number in enumerate(in_order) if number in traced]
    return [
        number
        for start, stop in pairwise(places)
        if traced[in_order[start]].shows != traced[in_order[stop]].shows
        for number in in_order[start + 1 : stop]
    ]


def _whole_ones(frames: list[TracedFrame]) -> list[TracedFrame]:
    return [frame for frame in frames if frame.span == _WHOLE]


def _spaced(numbers: list[int], offsets: Floats, step_um: float) -> list[int]:
    chosen = numbers[:1]
    for number in numbers:
        if offsets[number] - offsets[chosen[-1]] >= step_um:
            chosen.append(number)
    return chosen


def _span_around(line: Points, centre: Points, reach_um: float) -> Span:
    forward = line[1] - line[0]
    middle, reach = (
        (centre - line[0]) @ forward / (forward @ forward),
        reach_um / np.hypot(*forward),
    )
    if reach > 0.4:
        return _WHOLE
    middle = np.clip(middle, reach, 1 - reach)
    return float(middle - reach), float(middle + reach)


def _trace_spans(network: Vgg16, volume: Volume, spans: Mapping[int, Span]) -> list[TracedFrame]:
    scans, exact_spans, frames = {}, {}, []
    for number, span in spans.items():
        try:
            scan = volume.frame(number)
        except UnreadableError as error:
            frames.append(TracedFrame(number=number, traced=None, damage=error))
            continue
        columns = scan.pixels.shape[1]
        start, stop = (round(share * columns) for share in span)
        scans[number] = replace(scan, pixels=scan.pixels[:, start:stop])
        exact_spans[number] = start / columns, stop / columns
    for number, traced in zip(scans, b_scan.trace_scans(network, [*scans.values()]), strict=True):
        frame = TracedFrame(number=number, traced=traced, span=exact_spans[number])
        try:
            frames.append(replace(frame, section=traced.section()))
        except FlawedError as error:
            frames.append(replace(frame, flaw=error.flaw))
    return frames
