"""The one function that the worker, the command line and the evaluation all call."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from dicom_worker.analysis.flags import Thresholds, flagged
from dicom_worker.analysis.fundus.calibration import Calibration
from dicom_worker.analysis.fundus.feds_net import FedsNet
from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.fundus.pipeline import FundusPipeline
from dicom_worker.analysis.model_files import model_version, shipped_models
from dicom_worker.analysis.oct.b_scan import measure_b_scan, trace_scans
from dicom_worker.analysis.oct.vgg import Vgg16
from dicom_worker.analysis.oct.volume import measure_volume
from dicom_worker.analysis.records import BScan, Kind, Photograph, Result, ScanPixels
from dicom_worker.analysis.weights import choose_device
from dicom_worker.errors import DicomWorkerError
from dicom_worker.measurements import CATALOGUE


class Analyzer:
    """Holds the loaded networks."""

    def __init__(
        self, models: Path | None = None, device: str = "auto", thresholds: Thresholds | None = None
    ) -> None:
        models, place = models or shipped_models(), choose_device(device)
        self.thresholds = thresholds or Thresholds()
        self.fundus = FundusPipeline(
            DiscLocator.load(models).for_inference(place), FedsNet.load(models).for_inference(place)
        )
        self.vgg = Vgg16.load(models).for_inference(place)
        self.weight_files = [each.path(models) for each in (DiscLocator, FedsNet, Vgg16)]
        self._calibrations: dict[Path, Calibration] = {}
        self.versions = {
            Kind.FUNDUS: model_version(DiscLocator.path(models), FedsNet.path(models)),
            Kind.OCT: model_version(Vgg16.path(models)),
        }

    def analyze(self, scan: ScanPixels, limits: Mapping[str, float] | None = None) -> Result:
        """`limits` are one device's own thresholds, which go before a calibration's."""
        kind = Kind.FUNDUS if isinstance(scan, Photograph) else Kind.OCT
        calibration = scan.calibration if isinstance(scan, Photograph) else None
        version = self.versions[kind] + (f".{calibration.name}" if calibration else "")
        try:
            result = self._measure(scan)
        except DicomWorkerError as error:
            return Result.refusal(error, kind, scan.laterality, version)
        result = replace(
            result,
            laterality=scan.laterality,
            measurements={
                name: CATALOGUE[name].stored(value) for name, value in result.measurements.items()
            },
            model_version=version,
            calibration=calibration.name if calibration else None,
        )
        own: dict[str, Any] = dict(limits or {})
        if calibration and calibration.threshold:
            own.setdefault("fundus_cdr", calibration.threshold)
        return flagged(result, replace(self.thresholds, **own))

    def calibration(self, path: Path) -> Calibration:
        """Read once, so that a file which is replaced takes effect only with a restart."""
        if path not in self._calibrations:
            self._calibrations[path] = Calibration.read(path, self.versions[Kind.FUNDUS])
        return self._calibrations[path]

    def _measure(self, scan: ScanPixels) -> Result:
        if isinstance(scan, Photograph):
            return self.fundus.measure(scan)
        if isinstance(scan, BScan):
            return measure_b_scan(*trace_scans(self.vgg, [scan]))
        return measure_volume(self.vgg, scan)
