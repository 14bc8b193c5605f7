"""Large and oversized input, under a cap on memory."""

import json
import resource
import struct
import subprocess

from PIL import Image

from tests.support import samples
from tests.support.needs import program
from tests.support.processes import Part, cli, free_port, memory_mb


def test_a_gigabyte_object_passes_and_the_listener_stays_small(tmp_path):
    cube = samples.b_scan(samples.study(), Rows=1024, Columns=1024, NumberOfFrames=1024)
    del cube.PixelData
    with samples.saved(cube, tmp_path / "large.dcm").open("ab") as file:
        file.write(struct.pack("<HH2s2xL", 0x7FE0, 0x0010, b"OB", 2**30))
        file.truncate(file.tell() + 2**30)
    port = str(free_port())
    listener = Part(
        "listen", ["--data-dir", tmp_path / "data", "--port", port], tmp_path / "log", {}
    )
    try:
        listener.wait_until_ready()
        cap = (memory_mb(listener.process.pid, "VmData") + 300) * 2**20
        resource.prlimit(listener.process.pid, resource.RLIMIT_DATA, (cap, cap))
        subprocess.run(
            [program("storescu"), "-R", "-aec", "GLAUCOMA", "127.0.0.1", port, file.name],
            check=True,
        )
        assert memory_mb(listener.process.pid) < 200
    finally:
        listener.stop()
    (stored,) = tmp_path.glob("data/images/*/*.dcm")
    assert stored.stat().st_size > 2**30
    stored.unlink()


def test_small_files_that_would_decode_to_gigabytes_are_refused_undecoded(tmp_path):
    Image.new("1", (10_000, 10_000)).save(tmp_path / "large.png")
    Image.new("1", (30_000, 30_000)).save(tmp_path / "larger.png")
    samples.saved(
        samples.photograph(samples.study(), jpeg=True, Rows=65_535, Columns=65_535),
        tmp_path / "a.dcm",
    )
    samples.saved(samples.b_scan(samples.study(), NumberOfFrames=10**9), tmp_path / "b.dcm")

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (2 * 2**30,) * 2)

    lines = cli(
        "analyze", "--json", "--device", "cpu", tmp_path, preexec_fn=cap
    ).stdout.splitlines()
    assert [(each["status"], "limit" in each["reason"]) for each in map(json.loads, lines)] == [
        ("unsupported", True)
    ] * 4
