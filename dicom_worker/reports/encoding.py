"""Datasets whose nested items are encoded once, as they are made.

pydicom encodes each value, but left to write a whole tree it walks every item again at each level
above it, which took longer than measuring the image.
"""

import io
import struct
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Any

from pydicom import DataElement, Dataset, filereader
from pydicom.datadict import dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.tag import BaseTag, ItemTag, Tag

from dicom_worker.measurements import Concept

_UTF_8 = "ISO_IR 192"
_ITEM = struct.pack("<HH", ItemTag.group, ItemTag.element)


@dataclass(frozen=True)
class Encoded:
    """In explicit VR little endian, and UTF-8."""

    content: bytes
    is_ascii: bool


def item(**attributes: Any) -> Encoded:
    """By keyword. None leaves one out. A sequence is a list of items, one item, or a code."""
    described = sorted(
        (*_definition(keyword), value) for keyword, value in attributes.items() if value is not None
    )
    return _joined(
        (_constant if vr == "CS" or isinstance(value, Concept) else _element)(tag, vr, value)
        for tag, vr, value in described
    )


def dataset_of(**attributes: Any) -> Dataset:
    whole = item(**attributes)
    if not whole.is_ascii:  # old archives choke on a character set that they do not know
        whole = item(**attributes, SpecificCharacterSet=_UTF_8)
    return filereader.read_dataset(io.BytesIO(whole.content), False, True)


@cache
def _definition(keyword: str) -> tuple[BaseTag, str]:
    return Tag(keyword), dictionary_VR(keyword)


def _element(tag: BaseTag, vr: str, value: Any) -> Encoded:
    element: DataElement | RawDataElement
    if vr == "SQ":
        items = _joined(map(_framed, value if isinstance(value, list) else [value]))
        element = RawDataElement(tag, vr, len(items.content), items.content, 0, False, True)
        is_ascii = items.is_ascii
    else:
        element = DataElement(tag, vr, value)
        is_ascii = not isinstance(value, str) or value.isascii()
    file = DicomBytesIO()
    file.is_implicit_VR, file.is_little_endian = False, True
    write_data_element(file, element, _UTF_8)
    return Encoded(file.getvalue(), is_ascii)


_constant = cache(_element)


def _framed(value: Encoded | Concept) -> Encoded:
    """PS3.5 7.5: an item is its tag, its length and its elements."""
    if isinstance(value, Concept):
        value = item(
            CodeValue=value.value, CodingSchemeDesignator=value.scheme, CodeMeaning=value.meaning
        )
    return Encoded(_ITEM + struct.pack("<I", len(value.content)) + value.content, value.is_ascii)


def _joined(parts: Iterable[Encoded]) -> Encoded:
    parts = list(parts)
    return Encoded(b"".join(part.content for part in parts), all(part.is_ascii for part in parts))
