"""What ``info`` says about pools, and how it is shown."""

from msgspec import Struct
from rich.console import Console

from ..data.errors import count
from ..data.labels import ACCURACY, PoolTask
from ..data.notebook import summary_html
from ..diversity.copies import NearCopy
from . import wording
from .text import number, paragraph, say, table


class ListedPool(Struct, frozen=True, kw_only=True):
    """If it cannot be opened, ``problem`` says why."""

    name: str
    path: str
    bundled: bool
    models: int | None = None
    images: int | None = None
    problem: str | None = None


class ModelInfo(Struct, frozen=True, kw_only=True):
    """``images`` counts those with truth that it covers, and ``images_run`` all that it was run on.

    ``value`` is the mAP or the accuracy. ``outputs`` says what a classifier gives, such as ``logits``.
    """

    name: str
    detections: int
    images: int | None
    value: float | None
    map: float | None
    cost: float | None
    images_run: int | None
    exact_coverage: bool
    min_score: float | None
    task: str
    outputs: str | None
    classes: int
    conditions: list[str]
    source: str
    damaged: bool


class PoolInfo(Struct, frozen=True, kw_only=True):
    pool: str
    path: str
    task: PoolTask
    metric: str
    images: int
    shared_images: int
    objects: int
    ignored_objects: int
    classes: int
    conditions: list[str]
    models: list[ModelInfo]
    near_copies: list[NearCopy]
    problems: list[str]
    sample_note: str | None
    cost_unit: str | None = None

    def _repr_html_(self) -> str:
        lines = [_contents(self), *self.problems, *filter(None, [self.sample_note])]
        return summary_html(f"Pool {self.pool}", lines, *_models(self))


def value_heading(metric: str) -> str:
    return "Accuracy" if metric == ACCURACY else f"mAP ({metric})"


def contents(metric: str, images: int, objects: int, classes: int) -> str:
    """What a truth holds, in words."""
    boxes = "" if metric == ACCURACY else f" with {count(objects, 'object')}"
    return f"{count(images, 'image')}{boxes} of {count(classes, 'class')}"


def _contents(pool: PoolInfo) -> str:
    objects = "" if pool.metric == ACCURACY else f"{count(pool.objects, 'object')}, "
    return (
        f"{count(pool.images, 'image')} with truth ({pool.shared_images:,} covered by every model), "
        f"{objects}{count(pool.classes, 'class')}; metric {pool.metric}. "
        f"Conditions: {', '.join(pool.conditions)}."
    )


def _models(pool: PoolInfo) -> tuple[list[str], list[list[str]]]:
    def name(model: ModelInfo) -> str:
        return model.name + (" (damaged)" if model.damaged else "")

    cost = f"cost ({pool.cost_unit})" if pool.cost_unit else "cost"
    if pool.metric == ACCURACY:
        return ["model", "outputs", "images", "accuracy", cost], [
            [name(m), str(m.outputs), number(m.images, ","), number(m.value), wording.cost(m.cost)]
            for m in pool.models
        ]
    rows = [
        [
            name(model),
            *(number(amount, ",") for amount in (model.detections, model.images, model.classes)),
            *(number(model.min_score, ".3g"), number(model.map), wording.cost(model.cost)),
        ]
        for model in pool.models
    ]
    return ["model", "detections", "images", "classes", "lowest score", "mAP", cost], rows


def show_pools(out: Console, pools: list[ListedPool]) -> None:
    rows = [
        [
            pool.name,
            number(pool.models, ","),
            number(pool.images, ","),
            "bundled" if pool.bundled else pool.path,
        ]
        for pool in pools
    ]
    out.print(table(["pool", "models", "images", "where"], rows, left=(0, 3)))
    for problem in filter(None, (pool.problem for pool in pools)):
        say(out, problem, "yellow")


def show_pool(out: Console, pool: PoolInfo) -> None:
    say(out, f"Pool {pool.pool} at {pool.path}")
    paragraph(out, _contents(pool))
    say(out)
    out.print(table(*_models(pool)))
    say(out)
    for problem in pool.problems:
        paragraph(out, f"Note: {problem}", "yellow")
    if not pool.problems:
        say(out, "No problems found.")
    if pool.sample_note:
        say(out, pool.sample_note, "yellow")
