"""The options of the search and of the jobs around it, each declared once.

The commands take their flags, help and defaults from these classes, and the public functions their defaults.
"""

import math
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal, NamedTuple, TypeVar

from .errors import InputError, count, unknown
from .limits import MAX_TEAM_SIZE

T = TypeVar("T")

DEFAULT_MAX_SIZE = 4
DEFAULT_FUSION = "consensus"
DEFAULT_STRATEGY = "optuna"
DEFAULT_SEED = 0
LEARNED = "learned"
#: Consensus, in which a group keeps the mask or rotated box of its strongest member. It screens their teams.
STRONGEST = "strongest"
#: What a pool of detectors scores and fuses.
Shape = Literal["boxes", "masks", "rotated"]
BOXES: Shape = "boxes"
PRUNE_BUDGET = 3000
PRUNE_TOLERANCE = 0.2
#: TOG's budget and step size in 8-bit levels, its number of steps, and the class that mislabeling aims for.
ATTACK_EPSILON = 8
ATTACK_STEP_SIZE = 2.0
ATTACK_STEPS = 10
ATTACK_TARGET = "least-likely"
#: The AP metrics that every help of --metric names. The last two stand for any IoU, and any range of them.
AP_METRICS = ("coco", "voc07", "voc12", "ap50", "ap75", "ap@0.4", "ap@0.5:0.75:0.05")
#: The smallest component of a segmenter's map that becomes a detection, unless the user says otherwise.
MIN_PIXELS = 200
BoxFormat = Literal["xyxy", "xywh", "cxcywh", "yxyx"]


def option(
    default: T, help: str, metavar: str | None = None, least: float | None = None, choices: Sequence[str] = ()
) -> T:
    """A dataclass field that also says what the option means, and which values it takes."""
    metavar = metavar or "|".join(choices) or None
    metadata = {"help": help, "metavar": metavar, "least": least, "choices": choices}
    return field(default=default, metadata=metadata)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class _Options:
    def __post_init__(self) -> None:
        for entry in fields(self):
            value = getattr(self, entry.name)
            least, choices = entry.metadata["least"], entry.metadata["choices"]
            if value is None:
                continue
            if choices and value not in choices:
                raise unknown(flag(entry.name), str(value), choices)
            if least is not None and not (math.isfinite(value) and value >= least):
                bound = f" of at least {least}" if least > -math.inf else ""
                raise InputError(f"{flag(entry.name)} is {value}. It must be a number{bound}.")


@dataclass(frozen=True)
class ComparisonOptions(_Options):
    """Which models are compared, and by what."""

    metric: str | None = option(
        None,
        f"{', '.join(AP_METRICS)}, f1, f2 or f2@0.3:0.8:0.05. "
        "For classifiers: accuracy, balanced-accuracy, macro-f1 or log-loss. "
        "Default: the truth's own kind.",
        "NAME",
    )
    max_dets: int = option(100, "Boxes that count per image and class, except under voc07 and voc12.", "N", 1)
    classes: Sequence[str] = option((), "Score on these classes only.", "A,B")
    exclude: Sequence[str] = option((), "Models to leave out.", "A,B")
    condition: str = option("clean", "Use the detections under this attack or corruption.", "NAME")
    robust: str | None = option(None, "Rank over all conditions, clean included.", choices=("worst", "mean"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.robust and self.condition != ComparisonOptions.condition:
            raise InputError("--condition ranks on one condition and --robust on all. Give one of them.")


@dataclass(frozen=True)
class FusionOptions(_Options):
    """How the members' boxes are fused."""

    fusion: str | None = option(
        None,
        "learned, consensus, consensus-paper, wbf, nms or soft-nms. Default: consensus, or in a search "
        "learned if that is better. For masks and rotated boxes: learned, consensus, strongest, wbf or nms. "
        "For classifiers: learned, average or vote.",
        "NAME",
    )
    iou: float | None = option(None, "The fusion's IoU threshold. Default: 0.5, for wbf 0.55.", "T")
    quorum: int = option(1, "consensus only: members that must agree on a box.", "N")
    floors: Mapping[str, float] | float | None = option(
        None, "Fuse no box below this raw score: one number, or NAME=SCORE,...", "FLOORS"
    )
    calibrate: bool | None = option(None, "Calibrate scores before fusing. Default: whichever is better.")

    @property
    def leaves_the_rule_open(self) -> bool:
        """Whether nothing here asks for a fixed rule, so that a learned fusion may take its place."""
        return self.fusion is None and self.iou is None and self.quorum == 1 and self.calibrate is not False


@dataclass(frozen=True)
class DiversityOptions(_Options):
    """How focal diversity is measured."""

    min_score: float = option(0.2, "Diversity: the score from which an object is found.", "S", -math.inf)
    focal_weights: str = option(
        "equal", "Diversity: weigh focal models equally, or by rank.", choices=("equal", "rank")
    )


@dataclass(frozen=True)
class SplitOptions(_Options):
    """Which images are held out."""

    holdout: float | None = option(
        None, "Share of images held out. Default: 0.3, or 0 under 200 images.", "SHARE", 0
    )
    groups: Mapping[str, str] | None = option(
        None, "Columns image_id and group: a group stays on one side of the split.", "CSV"
    )
    columns: str | None = option(None, "Other headings in --groups: image=NAME,group=NAME.", "ROLE=HEADING")
    holdout_ids: Sequence[str] | None = option(None, "Hold out these images: one id to a line.", "FILE")
    split_seed: int | None = option(None, "Seeds the split. Default: --seed.", "N", 0)
    cv: int | None = option(
        None, "Repeat the choice without each of K folds, for its gain. Default: 5 under 200 images.", "K", 0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.holdout is not None and self.holdout >= 1:
            raise InputError(f"--holdout is {self.holdout}. It is a share of the images, below 1.")
        if self.cv == 1:
            raise InputError("--cv is 1. Give at least 2 folds, or 0 for none.")
        if self.holdout is not None and self.holdout_ids is not None:
            raise InputError("--holdout and --holdout-ids both set the split. Give one of them.")


@dataclass(frozen=True)
class ConstraintOptions(_Options):
    """Which teams are allowed."""

    min_size: int = option(2, "The smallest team.", "N", 1)
    max_size: int | None = option(None, "The largest team. Default: 4, or all models if fewer.", "N", 1)
    require: Sequence[str] = option((), "Models that every team must have.", "A,B")
    costs: Mapping[str, float] | None = option(None, "Columns model and cost, in place of the pool's.", "CSV")
    cost_unit: str | None = option(None, "The unit of --costs, such as ms.", "UNIT")
    max_cost: float | None = option(None, "The most that a team may cost.", "C", 0)
    cost_rule: str = option(
        "sum", "A team costs the sum of its members, or its slowest.", choices=("sum", "max")
    )
    cascade: bool = option(
        False, "Also try running some members only on doubtful images. --max-cost is then the mean cost."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cost_unit is not None and not self.costs:
            raise InputError(
                "--cost-unit gives the unit of --costs. Set that of the pool's own costs with `import`."
            )
        if max(self.min_size, self.max_size or 0) > MAX_TEAM_SIZE:
            raise InputError(f"A team has at most {MAX_TEAM_SIZE} members. Lower --max-size.")
        if self.max_size is not None and self.min_size > self.max_size:
            raise InputError(f"--min-size {self.min_size} is above --max-size {self.max_size}. Change one.")

    def largest_size(self, models: int) -> int:
        """``max_size``, by default no more than there are models."""
        size = self.max_size or max(min(DEFAULT_MAX_SIZE, models), self.min_size)
        if size > models:
            raise InputError(
                f"A team of {size} is larger than the pool, which offers {count(models, 'model')}. "
                f"Lower --{'max' if self.max_size else 'min'}-size."
            )
        return size


@dataclass(frozen=True)
class SearchOptions(_Options):
    """How teams are searched, and what is done with the best."""

    search: str | None = option(
        None, "optuna (default), exhaustive, greedy, diversity or hierarchical.", "NAME"
    )
    budget: int = option(200, "How many distinct teams to score.", "N", 1)
    timeout: float | None = option(None, "Report the best so far after this many seconds.", "S", 0)
    seed: int = option(DEFAULT_SEED, "Seeds every random choice.", "N", 0)
    tune: bool | None = option(None, "Try to learn a fusion, or else to tune weights and IoU. Default: yes.")
    paper: bool = option(False, "consensus-paper, exhaustive; nothing calibrated, tuned or held out.")
    refit: bool = option(False, "Afterwards, fit all but team.json's members and weights on all images.")


@dataclass(frozen=True)
class ComputeOptions(_Options):
    """Where the work is done. This never changes a result."""

    jobs: int | None = option(None, "Threads. Default: all cores. Never changes the result.", "N", 1)
    scheduler: str | None = option(None, "Spread the work over a dask.distributed cluster.", "ADDRESS")

    @property
    def threads(self) -> int:
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
        return self.jobs or cores or 1


_PAPER: dict[str, dict[str, Any]] = {
    "fusion": {"fusion": "consensus-paper", "calibrate": False},
    "search": {"search": "exhaustive", "tune": False},
    "split": {"holdout": 0.0, "holdout_ids": None, "cv": 0},
}


class Settings(NamedTuple):
    """All the options of one search."""

    constraints: ConstraintOptions = ConstraintOptions()
    search: SearchOptions = SearchOptions()
    fusion: FusionOptions = FusionOptions()
    comparison: ComparisonOptions = ComparisonOptions()
    diversity: DiversityOptions = DiversityOptions()
    split: SplitOptions = SplitOptions()
    compute: ComputeOptions = ComputeOptions()

    def with_paper_applied(self) -> "Settings":
        """With the options that ``paper`` stands for, if it is set."""
        if not self.search.paper:
            return self
        if self.constraints.cascade:
            raise InputError("The paper has no cascades. Leave out --paper or --cascade.")
        for group, values in _PAPER.items():
            for name, value in values.items():
                if getattr(getattr(self, group), name) not in (None, value):
                    raise InputError(f"--paper sets {flag(name)} itself. Leave out one of the two.")
        return self._replace(**{group: replace(getattr(self, group), **new) for group, new in _PAPER.items()})


#: Every option's dataclass field, by name.
OPTIONS = {entry.name: entry for group in Settings() for entry in fields(group)}
