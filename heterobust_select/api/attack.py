"""Attacking one model of a pool, and scoring every model on the attacked images."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from typing import Any

from ..data.errors import InputError
from ..data.notebook import summary_html
from ..data.progress import Progress
from ..files.archives import PathLike
from ..inference.devices import require
from ..inference.runner import Hardware
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_ap_metric
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..report.progress import reporting
from ..report.text import number
from ..robustness import defaults
from ..robustness.attack import Attack
from ..robustness.tog import Tog
from .arguments import as_names, as_path, require_at_least
from .keywords import checked
from .models import specs_by_name
from .pool import PoolLike, pool_location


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
    """``conditions`` has one entry for each epsilon."""

    victim: str
    conditions: list[AttackedCondition]

    @property
    def caveat(self) -> str:
        return f"Only '{self.victim}' was attacked. This says nothing of an attack on a whole team."

    def _repr_html_(self) -> str:
        tables = "".join(condition._repr_html_() for condition in self.conditions)
        return summary_html(f"Attack on '{self.victim}'", [self.caveat]) + tables


@checked
def attack_model(
    pool: PoolLike,
    victim: str,
    *,
    images: PathLike,
    kind: str,
    epsilon: int | Sequence[int] = defaults.EPSILON,
    steps: int = defaults.STEPS,
    step_size: float = defaults.STEP_SIZE,
    target: str = defaults.TARGET,
    limit: int | None = None,
    save_images: PathLike | None = None,
    models: Mapping[str, str] | None = None,
    exclude: Sequence[str] | None = None,
    trust_code: bool = False,
    device: str | None = None,
    batch_size: int | None = None,
    exif: str | None = None,
    seed: int = defaults.SEED,
    replace: bool = False,
    metric: str | None = None,
    progress: bool | Progress = False,
) -> AttackResult:
    """Attack ``victim`` with TOG, run the pool's models on those images, and store that as a condition.

    The keywords are the options of ``select-team attack``: see docs/robustness.md.

    Args:
        kind: ``vanishing`` or ``mislabeling``.
        epsilon: The largest change of a value, in whole 8-bit levels. Each of several makes a condition.
        models: A spec by model name, for a stored factory or an imported model.
    """
    require_at_least(1, steps=steps, limit=limit, batch_size=batch_size)
    require_at_least(0, seed=seed)
    togs = [Tog(kind, level, steps, step_size, target) for level in _levels(epsilon)]
    before = StoredPool.open(pool_location(pool))
    truth = before.truth  # refuses a pool of classifiers, for which installing torch would not help
    require("attack", "torch")
    chosen_metric = get_ap_metric(metric or truth.metric)
    attack = Attack(
        pool=pool_location(pool),
        victim=victim,
        images=as_path("images", images),
        togs=togs,
        named=specs_by_name(before, models),
        exclude=[] if exclude is None else as_names("exclude", exclude),
        trust_code=trust_code,
        hardware=Hardware(device, batch_size),
        exif=exif,
        limit=limit,
        seed=seed,
        save_to=None if save_images is None else as_path("save_images", save_images),
        overwrite=replace,
    )
    with reporting(progress) as shown:
        after, conditions = attack.run(shown), []
        evaluator = Evaluator(after.truth, chosen_metric)
        for tog in togs:
            condition = attack.condition(tog)
            scores = [_scores(after, name, condition, evaluator) for name in after.models_under(condition)]
            conditions.append(AttackedCondition(condition, tog.epsilon, scores))
    return AttackResult(victim, conditions)


def _levels(epsilon: int | Sequence[int]) -> list[int]:
    levels: list[Any] = list(epsilon) if isinstance(epsilon, Iterable) else [epsilon]
    if not levels or not all(isinstance(level, Real) and float(level).is_integer() for level in levels):
        raise InputError(f"--epsilon is {epsilon!r}. Give whole 8-bit levels, such as 8 for 8/255.")
    return list(dict.fromkeys(map(int, levels)))


def _scores(pool: StoredPool, name: str, condition: str, evaluator: Evaluator) -> AttackedModel:
    def mean_ap(under: str) -> float | None:
        return evaluator.match(pool.detections(name, under))[0].on(images).map()

    has_clean = CLEAN in pool.record(name).runs and pool.covered([name], [CLEAN, condition]).any()
    images = pool.covered([name], [CLEAN, condition] if has_clean else [condition])
    return AttackedModel(name, mean_ap(CLEAN) if has_clean else None, mean_ap(condition), int(images.sum()))
