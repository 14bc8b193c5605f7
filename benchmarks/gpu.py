"""Checks that the GPU agrees with the CPU, and times both."""

from dataclasses import replace
from functools import partial

from skimage import data

from benchmarks.timing import median_seconds
from dicom_worker.analysis.analyzer import Analyzer
from dicom_worker.analysis.records import Photograph, headline_ratio
from dicom_worker.cli.output import print_table
from tests.support import volumes
from tests.support.samples import as_scan

_AGREEMENT = 0.01


def main() -> None:
    gpu, cpu = Analyzer(device="cuda"), Analyzer(device="cpu")
    cuts = volumes.cube(
        replace(volumes.EYE, rows=1024, columns=200, axial_um=1.96, lateral_um=30), frames=200
    )
    frames = [as_scan(cut) for cut, _ in cuts]
    scans = {
        "photograph": Photograph(pixels=data.retina()),
        "B-scan": frames[100],
        "200-frame cube": replace(volumes.as_volume(cuts), frame=frames.__getitem__),
    }
    rows, gaps = [], []
    for name, scan in scans.items():
        on_gpu, on_cpu = (analyzer.analyze(scan).measurements for analyzer in (gpu, cpu))
        gaps.append(abs(on_gpu[headline_ratio(on_gpu)] - on_cpu[headline_ratio(on_cpu)]))
        times = (
            f"{1000 * median_seconds(partial(analyzer.analyze, scan), 5):.0f}"
            for analyzer in (gpu, cpu)
        )
        rows.append((name, f"{gaps[-1]:.3f}", *times))
    print_table(("", "CDR difference", "GPU, ms", "CPU, ms"), rows, "GPU")
    if max(gaps) > _AGREEMENT:
        raise SystemExit(f"the GPU and the CPU differ by more than {_AGREEMENT}")
