"""What ``score_team`` was asked, once its arguments are checked."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..data.errors import InputError, count
from ..data.options import ComparisonOptions, FusionOptions
from ..metrics.by_name import metric_for
from ..pool.stored import StoredPool
from ..scoring.comparison import Comparison, class_mask, shared_images

CALIBRATED_IN_SAMPLE = "Calibration was fitted on the scored images, so this figure is in-sample."
LEARNED_OUT_OF_FOLD = (
    "The fusion was learned on the scored images. This figure is out of fold; what --save and "
    "--official give is in-sample."
)
NOTHING_TO_SCORE = "These images hold nothing to score. Check --only and --classes."


class ScoreRequest(NamedTuple):
    """None leaves a setting as the team has it."""

    pool: StoredPool
    comparison: ComparisonOptions
    fusion: FusionOptions
    quorum: int | None
    weights: list[float] | None
    only: list[str] | None
    official: bool
    save: Path | None

    def comparison_of(self, members: list[str], team_classes: Sequence[str] | None = None) -> Comparison:
        """``team_classes`` are those that the team was chosen for. They count unless the user named some."""
        options, labels = self.comparison, self.pool.labels
        metric = metric_for(labels.metric, options.metric, options.max_dets)
        classes = class_mask(labels, options.classes or team_classes or ())
        images, warnings = shared_images(self.pool, members, [options.condition])
        if self.only is not None:
            images &= labels.image_mask(self.only)
            if not images.any():
                raise InputError("--only names no image that has truth and that every member covers.")
            if (others := len(set(self.only)) - int(images.sum())) > 0:
                warnings.append(
                    f"--only has {count(others, 'id')} without truth or coverage, which are passed over."
                )
        return Comparison(self.pool, members, [options.condition], images, classes, metric, warnings)

    def refuse_changes_to(self, stages: Sequence[Sequence[str]]) -> None:
        """A cascade's cut and calibrations hold only for its stages as they were fitted."""
        if len(stages) > 1 and (
            self.fusion != FusionOptions() or (self.quorum, self.weights) != (None, None)
        ):
            raise InputError(
                "This team is a cascade, which can only be scored as it was fitted. Leave out the options "
                "that change the fusion, or name its members to score them as a fixed team."
            )


def fell_back(rule: str) -> str:
    return f"The learned fusion holds only for the team as it was. This is {rule}."


def named_figures(names: Sequence[str], figures: np.ndarray) -> dict[str, float]:
    return {
        name: figure for name, figure in zip(names, figures.tolist(), strict=True) if not np.isnan(figure)
    }
