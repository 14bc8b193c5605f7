import json
from dataclasses import replace

import numpy as np
import pytest
import torch
from safetensors import safe_open
from torch import nn

from dicom_worker.analysis.fundus.feds_net import CropSpec, FedsNet
from dicom_worker.analysis.model_files import shipped_models
from dicom_worker.analysis.oct.evidence import classify
from dicom_worker.analysis.oct.grid import to_grid
from dicom_worker.analysis.oct.vgg import Vgg16, VggSpec
from dicom_worker.analysis.records import Photograph
from dicom_worker.analysis.weights import choose_device
from dicom_worker.errors import DicomWorkerError
from tests.support.samples import as_scan, retina
from tests.support.volumes import EYE, as_volume, radial


def parameters(module):
    return sum(parameter.numel() for parameter in module.parameters())


def test_feds_net_has_the_papers_size_and_layers():
    network = FedsNet(CropSpec())
    layers = list(network.modules())
    convolutions = [layer for layer in layers if isinstance(layer, nn.Conv2d)]
    assert round(parameters(network) / 1e6, 2) == 2.73
    assert sum(layer.stride == (4, 4) for layer in convolutions) == 2
    assert sum(layer.groups > 1 for layer in convolutions) == 4
    assert sum(isinstance(layer, nn.ConvTranspose2d) for layer in layers) == 3
    assert not any("Pool" in type(layer).__name__ for layer in layers)


def test_at_width_1_the_convolutions_are_those_of_table_2():
    layers = [m for m in Vgg16(VggSpec(width=1)).stages.modules() if isinstance(m, nn.Conv2d)]
    table_2 = [1792, 36_928, 73_856, 147_584, 295_168, 590_080, 590_080, 1_180_160] + [
        2_359_808
    ] * 5
    assert [parameters(layer) for layer in layers] == table_2
    assert {(layer.kernel_size, layer.stride) for layer in layers} == {((3, 3), (1, 1))}


def test_saving_loading_and_folding_batch_norm_change_no_output(tmp_path):
    torch.manual_seed(0)
    network, crops = FedsNet(CropSpec(input_size=64, crop_diameters=2)), torch.rand(2, 3, 64, 64)
    for _ in range(20):
        network(crops)
    network.eval().save(tmp_path)
    loaded = FedsNet.load(tmp_path).for_inference(torch.device("cpu"))
    assert loaded.spec == network.spec
    assert torch.allclose(loaded(crops), network(crops), atol=0.03)


def test_the_shipped_weights_load_with_a_key_that_the_spec_has_since_dropped():
    with safe_open(Vgg16.path(shipped_models()), "pt") as file:
        assert json.loads(file.metadata()["about"])["spec"]["finds_end_depth"]
    assert Vgg16.load(shipped_models()).spec == VggSpec()


@pytest.mark.parametrize("precision", [torch.float16, torch.bfloat16], ids=str)
def test_16_bits_change_no_cdr(analyzer, monkeypatch, precision):
    frames = radial(replace(EYE, columns=480), lines=4)
    scans = Photograph(pixels=retina()), as_volume(frames)

    def cdrs(dtype):
        for network in (analyzer.vgg, analyzer.fundus.locator, analyzer.fundus.feds_net):
            monkeypatch.setattr(network, "precision", dtype)
        return [analyzer.analyze(scan).measurements["vertical_cdr"] for scan in scans]

    assert cdrs(precision) == pytest.approx(cdrs(torch.float32), abs=0.005)


def test_a_gpus_batch_gives_each_scan_what_it_gets_alone(analyzer, monkeypatch):
    monkeypatch.setattr(analyzer.vgg, "precision", torch.float32)
    widths = (480, 480, 400, 480)
    grids = [
        to_grid(as_scan(replace(EYE, columns=columns, seed=seed)), analyzer.vgg.spec)
        for seed, columns in enumerate(widths)
    ]
    for grid, batched in zip(grids, classify(analyzer.vgg, grids), strict=True):
        (alone,) = classify(analyzer.vgg, [grid])
        np.testing.assert_allclose(batched.ilm, alone.ilm, atol=1e-3)
        np.testing.assert_allclose(batched.opening, alone.opening, atol=1e-2)


def test_missing_or_damaged_weights_are_named(tmp_path):
    with pytest.raises(DicomWorkerError, match=r"feds-net\.safetensors"):
        FedsNet.load(tmp_path)
    FedsNet.path(tmp_path).write_text("not weights")
    with pytest.raises(DicomWorkerError, match="cannot load"):
        FedsNet.load(tmp_path)


@pytest.mark.parametrize("name", ["cuda:99", "gpu", "cuda:x"])
def test_a_device_that_is_not_there_is_an_error(name):
    with pytest.raises(DicomWorkerError, match=name):
        choose_device(name)
