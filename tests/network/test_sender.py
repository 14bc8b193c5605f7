"""Reports by C-STORE, to archives that do and do not take JPEG."""

from contextlib import contextmanager

import numpy as np
import pytest
from pydicom import uid
from pynetdicom import AE, evt

from dicom_worker.peers import Destination, Form
from dicom_worker.reports.derived import SOP_CLASSES
from tests.support import reports, samples
from tests.support.processes import Service, wait_until


@contextmanager
def archive(syntaxes, forms=Form):
    """Its address, and each object with the association that brought it."""
    ae, received = AE("PACS"), []

    def keep(event):
        dataset = event.dataset
        dataset.file_meta = event.file_meta
        received.append((event.assoc, dataset))
        return 0

    for form in forms:
        ae.add_supported_context(SOP_CLASSES[form], syntaxes)
    server = ae.start_server(("127.0.0.1", 0), False, evt_handlers=[(evt.EVT_C_STORE, keep)])
    try:
        yield (
            Destination(ae_title="PACS", host="127.0.0.1", port=server.server_address[1]),
            received,
        )
    finally:
        ae.shutdown()


def test_the_summary_is_a_jpeg_where_that_is_taken_and_the_same_page_elsewhere(bench, tmp_path):
    with (
        archive([uid.ExplicitVRLittleEndian, uid.JPEGBaseline8Bit]) as (new, got_by_new),
        archive([uid.ImplicitVRLittleEndian]) as (old, got_by_old),
    ):
        bench.restart(destination=[new, old])
        bench.send(samples.eye(samples.study(PatientName="Müller^Zoë")))
    pages = [next(d for _, d in got if d.Modality == "OT") for got in (got_by_new, got_by_old)]
    assert [page.file_meta.TransferSyntaxUID for page in pages] == [
        uid.JPEGBaseline8Bit,
        uid.ImplicitVRLittleEndian,
    ]
    assert np.abs(pages[0].pixel_array.astype(int) - pages[1].pixel_array).max() <= 2
    for page in pages:
        assert page.PatientName == "Müller^Zoë"
        reports.assert_valid(samples.saved(page, tmp_path / "page.dcm"), is_sr=False)


@pytest.mark.slow
def test_a_report_goes_over_one_association_and_a_class_that_is_refused_stops_no_other(tmp_path):
    taken = (Form.SR, Form.SUMMARY, Form.PDF)
    with archive([uid.ExplicitVRLittleEndian], taken) as (pacs, received):
        config = f'[[destination]]\naddress = "{pacs.address}"\n'
        config += 'objects = ["sr", "summary", "pdf", "seg"]\n'
        with Service(tmp_path, config=config) as service:
            service.send(samples.photograph(samples.study()))
            wait_until(lambda: "does not accept Segmentation" in service.logs)
    assert [dataset.Modality for _, dataset in received] == ["SR", "OT", "DOC"]
    assert len({association for association, _ in received}) == 1
