"""The unit of time, and how figures are taken and printed."""

import statistics
import time
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import torch
from torch import nn

from dicom_worker.analysis.oct.vgg import STAGES
from dicom_worker.cli.output import print_table


def median_seconds(action: Callable[[], object], repeats: int = 9) -> float:
    """After one run to warm up."""
    action()
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        action()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


@cache
def patch_seconds() -> float:
    """One 224x224x3 pass through full-width VGG-16: what the OCT paper spends on each pixel."""
    layers: list[nn.Module] = []
    inputs = 3
    for filters, count in STAGES:
        for _ in range(count):
            layers += [nn.Conv2d(inputs, filters, 3, padding=1), nn.ReLU(inplace=True)]
            inputs = filters
        layers.append(nn.MaxPool2d(2))
    head = [
        nn.Linear(25_088, 4096),
        nn.ReLU(),
        nn.Linear(4096, 4096),
        nn.ReLU(),
        nn.Linear(4096, 3),
    ]
    network = nn.Sequential(*layers, nn.Flatten(), *head).to(memory_format=torch.channels_last)
    patch = torch.rand(1, 3, 224, 224).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        return median_seconds(lambda: network(patch), 15)


def print_timings(title: str, rows: Iterable[tuple[str, float]]) -> None:
    patch = patch_seconds()
    cells: list[Sequence[object]] = [
        (name, f"{seconds * 1000:.0f}", f"{seconds / patch:.2f}") for name, seconds in rows
    ]
    print_table(("", "ms", "patches"), cells, f"{title} (a patch is {patch * 1000:.0f} ms)")
