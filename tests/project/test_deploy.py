"""The deployment files, checked as far as is possible without Docker or systemd running."""

import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from typer.main import get_command

from dicom_worker.cli import app
from dicom_worker.settings import Settings, load_settings
from tests.support.needs import REPOSITORY, program

DEPLOY = REPOSITORY / "deploy"


def test_the_example_config_names_every_setting_and_loads_uncommented(tmp_path):
    example = (DEPLOY / "config.example.toml").read_text()
    (tmp_path / "config.toml").write_text(re.sub(r"(?m)^# (\w+ = |\[\[)", r"\1", example))
    settings = load_settings(tmp_path / "config.toml")
    assert settings.model_fields_set == set(Settings.model_fields)
    assert settings.thresholds == Settings().thresholds


def assert_is_a_command(words):
    command = get_command(app)
    while hasattr(command, "commands"):
        command = command.commands[words.pop(0)]
    assert command.make_context("dicom-worker", words)


@pytest.mark.parametrize("part", ["serve", "gpu", "plain"])
def test_systemd_accepts_the_units(tmp_path, part):
    for file in shutil.copytree(DEPLOY / "systemd", tmp_path / "units").rglob("*"):
        if file.is_file():
            here = str(Path(sys.executable).parent)
            file.write_text(file.read_text().replace("/opt/dicom-worker/bin", here))
            for line in re.findall(r"/dicom-worker (worker .*)", file.read_text()):
                assert_is_a_command(line.split())
    verified = subprocess.run(
        [program("systemd-analyze"), "verify", f"dicom-worker@{part}.service"],
        env={"SYSTEMD_UNIT_PATH": f"{tmp_path / 'units'}:"},
        capture_output=True,
        text=True,
    )
    assert verified.returncode == 0
    assert "dicom-worker" not in verified.stderr


def test_the_compose_file_has_real_commands_and_trusts_its_own_gateway():
    compose = yaml.safe_load((DEPLOY / "compose.yml").read_text())
    ours = [each for each in compose["services"].values() if each["image"] == "dicom-worker"]
    assert len(ours) == 6
    for service in ours:
        assert_is_a_command(service["command"])
    (network,) = compose["networks"]["default"]["ipam"]["config"]
    proxy = compose["services"]["web"]["environment"]["DICOM_WORKER_TRUSTED_PROXY"]
    assert proxy == network["gateway"]


def test_prometheus_accepts_the_alert_rules():
    subprocess.run([program("promtool"), "check", "rules", DEPLOY / "alerts.yml"], check=True)
