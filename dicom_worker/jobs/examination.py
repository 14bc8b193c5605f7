"""Files in, a result and its pictures out. Runs in the analysis process."""

from contextlib import suppress
from dataclasses import replace

from dicom_worker.analysis.analyzer import Analyzer
from dicom_worker.analysis.fundus.grad_cam import grad_cam
from dicom_worker.analysis.likeness import Likeness
from dicom_worker.analysis.previews import heat_view, views_of
from dicom_worker.analysis.records import Examined, Photograph, Result, ScanPixels, Volume
from dicom_worker.dicom.likeness import likeness_of
from dicom_worker.dicom.request import Request
from dicom_worker.dicom.scans import Reading, read_scan
from dicom_worker.errors import DicomWorkerError
from dicom_worker.measurements import ScanType


def examine(analyzer: Analyzer, request: Request) -> Examined:
    try:
        reading = read_scan(request)
    except DicomWorkerError as error:
        return request.refused(error)
    scan = reading.scan
    if request.calibration and isinstance(scan, Photograph):
        scan = replace(scan, calibration=analyzer.calibration(request.calibration))
    result = analyzer.analyze(scan, request.limits)
    views = []
    with suppress(DicomWorkerError):  # the frame that would be shown may be the damaged one
        views = views_of(reading.scan, result)
    if request.explain and result.is_measured and isinstance(reading.scan, Photograph):
        found = analyzer.fundus.segment(reading.scan)
        for name, heat in grad_cam(analyzer.fundus.feds_net, found.crop).items():
            views.append(heat_view(f"grad_cam_{name}", found.crop, heat, found.window.box))
    source, frame = reading.frames[result.frame or 0]
    return Examined(
        result=result,
        views=views,
        likenesses=_likenesses(reading),
        key_source=source,
        key_frame=frame,
        pattern=_pattern(reading.scan, result),
    )


def _likenesses(reading: Reading) -> list[Likeness | None]:
    scan, datasets = reading.scan, reading.datasets
    if isinstance(scan, Volume) or len(datasets) != 1 or reading.frames[0] != (0, None):
        return [likeness_of(dataset) for dataset in datasets]
    return [likeness_of(datasets[0], scan.pixels)]


def _pattern(scan: ScanPixels, result: Result) -> str:
    if isinstance(scan, Photograph) or not result.is_measured:
        return result.kind or ""
    frames, b_scan = (
        (scan.frame_count, scan.frame(result.frame or 0)) if isinstance(scan, Volume) else (1, scan)
    )
    shape = "volume" if result.scan_type is ScanType.VOLUME else result.direction or "line"
    return f"{shape}, {frames} x {b_scan.pixels.shape[1]}"
