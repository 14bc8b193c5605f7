"""DICOM objects as a camera or an OCT device would send them."""

import io
from collections.abc import Sequence
from datetime import datetime
from typing import Any

import numpy as np
from PIL import Image
from pydicom import Dataset, FileMetaDataset, uid
from pydicom.encaps import encapsulate

from dicom_worker.analysis.arrays import Pixels
from dicom_worker.reports.derived import new_uid


def item(**attributes: Any) -> Dataset:
    dataset = Dataset()
    for keyword, value in attributes.items():
        setattr(dataset, keyword, value)
    return dataset


def new_study(**attributes: Any) -> dict[str, Any]:
    """The patient and study attributes that the objects of one study share."""
    now = datetime.now().astimezone()
    return {
        "PatientName": "Demo^Patient",
        "PatientID": "DEMO-001",
        "PatientBirthDate": "19600101",
        "PatientSex": "O",
        "StudyInstanceUID": new_uid(),
        "StudyDate": f"{now:%Y%m%d}",
        "StudyTime": f"{now:%H%M%S}",
        "StudyID": "1",
        "AccessionNumber": "A1",
        "ReferringPhysicianName": "",
    } | attributes


def image_object(sop_class: str, pixels: Pixels, *, is_colour: bool, **attributes: Any) -> Dataset:
    dataset = item(
        SOPClassUID=sop_class,
        SOPInstanceUID=new_uid(),
        SeriesInstanceUID=new_uid(),
        SeriesNumber=1,
        InstanceNumber=1,
        Manufacturer="Demo",
    )
    dataset.file_meta = FileMetaDataset()
    colour = "RGB" if is_colour else "MONOCHROME2"
    dataset.set_pixel_data(pixels, colour, pixels.itemsize * 8, generate_instance_uid=False)
    dataset.update(item(**attributes))
    return dataset


def photograph_object(
    pixels: Pixels, laterality: str, *, jpeg: bool = False, **attributes: Any
) -> Dataset:
    stated = {"Modality": "OP", "ImageLaterality": laterality, "ImageType": ["ORIGINAL", "PRIMARY"]}
    sop_class = uid.OphthalmicPhotography8BitImageStorage
    dataset = image_object(sop_class, pixels, is_colour=pixels.ndim == 3, **stated | attributes)
    if jpeg:
        stream = io.BytesIO()
        Image.fromarray(pixels).save(stream, "JPEG", quality=92, subsampling="4:2:2")
        dataset.PixelData = encapsulate([stream.getvalue()])
        dataset["PixelData"].VR = "OB"
        dataset["PixelData"].is_undefined_length = True
        dataset.PhotometricInterpretation = "YBR_FULL_422"
        dataset.file_meta.TransferSyntaxUID = uid.JPEGBaseline8Bit
    return dataset


def tomography_object(
    frames: Sequence[Pixels],
    spacing_um: tuple[float, float],
    laterality: str,
    *,
    frame_spacing_um: float | None = None,
    lines: Sequence[Pixels] | None = None,
    **attributes: Any,
) -> Dataset:
    """`lines` holds each frame's two ends, as [x, y] on a localiser."""
    measures = item(PixelSpacing=[round(um / 1000, 7) for um in spacing_um])
    if frame_spacing_um:
        measures.SliceThickness = round(frame_spacing_um / 1000, 7)
    stated = {
        "Modality": "OPT",
        "ImageLaterality": laterality,
        "NumberOfFrames": len(frames),
        "SharedFunctionalGroupsSequence": [item(PixelMeasuresSequence=[measures])],
    }
    if lines is not None:
        locations = (
            item(
                OphthalmicImageOrientation="LINEAR",
                ReferenceCoordinates=np.fliplr(line).astype(float).flatten().tolist(),
            )
            for line in lines
        )
        stated["PerFrameFunctionalGroupsSequence"] = [
            item(OphthalmicFrameLocationSequence=[location]) for location in locations
        ]
    pixels = np.stack(frames) if len(frames) > 1 else frames[0]
    return image_object(
        uid.OphthalmicTomographyImageStorage, pixels, is_colour=False, **stated | attributes
    )
