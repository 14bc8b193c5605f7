from dataclasses import replace

import highdicom
import numpy as np
import pytest
from pydicom import dcmread

from dicom_worker.analysis.geometry import filled
from dicom_worker.analysis.records import View
from dicom_worker.analysis.thresholds import Thresholds
from dicom_worker.dicom.header import Header
from dicom_worker.findings.study import summarise
from dicom_worker.reports.derived import Revision
from dicom_worker.reports.segmentation import segmentations
from tests.support import reports, samples
from tests.support.findings import examined, photograph_result


@pytest.mark.parametrize(("rows", "columns"), [(400, 640), (333, 641), (201, 351)])
def test_the_masks_are_the_outlines_whatever_the_images_size(tmp_path, rows, columns):
    header = Header.read(samples.saved(samples.eye(samples.study()), tmp_path / "source.dcm"))
    whole = View(name="whole", jpeg=b"", box=(0, 0, columns, rows))
    scan = replace(examined(photograph_result("R")), views=[whole])
    revision = Revision(study_uid=header.study_uid, attributes=header.attributes)
    (written,) = segmentations(summarise([scan], Thresholds()), revision)
    reports.assert_valid(path := samples.saved(written, tmp_path / "seg.dcm"), is_sr=False)
    read = highdicom.seg.segread(path)
    assert [read.get_segment_description(n).segment_label for n in (1, 2)] == [
        "Optic disc",
        "Optic cup",
    ]
    for frame, outline in zip(
        dcmread(path).pixel_array, scan.result.outlines.values(), strict=True
    ):
        assert np.array_equal(frame, filled(np.array(outline), (rows, columns)))
