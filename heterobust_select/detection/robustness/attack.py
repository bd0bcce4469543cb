"""Attacking one model of a pool with TOG, and scoring every model that was run on the attacked images.

TOG takes signed-gradient steps towards false targets, within epsilon of the clean image.
"""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from ...data.arrays import as_array
from ...data.display import number, summary_html
from ...data.errors import InputError, count, some, unknown
from ...data.progress import Progress
from ...data.views import FLIP
from ...files.images import UnreadableImageError
from ...inference.corruptions import image_random
from ...inference.devices import reproducible, reraising, without_tf32
from ...inference.images import ImageFile, ImageFolder, decode_image, encode_png, report_skipped, sample
from ...inference.model import Model, check_installed
from ...inference.plan import notice_change, spec_to_run
from ...inference.predictor import Hardware, Predictor
from ...inference.runner import Checkpoints, fingerprint, first_output, key_of
from ...inference.spec import Spec
from ...pool.manifest import CLEAN
from ...pool.writing import check_name
from ..metrics.evaluator import Evaluator
from ..storage import DetectorPool

ATTACK_KINDS = ("vanishing", "mislabeling")
TARGETS = ("least-likely", "runner-up")
#: Mislabeling aims at the victim's clean detections from this score up.
TARGET_SCORE = 0.3


@dataclass(frozen=True)
class Tog:
    """One attack. ``epsilon`` and ``step_size`` are in 8-bit levels. Mislabeling aims for ``target``."""

    kind: str
    epsilon: int
    steps: int
    step_size: float
    target: str

    def __post_init__(self) -> None:
        if self.kind not in ATTACK_KINDS:
            raise unknown("attack", self.kind, ATTACK_KINDS)
        if self.target not in TARGETS:
            raise unknown("target", self.target, TARGETS)
        if not 1 <= self.epsilon <= 255:
            raise InputError(f"--epsilon is {self.epsilon}. Give a whole number of levels from 1 to 255.")
        if not 0 < self.step_size <= 255:
            raise InputError(f"--step-size is {self.step_size}. Give a number of levels above 0, up to 255.")

    def attack(
        self,
        victim: Model,
        image: np.ndarray,
        location: str,
        random: np.random.Generator,
        allowed: Sequence[int],
    ) -> np.ndarray:
        """The attacked image, (H, W, 3) uint8. Mislabeling aims for one of the ``allowed`` labels."""
        clean = image.astype(np.float32)
        low, high = np.maximum(clean - self.epsilon, 0), np.minimum(clean + self.epsilon, 255)
        current = np.clip(clean + random.uniform(-self.epsilon, self.epsilon, image.shape), low, high)
        boxes, labels = np.empty((0, 4)), np.empty(0, np.int64)
        if self.kind == "mislabeling":
            boxes, labels = self._false_targets(victim, image, location, random, np.asarray(allowed))
        for _ in range(self.steps):
            direction = np.sign(gradient(victim, current, location, boxes, labels))
            current = np.clip(current - self.step_size * direction, low, high)
        # The bounds are whole levels, so rounding stays within them.
        return np.rint(current).astype(np.uint8)

    def _false_targets(
        self,
        victim: Model,
        image: np.ndarray,
        location: str,
        random: np.random.Generator,
        allowed: np.ndarray,
    ) -> tuple[np.ndarray, np.ndarray]:
        import torch

        boxes, scores, labels, _ = victim.predict([image], [location])[0]
        boxes, labels = boxes[scores >= TARGET_SCORE], labels[scores >= TARGET_SCORE]
        if len(boxes) and victim.offers("class_scores"):
            with torch.no_grad():
                table = victim.call("class_scores", location, _tensor(victim, image), _floats(victim, boxes))
            with reraising(
                f"{victim.source}: class_scores() on {location}", "Give a row per box, a column per label."
            ):
                preference = as_array(table).astype(np.float64).reshape(len(boxes), -1)[:, allowed]
            preference = preference if self.target == "runner-up" else -preference
        else:
            preference = random.random((len(boxes), len(allowed)))
        return boxes, allowed[np.where(allowed == labels[:, None], -np.inf, preference).argmax(1)]


@dataclass(frozen=True)
class Attack:
    """The steps of attacking one model of a pool. Each of ``togs`` makes a condition."""

    pool: DetectorPool
    victim: str
    togs: Sequence[Tog]
    seed: int
    progress: Progress

    def condition(self, tog: Tog) -> str:
        variant = f"-{tog.target}" if tog.kind == "mislabeling" and tog.target != TARGETS[0] else ""
        return f"{tog.kind}{variant}-{tog.epsilon}-{self.victim}"

    def folder(self, top: Path, tog: Tog) -> Path:
        """Where its images are saved. A subfolder is not named after the victim, which may be any text."""
        return top if len(self.togs) == 1 else top / f"{tog.kind}-{tog.epsilon}"

    def specs(self, named: Mapping[str, Spec], exclude: Sequence[str], trust_code: bool) -> dict[str, Spec]:
        """Those of the victim and of the other models that can be run. The user typed the ``named`` ones."""
        pool = self.pool
        for name in (self.victim, *exclude):
            pool.record(name)
        specs, imported = {}, []
        for name in dict.fromkeys([self.victim, *(name for name in pool.models if name not in exclude)]):
            is_required = name == self.victim or name in named
            if not is_required and pool.record(name).runner is None:
                imported.append(name)
                continue
            try:
                spec = spec_to_run(pool, name, named.get(name), trust_code)
                check_installed(spec)
                notice_change(pool, name, spec, self.progress)
                specs[name] = spec
            except InputError as error:
                if is_required:
                    raise
                self.progress.notice(f"'{name}' is left out. {error}")
        if imported:
            self.progress.notice(
                f"Imported models cannot be run here: {some(imported)}. Run them on the images that "
                "--save-images writes, and add the results with import --condition."
            )
        return specs

    def clean_images(self, path: Path, exif: str, limit: int | None) -> list[ImageFile]:
        """A sample of the folder's images that have truth and a clean run of the victim."""
        folder = ImageFolder(path, self.pool.truth, exif)
        covered = set(self.pool.truth.ids_of(self.pool.covered([self.victim])))
        files = [file for file in folder.with_truth if file.id in covered]
        if not files:
            raise InputError(
                f"{path} has no image that '{self.victim}' ran on. Give the folder of its clean run."
            )
        return folder.inspect(sample(files, limit, self.seed), self.progress)

    def check_free(self, tog: Tog, to_run: Container[str], overwrite: bool) -> None:
        """Refuse to redo a condition unasked, and say which of its models are not run again."""
        condition = self.condition(tog)
        check_name(condition, "condition")
        if condition not in self.pool.conditions:
            return
        if not overwrite:
            raise InputError(
                f"Pool {self.pool.path} already has condition '{condition}'. Pass --replace to redo it."
            )
        if stale := [name for name in self.pool.models_under(condition) if name not in to_run]:
            self.progress.notice(
                f"Under '{condition}', the detections of {some(stale)} come from the earlier images. "
                "Run them on the new ones, and import those with --condition and --replace."
            )

    def attacked_images(
        self, spec: Spec, device: str | None, files: Sequence[ImageFile], checkpoints: Checkpoints
    ) -> dict[Tog, list[ImageFile]]:
        """Writes them as PNG checkpoints, so that only one model at a time has to be in memory."""
        self.progress.start(f"Loading {self.victim}")
        predictor = Predictor(spec, Hardware(device))
        victim = predictor.model
        check_attackable(victim, self.victim)
        allowed = self._false_labels(victim)
        first = first_output(predictor, spec, files, self.progress)
        key = key_of(spec.stored(), predictor.info, self.seed, allowed, first)
        attacked: dict[Tog, list[ImageFile]] = {tog: [] for tog in self.togs}
        problems = {}
        pieces = {(tog, file): key_of(key, tog, fingerprint(file)) for tog in self.togs for file in files}
        done = {piece for piece in pieces.values() if checkpoints.path(piece).is_file()}
        if done:
            self.progress.notice(f"Resuming the attack after {count(len(done), 'image')}.")
        self.progress.start(f"Attacking {self.victim} on {victim.device}", len(pieces))
        for (tog, file), piece in pieces.items():
            try:
                if piece not in done:
                    random = image_random(self.seed, file.id)
                    pixels = tog.attack(victim, decode_image(file), file.path, random, allowed)
                    checkpoints.put(piece, encode_png(pixels))
                attacked[tog].append(replace(file, path=str(checkpoints.path(piece))))
            except UnreadableImageError as error:
                problems[file.path] = error.cause
            self.progress.advance()
        report_skipped(problems, len(files), self.progress)
        return attacked

    def _false_labels(self, victim: Model) -> list[int]:
        """The labels to aim for: the truth's classes, since any other would make an object vanish."""
        named = {label: text for label, text in victim.classes.items() if text}
        shared = [label for label, text in named.items() if self.pool.truth.classes.find(text) >= 0]
        if any(tog.kind == "mislabeling" for tog in self.togs):
            if len(named) < 2:
                raise InputError(
                    f"'{self.victim}' has one class, so it cannot mislabel. Use --kind vanishing."
                )
            if not victim.offers("class_scores"):
                self.progress.notice(
                    f"'{self.victim}' has no class_scores(), so the false classes are drawn at random."
                )
        return shared if len(shared) > 1 else list(named)

    def result(self, after: DetectorPool, evaluator: Evaluator) -> "AttackResult":
        conditions = []
        for tog in self.togs:
            condition = self.condition(tog)
            models = [_scored(after, name, condition, evaluator) for name in after.models_under(condition)]
            conditions.append(AttackedCondition(condition, tog.epsilon, models))
        return AttackResult(self.victim, conditions)


@dataclass(frozen=True)
class AttackedModel:
    """A model's mAP without and with the attack, on the ``images`` that it has under both."""

    name: str
    clean_map: float | None
    map: float | None
    images: int


@dataclass(frozen=True)
class AttackedCondition:
    """The condition that one epsilon made, with every model that has detections under it."""

    condition: str
    epsilon: int
    models: list[AttackedModel]

    def table(self) -> tuple[list[str], list[list[str]]]:
        """Headers and rows, as text."""
        rows = [[m.name, f"{m.images:,}", number(m.clean_map), number(m.map)] for m in self.models]
        return ["Model", "Images", "Clean mAP", "Attacked mAP"], rows

    def _repr_html_(self) -> str:
        return summary_html(f"Condition '{self.condition}'", [], *self.table())


@dataclass(frozen=True)
class AttackResult:
    """What ``attack_model`` stored: one of ``conditions`` for each epsilon."""

    victim: str
    conditions: list[AttackedCondition]

    @property
    def caveat(self) -> str:
        return f"Only '{self.victim}' was attacked. This says nothing of an attack on a whole team."

    def _repr_html_(self) -> str:
        tables = "".join(condition._repr_html_() for condition in self.conditions)
        return summary_html(f"Attack on '{self.victim}'", [self.caveat]) + tables


def epsilon_levels(epsilon: int | Sequence[int]) -> list[int]:
    levels: list[Any] = list(epsilon) if isinstance(epsilon, Iterable) else [epsilon]
    if not levels or not all(isinstance(level, Real) and float(level).is_integer() for level in levels):
        raise InputError(f"--epsilon is {epsilon!r}. Give whole 8-bit levels, such as 8 for 8/255.")
    return list(dict.fromkeys(map(int, levels)))


def _scored(pool: DetectorPool, name: str, condition: str, evaluator: Evaluator) -> AttackedModel:
    def mean_ap(under: str) -> float | None:
        return evaluator.match(pool.detections(name, under))[0].on(images).map()

    has_clean = CLEAN in pool.record(name).runs and pool.covered([name], [CLEAN, condition]).any()
    images = pool.covered([name], [CLEAN, condition] if has_clean else [condition])
    return AttackedModel(name, mean_ap(CLEAN) if has_clean else None, mean_ap(condition), int(images.sum()))


def check_attackable(model: Model, name: str) -> None:
    if model.kind != "detection":
        raise InputError(f"'{name}' is a segmenter, and only detectors have a loss here. Choose a detector.")
    if model.view.text not in ("", FLIP):
        raise InputError(
            f"'{name}' is the view {model.view.text}, which has no gradient. Name its plain model."
        )
    if not model.offers("loss"):
        raise InputError(
            f"'{name}' ({model.source}) has no loss(image, boxes, labels), so it has no gradient. "
            "Add that method as docs/models.md shows, or choose another model."
        )


def gradient(
    model: Model, image: np.ndarray, location: str, boxes: np.ndarray, labels: np.ndarray
) -> np.ndarray:
    """The (H, W, 3) gradient of the model's loss for these objects, in the image scaled to 0-1."""
    import torch

    pixels = _tensor(model, image).requires_grad_()
    hook = torch.nn.modules.module.register_module_forward_hook(_plain_strides)
    with hook, torch.enable_grad(), without_tf32(model.device), reproducible(model.device):
        loss = model.call(
            "loss", location, pixels, _floats(model, boxes), torch.tensor(labels, device=model.device)
        )
        remedy = "It must be one number, computed from the image with torch and without no_grad()."
        with reraising(f"{model.source}: its loss on {location} has no gradient", remedy):
            result = as_array(torch.autograd.grad(loss, pixels)[0])
    if not np.isfinite(result).all():
        raise InputError(f"{model.source}: the gradient on {location} holds NaN or infinity. Mend its loss.")
    return result.transpose(1, 2, 0)


def _plain_strides(module: Any, _inputs: Any, output: Any) -> None:
    """For a batch of one, torch 2.14's BatchNorm2d on the CPU misreads a gradient that arrives transposed."""
    import torch

    if isinstance(module, torch.nn.BatchNorm2d) and output.requires_grad:
        output.register_hook(torch.Tensor.contiguous)


def _floats(model: Model, values: np.ndarray) -> Any:
    import torch

    return torch.tensor(np.ascontiguousarray(values, np.float32), device=model.device)


def _tensor(model: Model, image: np.ndarray) -> Any:
    return _floats(model, image.transpose(2, 0, 1) / 255)
