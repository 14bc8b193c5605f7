"""Trains VGG-16 to classify the pixels of B-scans."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from dicom_worker.analysis.oct.phantom import Phantom
from dicom_worker.analysis.oct.vgg import Vgg16, VggSpec
from dicom_worker.analysis.records import Kind
from dicom_worker.errors import DicomWorkerError
from dicom_worker.training.augment import Dice, blur, sample, unit_grid
from dicom_worker.training.b_scans import LabelledBScan
from dicom_worker.training.datasets import Row, Split, balanced_weights
from dicom_worker.training.loop import Run, fit, starting_network

_SHAPES = ((192, 288), (240, 384), (224, 480))
_PHANTOM_SHARE = 0.12
_LINE_SIGMA = 1.0
"""In grid pixels. A line is learnt as a ridge, whose crest can be placed between pixels."""
_END_SIGMA, _END_REACH = 1.5, 4.0
_NEAR_A_LINE, _SAMPLED_SHARE = 6, 0.1
_USUAL_DISC_UM = 2000


def train_oct(run: Run, fold: int = 0) -> None:
    rows = [row for row in run.rows(Kind.OCT, Split.TRAIN, fold) if "lines" in row.cells]
    if not rows:
        raise DicomWorkerError(f"{run.data} has no B-scan to train on with 'lines'")
    network = starting_network(Vgg16, run)
    dealt = network.sets_seen & {row.set_name for row in rows if "split" not in row.cells}
    if dealt and network.provenance["fold"] != fold:
        raise DicomWorkerError(
            f"the weights to fine-tune were trained on fold {fold} of {min(dealt)!r}, so it "
            f"cannot test them; use --fold {network.provenance['fold']}, or other weights"
        )
    network.provenance["fold"] = fold
    scans = _Scans(rows, network.spec, run)

    def batch_loss() -> Tensor:
        with torch.autocast(run.device.type, enabled=False):
            images, labels = scans.draw(run.batch_size)
        return _loss(network, images, labels)

    fit(network, batch_loss, run, rows)
    network.save(run.out)


def _loss(network: Vgg16, images: Tensor, labels: Tensor) -> Tensor:
    features = network(images)
    _, _, _, into_disc, ilm_known, _ = labels.unbind(dim=1)
    entropy = functional.binary_cross_entropy_with_logits
    loss = 20 * _line_loss(network, features.hidden, labels)
    loss += 5 * entropy(features.tissue.float(), (labels[:, 0] / 2 + 0.5).clamp(0, 1), ilm_known)
    loss += 4 * entropy(features.opening.float(), (into_disc[:, 0] + 0.5).clamp(0, 1))
    if features.end_depth is not None:
        loss += 0.15 * _end_depth_loss(features.end_depth.float(), labels)
    return loss


def _line_loss(network: Vgg16, hidden: Tensor, labels: Tensor) -> Tensor:
    """Every pixel near a line counts, and a sample stands in for the rest."""
    is_near = labels[:, :2].abs().amin(dim=1) < _NEAR_A_LINE
    chosen = is_near | (torch.rand(is_near.shape, device=labels.device) < _SAMPLED_SHARE)
    under_ilm, under_rpe, _, into_disc, ilm_known, rpe_known = labels.movedim(1, -1)[chosen].T
    ilm, rpe = ((-0.5 * (d / _LINE_SIGMA) ** 2).exp() for d in (under_ilm, under_rpe))
    rpe = (rpe * (0.5 - into_disc).clamp(0, 1)).minimum(1 - ilm)
    target = torch.stack([ilm, rpe, 1 - ilm - rpe], dim=-1)
    pixels = hidden.flatten(0, 2).index_select(0, chosen.flatten().nonzero()[:, 0])
    losses = functional.cross_entropy(network.classify(pixels).float(), target, reduction="none")
    # Where only one line is labelled, the other's surroundings must not count as background.
    known = torch.where(under_rpe < -8, ilm_known, ilm_known * rpe_known)
    return (losses * known / torch.where(is_near[chosen], 1, _SAMPLED_SHARE)).sum() / chosen.numel()


def _end_depth_loss(logits: Tensor, labels: Tensor) -> Tensor:
    under_end, into_disc = functional.avg_pool2d(labels[:, 2:4], 2).unbind(dim=1)
    target = (-0.5 * (under_end / _END_SIGMA) ** 2).softmax(dim=1)
    weights = (-0.5 * (into_disc[:, 0] / _END_REACH) ** 2).exp()
    weights = weights * (under_end.abs().amin(dim=1) < 2)
    losses = functional.cross_entropy(logits, target, reduction="none")
    return (losses * weights).sum() / (weights.sum() + 1)


class _Scans:
    """Labelled scans and phantoms, padded to one size and held on the device."""

    def __init__(self, rows: list[Row], spec: VggSpec, run: Run) -> None:
        random = np.random.default_rng(run.seed)
        phantoms = [_any_phantom(random) for _ in rows]
        with ThreadPoolExecutor() as pool:
            scans = [*pool.map(LabelledBScan.read, rows), *pool.map(LabelledBScan.of, phantoms)]
            maps = list(pool.map(lambda scan: scan.maps(spec), scans))
        weights = balanced_weights(rows)
        weights += [sum(weights) * _PHANTOM_SHARE / len(rows)] * len(rows)
        self.shape = np.max([m.shape[1:] for m in maps], axis=0).tolist()
        padded = [
            np.pad(
                m,
                ((0, 0), (0, self.shape[0] - m.shape[1]), (0, self.shape[1] - m.shape[2])),
                "edge",
            )
            for m in maps
        ]
        facts = []
        for image, _, under_rpe, _, into_disc, *_ in maps:
            centre = int(into_disc[0].argmax()) if into_disc.max() > 0 else image.shape[1] // 2
            rpe_row = np.abs(under_rpe[:, centre]).argmin()
            facts.append(
                (*image.shape, centre, rpe_row, max(into_disc.max(), 0), np.percentile(image, 25))
            )
        self.maps = torch.from_numpy(np.stack(padded)).to(run.device)
        self.facts = torch.tensor(np.array(facts), dtype=torch.float32, device=run.device)
        # Wide openings, as in steep myopia, are rare and hard.
        wide = (2 * self.facts[:, 4] * spec.lateral_um / _USUAL_DISC_UM).clamp(min=1) ** 2
        self.weights = torch.tensor(weights, device=run.device) * wide

    def draw(self, count: int) -> tuple[Tensor, Tensor]:
        dice = Dice(count, self.maps.device)
        chosen = torch.multinomial(self.weights, count, replacement=True)
        height, width, centre, rpe_row, radius, floor = self.facts[chosen, :, None, None].split(
            1, 1
        )
        rows, columns = _SHAPES[int(torch.randint(len(_SHAPES), ()))]
        across, down = unit_grid(rows, columns, dice.device)

        # Columns stay columns, as they do when an eye tilts or moves.
        x_scale, y_scale = dice.log_uniform(0.72, 1.35), dice.log_uniform(0.78, 1.28)
        shift = dice.uniform(-0.3, 0.3) + dice.chance(0.15) * dice.uniform(-0.9, 0.9)
        x = (across * dice.sign() + shift + 0.02 * dice.field((1, 8), (1, columns))) * columns / 2
        x = centre + _with_wider_margin(x * x_scale, radius, dice)
        # Mirror one side of the scan: about a point on the rim, for a cut off the disc's centre,
        # or about a point beside the disc, for a scan that misses it.
        crease = torch.lerp(
            radius * dice.uniform(0.15, 0.9), dice.uniform(-50, -2), dice.chance(0.5)
        )
        side = dice.sign()
        folded = centre + side * (crease - radius - (x - centre).abs())
        x = torch.lerp(x, folded, dice.chance(0.22))
        x = (width - 1 - (width - 1 - x.abs()).abs()).clamp(min=0)  # reflected at its edges
        bend = across * dice.uniform(-35, 35) + (across**2 - 0.3) * dice.uniform(-30, 35)
        bend = bend + dice.chance(0.2) * (across * dice.uniform(-60, 60) + 70 * across**2)
        bend = bend + dice.field((1, 7), (1, columns)) * dice.uniform(0, 5)
        bend = bend + dice.field((1, 60), (1, columns)) * dice.chance(0.15) * 0.7
        y = rpe_row + (down + dice.uniform(-0.25, 0.4)) * rows / 2 * y_scale + bend

        where = (2 * x + 1) / self.shape[1] - 1, (2 * y + 1) / self.shape[0] - 1
        maps = self.maps[chosen]
        images = sample(maps[:, :1], *where, "border", "bicubic")
        labels = sample(maps[:, 1:], *where, "border")
        beyond = y - y.clamp(torch.zeros_like(height), height - 1)
        labels[:, :3] = (labels[:, :3] + beyond) / y_scale
        labels[:, 3:4] /= x_scale
        images = torch.where(beyond == 0, images, floor)
        images = _with_atrophy(images - floor, labels[:, 1:2], labels[:, 3:4], across, dice)
        images = _as_another_device(images, labels[:, :1], across, dice)
        blank = dice.chance(0.3) * (beyond != 0)
        return images * (1 - blank), labels


def _with_wider_margin(x: Tensor, radius: Tensor, dice: Dice) -> Tensor:
    """Stretches the tissue just inside one end of the RPE, as a myopic crescent does."""
    side, zone = dice.sign(), radius * dice.uniform(0.2, 0.6)
    stretched = zone * (1 + dice.chance(0.2) * dice.uniform(0.3, 3))
    into_zone = (side * x - radius + zone + 2).clamp(min=0).minimum(stretched)
    return x - side * into_zone * (1 - (zone + 1e-3) / (stretched + 1e-3))


def _with_atrophy(
    images: Tensor, under_rpe: Tensor, into_disc: Tensor, x: Tensor, dice: Dice
) -> Tensor:
    """A patch where the RPE has faded and lets light through. It is no disc."""
    patch = (-(((x - dice.uniform(-0.8, 0.8)) / dice.uniform(0.08, 0.4)) ** 8)).exp()
    patch = patch * (-into_disc / 10 - 1).clamp(0, 1) * dice.chance(0.15)
    faded = (-(((under_rpe + 1) / 4) ** 4)).exp() * dice.uniform(0.4, 0.9)
    lit = (under_rpe - 4).sigmoid() * dice.uniform(0, 1.5)
    return images * (1 + patch * (lit - faded))


def _as_another_device(images: Tensor, under_ilm: Tensor, x: Tensor, dice: Dice) -> Tensor:
    size = tuple(images.shape[2:])
    images = (images / images.amax(dim=(2, 3), keepdim=True).clamp(min=0.05)).clamp(min=0)
    for widest in (0.03, 0.03, 0.12):  # vessels, and now and then a floater
        shade = (-(((x - dice.uniform(-1, 1)) / dice.uniform(0.006, widest)) ** 4)).exp()
        below = (under_ilm - dice.uniform(-6, 12)).sigmoid()
        images = images * (1 - dice.chance(0.35) * dice.uniform(0.3, 0.95) * shade * below)
    hyaloid = (
        -((under_ilm + dice.uniform(3, 25) + 5 * dice.field((1, 5), (1, size[1]))) ** 2)
    ).exp()
    hyaloid = hyaloid * (under_ilm < -2) * dice.field((1, 6), (1, size[1])).clamp(0, 1)
    images = images + dice.chance(0.2) * dice.uniform(0.05, 0.35) * hyaloid
    images = images * (dice.field((3, 5), size) * dice.uniform(0, 0.3)).exp()
    soft = blur(images, dice.uniform(0.4, 1.2), reach=3)
    images = torch.lerp(images, soft, dice.chance(0.4) - dice.chance(0.25) * dice.uniform(0, 1.5))
    images = images.clamp(min=1e-4) ** dice.log_uniform(0.5, 1.6)
    speckle = torch.randn_like(images) * dice.uniform(0, 0.25) * dice.chance(0.6)
    grain = dice.field((size[0], size[1] // 2), size) * dice.uniform(0, 1) + torch.randn_like(
        images
    )
    images = images * (1 + speckle) + grain * dice.log_uniform(0.004, 0.08)
    return (images * dice.uniform(0.5, 1.4) + dice.uniform(-0.05, 0.25)).clamp(0, 1)


def _any_phantom(random: np.random.Generator) -> Phantom:
    """Flat discs, deep cups and maculae, which the real sets have few or none of."""
    is_macula = random.random() < 0.3
    disc_um = 0 if is_macula else random.uniform(400, 2400)
    return Phantom(
        rows=440,
        columns=600,
        axial_um=5,
        lateral_um=10,
        disc_um=disc_um,
        cup_um=random.uniform(500, 1200) if is_macula else disc_um * random.uniform(0.15, 0.8),
        cup_depth_um=random.uniform(60, 170)
        if is_macula
        else random.uniform(0, min(disc_um / 2, 900)),
        wall_um=random.uniform(80, 160) if is_macula else random.uniform(15, 70),
        retina_um=random.uniform(240, 380),
        rim_swell_um=random.uniform(0, 120),
        fluid_um=random.uniform(0, 300) if is_macula and random.random() < 0.5 else 0,
        speckle=random.uniform(0.08, 0.5),
        seed=int(random.integers(2**31)),
    )
