"""The deployment files, checked as far as is possible without Docker or systemd running."""

import re
import subprocess
import sys
from pathlib import Path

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


def test_systemd_accepts_the_unit(tmp_path):
    unit = (DEPLOY / "systemd/dicom-worker@.service").read_text()
    (tmp_path / "dicom-worker@serve.service").write_text(
        unit.replace("/opt/dicom-worker/bin", str(Path(sys.executable).parent))
    )
    verified = subprocess.run(
        [program("systemd-analyze"), "verify", *tmp_path.iterdir()], capture_output=True, text=True
    )
    assert verified.returncode == 0
    assert "dicom-worker" not in verified.stderr


def test_the_compose_files_commands_and_options_exist():
    commands = re.findall(r"command: \[(?!redis)(.*?)\]", (DEPLOY / "compose.yml").read_text())
    assert len(commands) == 5
    for words in (each.split(", ") for each in commands):
        command = get_command(app)
        while hasattr(command, "commands"):
            command = command.commands[words.pop(0)]
        assert command.make_context("dicom-worker", words)


def test_prometheus_accepts_the_alert_rules():
    subprocess.run([program("promtool"), "check", "rules", DEPLOY / "alerts.yml"], check=True)
