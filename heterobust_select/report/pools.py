"""What ``info`` says about pools, and how it is shown."""

from msgspec import Struct
from rich.console import Console

from ..analysis.result import cost_text
from ..data.display import number, summary_html
from ..data.errors import count
from ..diversity.agreement import NearCopy
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..tasks import TASKS, TaskName
from .text import paragraph, say, table
from .wording import on_shape


class ListedPool(Struct, frozen=True, kw_only=True):
    """One pool in the list of all. If it cannot be opened, ``problem`` says why."""

    name: str
    path: str
    bundled: bool
    models: int | None = None
    images: int | None = None
    problem: str | None = None


class ModelInfo(Struct, frozen=True, kw_only=True):
    """One model of a pool.

    ``images`` counts those with truth that it covers, and ``images_run`` all that it was run on. ``value`` is
    the mAP or the accuracy. ``outputs`` says what a classifier gives, such as ``logits``.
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
    task: TaskName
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
    shape: str | None = None

    def _repr_html_(self) -> str:
        lines = [_contents(self), *self.problems, *filter(None, [self.sample_note])]
        return summary_html(f"Pool {self.pool}", lines, *_models(self))


def _contents(pool: PoolInfo) -> str:
    objects = f"{count(pool.objects, 'object')}, " if TASKS[pool.task].has_objects else ""
    return (
        f"{count(pool.images, 'image')} with truth ({pool.shared_images:,} covered by every model), "
        f"{objects}{count(pool.classes, 'class')}; metric {pool.metric}{on_shape(pool.shape)}. "
        f"Conditions: {', '.join(pool.conditions)}."
    )


def _models(pool: PoolInfo) -> tuple[list[str], list[list[str]]]:
    columns = TASKS[pool.task].info_columns

    def row(model: ModelInfo) -> list[str]:
        cells = {
            "detections": number(model.detections, ","),
            "outputs": str(model.outputs),
            "images": number(model.images, ","),
            "classes": number(model.classes, ","),
            "lowest score": number(model.min_score, ".3g"),
        }
        name = model.name + (" (damaged)" if model.damaged else "")
        figures = [cells[column] for column in columns[:-1]]
        return [name, *figures, number(model.value), cost_text(model.cost)]

    cost = f"cost ({pool.cost_unit})" if pool.cost_unit else "cost"
    return ["model", *columns, cost], list(map(row, pool.models))


def show_pools(out: Console, pools: list[ListedPool]) -> None:
    rows = []
    for pool in pools:
        where = "bundled" if pool.bundled else pool.path
        rows.append([pool.name, number(pool.models, ","), number(pool.images, ","), where])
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


def pool_html(pool: StoredPool) -> str:
    truth, rows = pool.truth, []
    for name in pool.models:
        record = pool.record(name)
        clean = record.runs.get(CLEAN)
        points = clean.value if clean else None
        figures = number(clean.rows if clean else None, ","), number(points), number(record.cost, "g")
        rows.append([name, *figures, ", ".join(record.runs)])
    held = pool.task.contents(len(truth.image_ids), len(truth), len(truth.class_names))
    about = f"{count(len(rows), 'model')}, and truth for {held}."
    counted = pool.task.predictions.capitalize() if pool.task.has_objects else "Images"
    headers = ["Model", counted, pool.task.value_heading.format(metric=truth.metric), "Cost", "Conditions"]
    return summary_html(f"Pool {pool.name}", [about], headers, rows)


def model_info(pool: StoredPool, name: str) -> ModelInfo:
    """Its figures are those of its clean predictions, or if it has none, of its first condition."""
    record = pool.record(name)
    conditions = sorted(record.runs, key=lambda condition: (condition != CLEAN, condition))
    damaged = [condition for condition in conditions if pool.damage(name, condition)]
    predictions = record.runs[conditions[0]]
    usable = conditions[0] not in damaged
    return ModelInfo(
        name=name,
        detections=predictions.rows,
        images=int(pool.covered([name], conditions[:1]).sum()) if usable else None,
        value=predictions.value if usable else None,
        map=predictions.map if usable else None,
        cost=record.cost,
        images_run=len(pool.coverage(name, conditions[0])) if usable else None,
        exact_coverage=predictions.exact,
        min_score=predictions.lowest_score,
        task=record.kind,
        outputs=predictions.form,
        classes=int(pool.known_classes(name).sum()),
        conditions=conditions,
        source=predictions.source,
        damaged=bool(damaged),
    )
