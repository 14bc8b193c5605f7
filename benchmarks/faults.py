"""The long fault suite, on the production form."""

import tempfile
from pathlib import Path

from benchmarks.service import production_servers
from dicom_worker.cli.output import print_table
from tests.support import faults
from tests.support.processes import Service

STUDIES, FAULTS = 1000, 50


class _ForgetfulPacs(faults.MoodyPacs):
    def store(self, dataset):
        dataset.pop("PixelData", None)
        return super().store(dataset)


def main() -> None:
    with (
        tempfile.TemporaryDirectory() as folder,
        production_servers() as (servers, postgres, redis),
        _ForgetfulPacs() as pacs,
        Service(Path(folder), [pacs.destination], servers) as service,
    ):
        counts = faults.run(
            faults.Faults(service, pacs, postgres, redis), FAULTS, STUDIES, pause=0.1
        )
    print_table(("", "Count"), counts.items(), "Faults")
