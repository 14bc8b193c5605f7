"""`train` and `evaluate` on a small folder made here, as a hospital would lay it out."""

import csv
import json
import shutil
from pathlib import Path

import cv2
import numpy as np
import pytest
import torch
from PIL import Image

from dicom_worker.analysis.fundus.feds_net import FedsNet
from dicom_worker.analysis.fundus.locator import DiscLocator
from dicom_worker.analysis.model_files import shipped_models
from dicom_worker.analysis.oct.phantom import Phantom
from dicom_worker.analysis.oct.vgg import Vgg16
from dicom_worker.analysis.records import Kind
from dicom_worker.errors import DicomWorkerError
from dicom_worker.training import loop
from dicom_worker.training.b_scans import LabelledBScan, under
from dicom_worker.training.datasets import FOLDS, Row, Split, read_rows
from dicom_worker.training.figures import Case, _auc, figures_of
from dicom_worker.training.model_labels import with_model_labels
from dicom_worker.training.oct import train_oct
from dicom_worker.training.output_constants import scale_for_every_set
from dicom_worker.training.photographs import read_photographs
from dicom_worker.training.scores import line_error, overlap
from tests.support import samples
from tests.support.findings import b_scan_result
from tests.support.processes import cli


def write_index(folder, rows):
    with (folder / "index.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    root = tmp_path_factory.mktemp("labelled")
    (photographs := root / "camera").mkdir()
    mask = cv2.circle(np.zeros((900, 900), np.uint8), (143, 410), 62, 1, -1)
    Image.fromarray(cv2.circle(mask, (147, 410), 25, 2, -1)).save(photographs / "mask.png")
    Image.fromarray(samples.retina()).save(photographs / "eye.png")
    Image.new("RGB", (900, 900)).save(photographs / "black.png")
    images = [("eye.png", "train")] * 3 + [("eye.png", "test"), ("black.png", "test")]
    write_index(
        photographs,
        [
            {"image": i, "mask": "mask.png", "split": s, "subject": n}
            for n, (i, s) in enumerate(images)
        ],
    )

    (scans := root / "scanner").mkdir()
    rows = []
    for n in range(FOLDS):
        labelled = LabelledBScan.of(Phantom(seed=n, cup_um=700 + 100 * n))
        Image.fromarray(labelled.scan.pixels).save(scans / f"{n}.png")
        Image.fromarray((labelled.ilm + 2 * labelled.rpe).astype(np.uint8)).save(
            scans / f"{n}-lines.png"
        )
        names = ("rpe_left_x", "rpe_left_y", "rpe_right_x", "rpe_right_y")
        ends = dict(zip(names, labelled.disc_margins.flat, strict=True))
        rows.append(
            {
                "image": f"{n}.png",
                "lines": f"{n}-lines.png",
                "axial_um": 3.9,
                "lateral_um": 7.8,
                **ends,
            }
        )
    write_index(scans, rows)
    return root


def test_evaluate_counts_refusals_and_draws_them_first(folder, tmp_path):
    figures = json.loads(cli("evaluate", folder, "--json", "--out", tmp_path).stdout)
    camera, scanner = (
        {name: f["value"] for name, f in figures[key].items()}
        for key in ("fundus/camera", "oct/scanner")
    )
    assert (camera["images"], camera["refused"]) == (2, 1)
    assert 0.4 < camera["disc_dice"] <= 0.5
    assert (scanner["images"], scanner["refused"]) == (FOLDS, 0)
    assert scanner["ilm_error_px"] < 2
    assert (
        json.loads((tmp_path / "fundus-camera.jsonl").read_text().splitlines()[0])["image"]
        == "black.png"
    )
    assert Image.open(tmp_path / "oct-scanner-01.png").width > 1000


@pytest.mark.parametrize(("kind", "changed"), [("fundus", "feds-net"), ("oct", "oct-vgg16")])
@pytest.mark.slow
def test_fine_tuning_gives_a_whole_folder_of_weights_that_evaluate_can_use(
    folder, tmp_path, kind, changed
):
    cli("train", kind, folder, "--fine-tune", "--steps", 2, "--batch-size", 2, "--out", tmp_path)
    name = f"{changed}.safetensors"
    assert (tmp_path / name).read_bytes() != (shipped_models() / name).read_bytes()
    printed = cli(
        "evaluate", folder, "--kind", kind, "--models-dir", tmp_path, "--out", tmp_path, "--json"
    ).stdout
    (figures,) = json.loads(printed).values()
    assert figures["images"]["value"] == {"fundus": 2, "oct": 1}[kind]


@pytest.mark.slow
def test_a_set_that_is_left_out_is_not_trained_on(folder, tmp_path):
    for name in ("first", "second"):
        shutil.copytree(folder / "scanner", tmp_path / name)
    options = "--steps", 1, "--batch-size", 2, "--out", tmp_path / "out"
    cli("train", "oct", tmp_path, "--leave-out", "second", *options)
    assert Vgg16.load(tmp_path / "out").sets_seen == {"first"}


@pytest.mark.parametrize(
    ("left_out", "fold", "reason"),
    [
        ({"afoi"}, 0, "no training rows in a set named 'afoi'"),
        ({"afio"}, 0, "were trained on 'afio'"),
        (set(), 1, "were trained on fold 1 of 'afio'"),
    ],
)
@pytest.mark.slow
def test_rows_that_the_weights_have_seen_cannot_be_held_out(
    folder, tmp_path, left_out, fold, reason
):
    for name in ("afio", "ours"):
        shutil.copytree(folder / "scanner", tmp_path / name)
    run = loop.Run(
        data=tmp_path,
        out=tmp_path / "out",
        device=torch.device("cpu"),
        steps=1,
        batch_size=2,
        start_from=shipped_models(),
        left_out=frozenset(left_out),
    )
    with pytest.raises(DicomWorkerError, match=reason):
        train_oct(run, fold)


@pytest.mark.slow
def test_a_teacher_is_trained_first_and_named_in_the_weights(folder, tmp_path):
    from transformers import Dinov2Config, Dinov2Model

    backbone, out = tmp_path / "backbone", tmp_path / "out"
    Dinov2Model(Dinov2Config(hidden_size=24, num_attention_heads=2)).save_pretrained(backbone)
    options = "--fine-tune", "--steps", 2, "--batch-size", 2, "--out", out
    cli("train", "fundus", folder, "--teacher", backbone, *options)
    assert (out / "teacher/checkpoints/teacher.pt").exists()
    assert FedsNet.load(out).provenance["teacher"] == str(backbone)


@pytest.mark.slow
def test_weights_can_teach_themselves_from_photographs_without_outlines(folder, tmp_path):
    eye, mask = (folder / "camera" / f"{name}.png" for name in ("eye", "mask"))
    rows = [{"image": eye, "mask": each, "split": "train", "subject": 0} for each in (mask, "")]
    write_index(tmp_path, rows)
    options = "--fine-tune", "--steps", 2, "--batch-size", 2, "--out", tmp_path / "out"
    cli("train", "fundus", tmp_path, "--teacher", "self", *options)
    assert FedsNet.load(tmp_path / "out").provenance["model_labelled"] == 1


def test_model_labels_lean_to_the_grade_or_diagnosis_and_leave_experts_work(
    analyzer, folder, tmp_path
):
    eye, black, mask = (folder / "camera" / f"{name}.png" for name in ("eye", "black", "mask"))
    disc = np.asarray(Image.open(mask)) > 0
    Image.fromarray(disc.astype(np.uint8)).save(tmp_path / "disc.png")
    blank = dict.fromkeys(("mask", "disc_mask", "cdr_1", "glaucoma"), "") | {"image": eye}
    labels = (
        {},
        {"cdr_1": 0.9, "glaucoma": 1},
        {"glaucoma": 1},
        {"disc_mask": "disc.png"},
        {"mask": mask},
        {"image": black},
    )
    write_index(tmp_path, [blank | each for each in labels])
    rows = read_rows(tmp_path, Kind.FUNDUS, Split.TEST)
    labelled = with_model_labels(rows, analyzer.fundus, tmp_path / "labels")
    assert [row.is_model_labelled for row in labelled] == [True] * 4 + [False] * 2
    assert labelled[4:] == rows[4:]
    plain, graded, diagnosed, outlined = read_photographs(labelled[:4])
    assert [graded.cdr, diagnosed.cdr] == pytest.approx([(plain.cdr + 0.9) / 2] * 2, abs=0.03)
    assert np.array_equal(outlined.mask > 0, disc)
    assert outlined.cdr == pytest.approx(plain.cdr, abs=0.1)


def test_an_interrupted_run_resumes_to_the_weights_of_an_unbroken_one(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "_CHECKPOINT_SECONDS", 0)

    def train(out, fail_at=None, seed=0):
        run = loop.Run(
            data=tmp_path,
            out=tmp_path / out,
            device=torch.device("cpu"),
            steps=5,
            batch_size=2,
            seed=seed,
        )
        network, calls = loop.starting_network(DiscLocator, run), iter(range(5))

        def batch_loss():
            if next(calls) == fail_at:
                raise KeyboardInterrupt
            return network(torch.rand(2, 3, 64, 64))[0].square().mean()

        loop.fit(network, batch_loss, run, [])
        return network.disc.weight

    with pytest.raises(KeyboardInterrupt):
        train("broken", fail_at=3)
    assert torch.equal(train("broken", fail_at=2), train("unbroken"))
    with pytest.raises(DicomWorkerError, match="other data or settings"):
        train("broken", seed=1)


def test_no_subject_is_on_both_sides_of_a_split(tmp_path):
    write_index(tmp_path, [{"image": n, "subject": n // 2, "lines": n} for n in range(40)])
    held_out = []
    for fold in range(FOLDS):
        train, test = (
            {row.subject for row in read_rows(tmp_path, Kind.OCT, split, fold)}
            for split in (Split.TRAIN, Split.TEST)
        )
        assert not train & test
        held_out += test
    assert sorted(map(int, held_out)) == list(range(20))


def test_an_index_as_a_spreadsheet_saves_it(tmp_path):
    (tmp_path / "index.csv").write_bytes(
        b"\xef\xbb\xbfImage, Split ,cdr_1\r\n,,\r\nimages\\a.jpg, Test, 0.5\r\n\r\n"
    )
    (row,) = read_rows(tmp_path, Kind.FUNDUS, Split.TEST)
    assert (row.file("image"), row.graded_cdr, row.line) == (tmp_path / "images/a.jpg", 0.5, 3)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("image split\na.jpg test", "commas"),
        ("image,split\na.jpg,tset", "line 2: split is 'tset'"),
        ("image,split,cdr_1\na.jpg,test,0,5", "line 2: there are more values"),
        ("image,split,cdr_1\na.jpg,test,50", "line 2: cdr_1 is '50'"),
    ],
)
def test_a_mistake_in_an_index_is_named_with_its_line(tmp_path, text, message):
    (tmp_path / "index.csv").write_text(text)
    with pytest.raises(DicomWorkerError, match=message):
        [row.graded_cdr for row in read_rows(tmp_path, Kind.FUNDUS, Split.TEST)]


def test_the_interval_is_set_by_the_hardest_set_and_checked_on_each_set_left_out():
    needs = [1.0] * 40 + [1.0] * 5 + [2.0] * 5 + [1.5] * 10
    sets = ["large"] * 40 + ["hard"] * 10 + ["middling"] * 10
    assert scale_for_every_set(needs, sets) == (2, {"hard": 0.5, "large": 1, "middling": 1})
    assert scale_for_every_set(needs[:40], sets[:40]) == (1, {})


def test_the_five_measures():
    truth, found = np.arange(10) < 4, (np.arange(10) >= 1) & (np.arange(10) < 6)
    expected = {
        "dice": 6 / 9,
        "jaccard": 3 / 6,
        "sensitivity": 3 / 4,
        "specificity": 4 / 6,
        "accuracy": 0.7,
    }
    assert overlap(found, truth) == pytest.approx(expected)


def test_line_error_is_taken_both_ways_over_labelled_columns():
    expert = np.zeros((50, 100), bool)
    expert[20, 10:90] = True
    assert line_error("ilm", [(0, 23), (99, 23)], expert) == pytest.approx(3, abs=0.05)
    assert line_error("ilm", [(0, 20), (49, 20)], expert) > 5
    expert[20, 13:87] = False
    assert line_error("rpe", [(10, 20), (12, 20), (87, 20), (89, 20)], expert) < 0.3


def test_auc_counts_a_refusal_as_a_tie():
    assert _auc(np.array([[1, 0.9], [1, np.nan], [0, 0.2], [0, 0.3]])) == 0.75


def test_a_folds_threshold_is_chosen_on_the_other_folds():
    cases = [
        Case(
            row=Row(index=Path(), line=n, cells={"image": str(n), "glaucoma": str(ill)}),
            result=b_scan_result("R", cdr),
            scores={},
            badness=0,
            flagging_cdr=cdr,
            fold=fold,
            picture=b"",
        )
        for n, (fold, ill, cdr) in enumerate([(0, 0, 0.42), (0, 1, 0.5), (1, 0, 0.62), (1, 1, 0.8)])
    ]
    found = {figure.name: figure.value for figure in figures_of(cases)}
    assert (found["threshold_for_fold_0"], found["threshold_for_fold_1"]) == (0.65, 0.45)
    assert (found["in_fold_flag_sensitivity"], found["in_fold_flag_specificity"]) == (0.5, 0.5)


def test_vitreous_under_an_overhang_is_not_tissue():
    corners = np.array([(0, 10), (60, 10), (30, 60), (170, 60), (140, 10), (199, 10)])
    tissue = under(cv2.polylines(np.zeros((150, 200), np.uint8), [corners], False, 1) > 0)
    assert (tissue[20, 45], tissue[55, 45], tissue[70, 45]) == (True, False, True)


def test_a_break_in_the_ilm_does_not_turn_a_small_vitreous_into_tissue():
    corners = np.array([[0, 5], [80, 5], [90, 60], [110, 60], [120, 5], [199, 5]], np.int32)
    ilm = cv2.polylines(np.zeros((300, 200), np.uint8), [corners], False, 1) > 0
    ilm[:, 30:42] = False
    tissue = under(ilm)
    assert not tissue[30, 100]
    assert tissue[80, 100]
