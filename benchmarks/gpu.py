"""Checks that the GPU agrees with the CPU, and times both."""

from dataclasses import replace

from skimage import data
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile

from benchmarks.timing import median_seconds
from dicom_worker.analysis.analyzer import Analyzer
from dicom_worker.analysis.arrays import resize
from dicom_worker.analysis.records import Photograph, ScanPixels
from dicom_worker.cli.output import print_table
from tests.support import devices, volumes
from tests.support.samples import as_scan

_AGREEMENT = 0.01
_EYES = 6


def main() -> None:
    gpu, cpu = Analyzer(device="cuda"), Analyzer(device="cpu")
    # Each eye has another size of disc, since a GPU is slower on a shape that is new to it.
    eyes = [_scans_of_eye(n) for n in range(_EYES)]
    rows, gaps = [], []
    for name in eyes[0]:
        scans = [eye[name] for eye in eyes]
        (on_gpu, gpu_seconds), (on_cpu, cpu_seconds) = (_run(each, scans) for each in (gpu, cpu))
        gaps.append(max(abs(a - b) for a, b in zip(on_gpu, on_cpu, strict=True)))
        times = _busy_seconds(gpu, scans), gpu_seconds, cpu_seconds
        rows.append((name, f"{gaps[-1]:.3f}", *(f"{1000 * each:.1f}" for each in times)))
    columns = ("", "Largest CDR difference", "GPU busy, ms", "With the GPU, ms", "Without, ms")
    print_table(columns, rows, "GPU")
    if max(gaps) > _AGREEMENT:
        raise SystemExit(f"the GPU and the CPU differ by more than {_AGREEMENT}")


def _scans_of_eye(number: int) -> dict[str, ScanPixels]:
    cuts = volumes.cube(replace(devices.CIRRUS_EYE, disc_um=1500 + 110 * number), frames=200)
    frames = [as_scan(cut) for cut, _ in cuts]
    side = 1950 + 20 * number
    return {
        "4-megapixel photograph": Photograph(pixels=resize(data.retina(), side, side)),
        "B-scan": frames[100],
        "200-frame cube": replace(volumes.as_volume(cuts), frame=frames.__getitem__),
    }


def _run(analyzer: Analyzer, scans: list[ScanPixels]) -> tuple[list[float], float]:
    """Each scan's CDR, and the median time. The first scan warms up."""
    waiting, cdrs = iter(scans), []

    def measure_next() -> None:
        cdrs.append(analyzer.analyze(next(waiting)).cdr)

    return cdrs, median_seconds(measure_next, len(scans) - 1)


def _busy_seconds(analyzer: Analyzer, scans: list[ScanPixels]) -> float:
    """The mean time that the GPU spends on a scan's kernels and copies."""
    with profile(activities=[ProfilerActivity.CUDA]) as record:
        _run(analyzer, scans)
    events = [event for event in record.events() if event.device_type == DeviceType.CUDA]
    return sum(event.device_time for event in events) / 1e6 / len(scans)
