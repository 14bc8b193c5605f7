"""The one function that the worker, the command line and the evaluation all call."""

from pathlib import Path

from dicom_worker.analysis.flags import Thresholds, decide
from dicom_worker.analysis.fundus.feds_net import FedsNet
from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.fundus.pipeline import FundusPipeline
from dicom_worker.analysis.model_files import model_version, shipped_models
from dicom_worker.analysis.oct.b_scan import measure_b_scan, trace_scans
from dicom_worker.analysis.oct.vgg import Vgg16
from dicom_worker.analysis.oct.volume import measure_volume
from dicom_worker.analysis.records import BScan, Findings, Kind, Photograph, Result, Scan, Status
from dicom_worker.analysis.weights import choose_device
from dicom_worker.errors import DicomWorkerError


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
        self.versions = {
            Kind.FUNDUS: model_version(DiscLocator.path(models), FedsNet.path(models)),
            Kind.OCT: model_version(Vgg16.path(models)),
        }

    def analyze(self, scan: Scan) -> Result:
        kind = Kind.FUNDUS if isinstance(scan, Photograph) else Kind.OCT
        try:
            findings = self._measure(scan)
        except DicomWorkerError as error:
            return Result.refusal(error, kind, scan.laterality, self.versions[kind])
        measurements = {
            name: _rounded(name, value) for name, value in findings.measurements.items()
        }
        flag, reasons = decide(kind, measurements, self.thresholds)
        return Result(
            kind=kind,
            status=Status.MEASURED,
            laterality=scan.laterality,
            measurements=measurements,
            flag=flag,
            flag_reasons=reasons,
            outlines=findings.outlines,
            rim_profile=findings.rim_profile,
            frame=findings.frame,
            direction=findings.direction,
            model_version=self.versions[kind],
        )

    def _measure(self, scan: Scan) -> Findings:
        if isinstance(scan, Photograph):
            return self.fundus.measure(scan)
        if isinstance(scan, BScan):
            return measure_b_scan(*trace_scans(self.vgg, [scan]))
        return measure_volume(self.vgg, scan)


def _rounded(name: str, value: float) -> float:
    if isinstance(value, int):
        return value
    return round(float(value)) if name.endswith("_um") else round(float(value), 3)
