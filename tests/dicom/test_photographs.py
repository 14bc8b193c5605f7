"""Photographs whose header is wrong about their colours, or says that they are not upright."""

import io

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from pydicom import uid
from pydicom.encaps import encapsulate
from pydicom.pixels import convert_color_space

from dicom_worker.demo.objects import photograph_object
from dicom_worker.dicom.pixels import read_frame
from dicom_worker.dicom.request import Request
from dicom_worker.jobs.examination import examine
from tests.support import samples

RGB = np.ascontiguousarray(samples.retina()[::3, ::3])
YBR = convert_color_space(RGB, "RGB", "YBR_FULL")


def rgb_jpeg(pixels, has_marks):
    Image.fromarray(pixels).save(file := io.BytesIO(), "JPEG", quality=95, keep_rgb=True)
    stream = bytearray(file.getvalue())
    if not has_marks:
        adobe = stream.index(b"\xff\xee")
        del stream[adobe : adobe + 16]
        frame, scan = stream.index(b"\xff\xc0"), stream.index(b"\xff\xda")
        stream[frame + 10 : frame + 17 : 3] = stream[scan + 5 : scan + 10 : 2] = b"\1\2\3"
    return bytes(stream)


def jpeg_2000(pixels, mct):
    return imagecodecs.jpeg2k_encode(pixels, codecformat="J2K", reversible=True, mct=mct)


def lossless_jpeg(pixels):
    return imagecodecs.jpeg8_encode(pixels, lossless=True, colorspace="RGB", outcolorspace="RGB")


STREAMS = {
    "JPEG of YCbCr": (uid.JPEGBaseline8Bit, lambda: imagecodecs.jpeg8_encode(RGB, level=95)),
    "JPEG of RGB": (uid.JPEGBaseline8Bit, lambda: rgb_jpeg(RGB, True)),
    "JPEG of RGB, unmarked": (uid.JPEGBaseline8Bit, lambda: rgb_jpeg(RGB, False)),
    "JPEG of YCbCr, marked RGB": (uid.JPEGBaseline8Bit, lambda: rgb_jpeg(YBR, True)),
    "lossless JPEG of RGB": (uid.JPEGLosslessSV1, lambda: lossless_jpeg(RGB)),
    "lossless JPEG of YCbCr": (uid.JPEGLosslessSV1, lambda: lossless_jpeg(YBR)),
    "JPEG-LS of RGB": (uid.JPEGLSLossless, lambda: imagecodecs.jpegls_encode(RGB)),
    "JPEG-LS of YCbCr": (uid.JPEGLSLossless, lambda: imagecodecs.jpegls_encode(YBR)),
    "JPEG 2000, transformed": (uid.JPEG2000Lossless, lambda: jpeg_2000(RGB, True)),
    "JPEG 2000, plain": (uid.JPEG2000Lossless, lambda: jpeg_2000(RGB, False)),
}


def assert_is_the_retina(dataset):
    assert np.abs(read_frame(dataset) - RGB.astype(int)).mean() < 2.5


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("stream", STREAMS)
def test_a_stream_is_read_rightly_whatever_its_header_says(stream):
    syntax, encode = STREAMS[stream]
    for colour in ("RGB", "YBR_FULL", "YBR_FULL_422", "YBR_RCT"):
        for planar in (0, 1):
            dataset = photograph_object(
                RGB, "L", PhotometricInterpretation=colour, PlanarConfiguration=planar
            )
            dataset.file_meta.TransferSyntaxUID = syntax
            dataset.PixelData = encapsulate([bytes(encode())])
            assert_is_the_retina(dataset)


@pytest.mark.parametrize("pixels", [RGB, YBR], ids=["RGB", "YCbCr"])
@pytest.mark.parametrize("colour", ["RGB", "YBR_FULL", "YBR_FULL_422"])
def test_a_decompressed_picture_is_read_rightly_under_its_old_label(pixels, colour):
    assert_is_the_retina(photograph_object(pixels, "L", PhotometricInterpretation=colour))


def test_a_green_picture_is_not_mistaken_for_a_mislabelled_red_one():
    green = RGB[..., 1:2] * np.array([0, 2, 0], np.uint8)
    for dataset in (photograph_object(green, "L"), photograph_object(green, "L", jpeg=True)):
        assert np.abs(read_frame(dataset) - green.astype(int)).mean() < 2.5


@pytest.mark.parametrize(
    ("orientation", "store"),
    [
        (["R", "H"], lambda pixels: pixels[::-1, ::-1]),
        (["L", "H"], lambda pixels: pixels[::-1]),
        (["RP", "F"], lambda pixels: pixels[:, ::-1]),
        (["F", "R"], np.rot90),
        (["H", "L"], lambda pixels: np.rot90(pixels, -1)),
        (["A", ""], lambda pixels: pixels),
    ],
)
def test_the_rim_is_named_as_the_examiner_sees_it(analyzer, tmp_path, orientation, store):
    def result_of(pixels, **attributes):
        dataset = photograph_object(np.ascontiguousarray(pixels), "L", **attributes)
        return examine(analyzer, Request(paths=[samples.saved(dataset, tmp_path / "a.dcm")])).result

    picture = samples.retina()[40:]
    plain, turned = result_of(picture), result_of(store(picture), PatientOrientation=orientation)
    assert (turned.measurements, turned.rim_profile) == (plain.measurements, plain.rim_profile)
    on_disc = [
        pixels[tuple(np.round(result.outlines["disc"]).astype(int).T[::-1])].mean(axis=0)
        for pixels, result in ((picture, plain), (store(picture), turned))
    ]
    assert on_disc[1] == pytest.approx(on_disc[0], abs=1)
