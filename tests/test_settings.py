import pytest

from dicom_worker.errors import DicomWorkerError
from dicom_worker.settings import load_settings


@pytest.fixture
def config(tmp_path):
    def write(text):
        (tmp_path / "node.toml").write_text(text, encoding="utf-8")
        return tmp_path / "node.toml"

    return write


def test_options_override_variables_which_override_the_file(config, monkeypatch):
    monkeypatch.setenv("DICOM_WORKER_PORT", "2")
    monkeypatch.setenv("DICOM_WORKER_WEB_PORT", "2")
    settings = load_settings(
        config("port = 1\nweb_port = 1\nsettle_seconds = 1"), port=3, web_port=None
    )
    assert (settings.port, settings.web_port, settings.settle_seconds) == (3, 2, 1)


def test_destinations_read_the_same_from_everywhere(config, monkeypatch):
    addresses = ["PACS@pacs.example:104", "MY AE@::1:11113"]
    from_file = load_settings(
        config('\ufeffdestination = ["PACS@pacs.example:104", {address = "MY AE@[::1]:11113"}]')
    )
    monkeypatch.setenv("DICOM_WORKER_DESTINATION", ", ".join(addresses))
    for settings in (from_file, load_settings(), load_settings(destination=addresses)):
        assert [each.address for each in settings.destination] == addresses


def test_a_folder_in_the_file_is_relative_to_the_file(config, tmp_path):
    assert load_settings(config('data_dir = "here"')).data_dir == tmp_path / "here"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("setle_seconds = 1", "setle_seconds: there is no such setting"),
        ("port = 70000", "port: Input should be less"),
        ("fundus_cdr_threshold = 65", "fundus_cdr_threshold"),
        ("oct_flag_plane_um = 100", "0 or 150"),
        ('destination = ["pacs:104"]', "is not AET@HOST:PORT"),
        ('destination = ["A@h:1", "A@h:1"]', "listed twice"),
        ('ae_title = "SEVENTEEN_LETTERS"', "1 to 16"),
        ("[[profile]]\nspacing_um = [3, 10]", "to match on"),
        ('[[profile]]\nmodel = "X"\num_per_pixel = 5', "columns"),
        ("port = = 1", "line 1"),
    ],
)
def test_a_mistake_is_named(config, text, message):
    with pytest.raises(DicomWorkerError, match=message):
        load_settings(config(text))


def test_a_mistyped_variable_is_named(monkeypatch):
    monkeypatch.setenv("DICOM_WORKER_PROT", "104")
    with pytest.raises(DicomWorkerError, match="DICOM_WORKER_PROT"):
        load_settings()
