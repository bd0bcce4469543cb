"""A team as it is deployed: scored on a pool for ``score`` and ``--against``, changed, or fitted again."""

import gc
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np

from ..data.errors import InputError, count
from ..data.options import LEARNED, ComparisonOptions, FusionOptions, SplitOptions
from ..pool.stored import StoredPool
from ..teams.team import BaseTeam, checked_weights
from .bootstrap import Bootstrap
from .candidate import Candidate
from .comparison import Comparison, class_mask, shared_images
from .learning import Learner, teams_to_learn_from
from .metric import metric_for
from .routing import cascade_of
from .split import split_images
from .task import Measurement, OperatingPoint, Task, model_names, task_class

_CALIBRATED_IN_SAMPLE = "Calibration was fitted on the scored images, so this figure is in-sample."
_LEARNED_OUT_OF_FOLD = (
    "The fusion was learned on the scored images. This figure is out of fold; what --save and "
    "--official give is in-sample."
)
_IDLE_WEIGHTS = (
    "This learned fusion fits each member's share itself, so the weights do not change its figure. They "
    "count only when a member is missing. To score them, leave out --fusion learned."
)
_NOTHING_TO_SCORE = "These images hold nothing to score. Check --only and --classes."


class Changes(NamedTuple):
    """What ``score_team`` is to change about a team. None leaves a setting as the team has it."""

    fusion: FusionOptions
    quorum: int | None
    weights: list[float] | None


class Deployed(ABC):
    """What a deployed team gives on a comparison's images, under each of its conditions.

    Args:
        selection: The images on which a threshold is chosen, if the team has none. By default all.
    """

    #: Whether a learned fusion goes by the members' weights.
    learns_with_weights: ClassVar[bool] = True

    def __init__(self, team: BaseTeam, comparison: Comparison, selection: np.ndarray | None = None) -> None:
        self.team, self.comparison, self.pool = team, comparison, comparison.pool
        self.selection = comparison.images if selection is None else selection

    @staticmethod
    @abstractmethod
    def plain_team(pool: Any, names: Sequence[str]) -> BaseTeam:
        """These models under the default rule, with equal weights and nothing fitted."""

    @staticmethod
    @abstractmethod
    def changed(team: Any, pool: Any, changes: Changes) -> BaseTeam:
        """A learned fusion holds only for the team as it was, so most changes drop it."""

    @abstractmethod
    def calibrated(self) -> BaseTeam:
        """The team with calibrations that are fitted on the comparison's images."""

    @abstractmethod
    def measure(self, images: np.ndarray, bootstrap: Bootstrap | None = None) -> Measurement: ...

    @abstractmethod
    def share_going_on(self, images: np.ndarray) -> float:
        """Of a cascade's images that are scored, under the first condition."""

    @abstractmethod
    def save(self, path: Path) -> None:
        """Write what the team gives under the first condition."""

    @abstractmethod
    def official_figures(self) -> dict[str, float | None]:
        """Those of the task's reference evaluator."""

    @property
    def scored_images(self) -> int:
        return int(self.comparison.images.sum())

    @property
    def metric_threshold(self) -> float | None:
        """The score at which the metric cuts the team's output, if it does."""
        return None

    def operating_point(self, held_out: np.ndarray | None) -> OperatingPoint | None:
        return None


def deployed_class(pool: StoredPool) -> type[Deployed]:
    return pool.task.load("deployed")


def comparison_of(
    team: BaseTeam, pool: StoredPool, options: ComparisonOptions, only: list[str] | None
) -> Comparison:
    """On the images that its members cover. The team's own classes count, unless the user named some."""
    metric = metric_for(pool, options)
    classes = class_mask(pool.truth, options.classes or team.only or ())
    images, warnings = shared_images(pool, team.members, [options.condition])
    if only is not None:
        images &= pool.truth.image_mask(only)
        if not images.any():
            raise InputError("--only names no image that has truth and that every member covers.")
        if (others := len(set(only)) - int(images.sum())) > 0:
            warnings.append(
                f"--only has {count(others, 'id')} without truth or coverage, which are passed over."
            )
    comparison = Comparison(pool, team.members, [options.condition], images, classes, metric, warnings)
    if not comparison.objects_on(images).any():
        raise InputError(_NOTHING_TO_SCORE)
    return comparison


def changed_team(team: BaseTeam, pool: StoredPool, changes: Changes) -> BaseTeam:
    """A cascade's cut and calibrations hold only for its stages as they were fitted."""
    if changes == Changes(FusionOptions(), None, None):
        return team
    if len(team.stages) > 1:
        raise InputError(
            "This team is a cascade, which can only be scored as it was fitted. Leave out the options "
            "that change the fusion, or name its members to score them as a fixed team."
        )
    if changes.weights is not None:
        checked_weights(changes.weights, len(team.record.members))
    return deployed_class(pool).changed(team, pool, changes)


def fitted_as_asked(
    team: BaseTeam, comparison: Comparison, options: FusionOptions
) -> tuple[BaseTeam, Measurement | None, list[str]]:
    """The team with the fusion or the calibration that ``options`` ask for fitted on the comparison's images.

    Also returns a learned fusion's figures out of fold, and warnings.
    """
    deployed = deployed_class(comparison.pool)
    if len(team.members) == 1 or team.is_learned:
        return team, None, []
    if options.fusion == LEARNED:
        has_idle_weights = len(set(team.weights)) > 1 and not deployed.learns_with_weights
        learned, figures = _learned_on(team, comparison, options.calibrate is not False)
        return learned, figures, [_LEARNED_OUT_OF_FOLD, *([_IDLE_WEIGHTS] if has_idle_weights else [])]
    if options.calibrate and not team.is_calibrated:
        return deployed(team, comparison).calibrated(), None, [_CALIBRATED_IN_SAMPLE]
    return team, None, []


def _learned_on(team: BaseTeam, comparison: Comparison, calibrate: bool) -> tuple[BaseTeam, Measurement]:
    split = split_images(comparison.pool.truth, comparison.images, SplitOptions(holdout=0), seed=0)
    options = FusionOptions(LEARNED, floors=team.floors, calibrate=calibrate)
    task = task_class(comparison.pool)(comparison, split, options)
    fixed = Candidate(tuple(range(len(team.members))), task.fusion, calibrate, tuple(team.weights))
    learned = _learner_for(task, [fixed])(fixed) or fixed
    return task.build_team(learned), task.measure(learned, comparison.images, None)


def _learner_for(task: Task, teams: Sequence[Candidate]) -> Learner:
    """For a task that holds these teams' members alone."""
    return task.learner(teams_to_learn_from(teams, (), len(task.comparison.models), task.split.seed))


def refitted_team(searched: Task, team: Candidate) -> BaseTeam:
    """Its members and weights stay, and so does the share of images that a cascade sends on."""
    gc.collect()  # A task refers to itself, so that of the last refit may still hold its models.
    members_only = replace(searched.comparison, models=model_names(searched, team.members))
    first = team.first_stage
    stages = [team, first.team] if first else [team]
    fixed = [
        replace(stage, members=tuple(map(team.members.index, stage.members)), learned=None, first_stage=None)
        for stage in stages
    ]
    to_learn = [same for same, stage in zip(fixed, stages, strict=True) if stage.learned]
    options = replace(searched.options, fusion=LEARNED) if to_learn else searched.options
    task = type(searched)(members_only, searched.split.without_holdout(), options)
    learn = _learner_for(task, to_learn) if to_learn else None
    full, *early = ((learn and same in to_learn and learn(same)) or same for same in fixed)
    if first is None:
        return task.build_team(full)
    cascade = cascade_of(task, early[0], full, first.share, task.split.selection)
    return task.build_team(cascade if cascade.first_stage and cascade.first_stage.share > 0 else full)
