"""The search: from a pool to a recommended team, and writing that as a report."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from ..analysis.against import EarlierReport, Incumbent, check_comparable, fitted_images, team_digest
from ..analysis.cross_validation import cross_validate
from ..analysis.report import build_report
from ..analysis.result import (
    TEAM_COLUMNS,
    Alternative,
    Report,
    TeamInUse,
    TeamRow,
    from_json_content,
    team_file_of,
)
from ..data.display import data_frame
from ..data.errors import InputError
from ..data.keywords import checked
from ..data.options import (
    ComparisonOptions,
    ConstraintOptions,
    DiversityOptions,
    FusionOptions,
    SearchOptions,
)
from ..data.progress import Progress
from ..files.arguments import CostsLike, Floors, GroupsLike, ImageIds, Names, as_path, settings_of
from ..files.paths import PathLike
from ..files.roles import Columns
from ..pool.stored import PoolLike, stored_pool
from ..report.folder import SearchInputs
from ..report.outputs import write_selection
from ..report.progress import reporting
from ..report.terminal import selection_html
from ..scoring.deployed import refitted_team
from ..scoring.task import OperatingPoint
from ..search.run import open_search
from ..tasks import TASKS
from .team import Team

if TYPE_CHECKING:
    import pandas as pd

    from ..report.photos import Crops


class Selection:
    """The recommended team, and all that was measured.

    Example:
        >>> result = select_team("coco", max_size=2, tune=False)
        >>> result.team.members == result.recommended.members
        True
    """

    def __init__(
        self,
        team: Team,
        report: Report | Mapping[str, Any],
        pictures: "Crops | None" = None,
        alternative_teams: Sequence[Team] = (),
        inputs: SearchInputs | None = None,
    ) -> None:
        self._inputs = inputs
        self._team, self._pictures, self._alternative_teams = team, pictures, list(alternative_teams)
        self._details = report if isinstance(report, Report) else from_json_content(report, Report)

    @property
    def team(self) -> Team:
        """The recommended team, ready to ``save`` or ``fuse``."""
        return self._team

    @property
    def details(self) -> Report:
        """All of ``report.json`` as typed records, as in ``details.classes[0].gain``."""
        return self._details

    @property
    def recommended(self) -> TeamRow:
        """Its ``members``, ``cost``, and held-out ``gain`` with ``gain_low`` and ``gain_high``."""
        return self.details.recommended

    @property
    def alternatives(self) -> list[Alternative]:
        """Cheaper teams to deploy instead: costliest first, and then one model."""
        return self.details.alternatives

    @property
    def alternative_teams(self) -> list[Team]:
        """The ``alternatives``, ready to ``save`` or ``fuse``."""
        return self._alternative_teams

    @property
    def against(self) -> TeamInUse | None:
        """The team in use, with the ``lead`` over it, and who is ``joining`` and ``leaving``."""
        return self.details.against

    @property
    def baselines(self) -> dict[str, TeamRow]:
        """``best_single``, ``top_k``, ``greedy``, ``most_diverse`` and ``whole_pool``."""
        return self.details.baselines

    @property
    def operating_point(self) -> OperatingPoint | None:
        """The threshold for production, with its precision and recall. None for classifiers."""
        return self.details.operating_point

    @property
    def warnings(self) -> list[str]:
        """Whatever may make the figures mean less than they seem to."""
        return self.details.warnings

    @cached_property
    def report(self) -> dict[str, Any]:
        """The content of ``report.json``, as dicts and lists."""
        return msgspec.to_builtins(self.details)

    @cached_property
    def teams(self) -> "pd.DataFrame":
        """Every team scored, best first."""
        return data_frame(self.details.teams, list(TEAM_COLUMNS))

    def __repr__(self) -> str:
        return f"<Selection of {self.recommended.name} from {len(self.details.teams)} teams>"

    def _repr_html_(self) -> str:
        return selection_html(self.details)


@checked
def write_report(result: Selection, folder: PathLike) -> Path | None:
    """Write ``report.html``, ``report.json``, ``teams.csv`` and the team files, as the command does.

    Returns:
        Where the report and team files that were there are now kept, or None if none was replaced.

    Example:
        >>> write_report(select_team("zoo"), "reports/zoo")
    """
    if not isinstance(result, Selection):
        raise InputError(f"result is a {type(result).__name__}. Give what select_team returned.")
    if result._inputs:
        result._inputs.check_report(as_path("folder", folder))
    teams = [result.team, *result.alternative_teams]
    records = {team_file_of(i): team._deployed.record for i, team in enumerate(teams)}
    return write_selection(result.details, records, result._pictures, as_path("folder", folder))


@checked
def select_team(
    pool: PoolLike,
    *,
    min_size: int = ConstraintOptions.min_size,
    max_size: int | None = None,
    require: Names = (),
    costs: CostsLike = None,
    cost_unit: str | None = None,
    max_cost: float | None = None,
    cost_rule: str = ConstraintOptions.cost_rule,
    cascade: bool | None = False,
    search: str | None = None,
    budget: int = SearchOptions.budget,
    timeout: float | None = None,
    seed: int = SearchOptions.seed,
    tune: bool | None = None,
    paper: bool | None = False,
    refit: bool | None = False,
    fusion: str | None = None,
    iou: float | None = None,
    quorum: int = FusionOptions.quorum,
    floors: Floors = None,
    calibrate: bool | None = None,
    metric: str | None = None,
    max_dets: int = ComparisonOptions.max_dets,
    classes: Names = (),
    exclude: Names = (),
    condition: str = ComparisonOptions.condition,
    robust: str | None = None,
    min_score: float = DiversityOptions.min_score,
    focal_weights: str = DiversityOptions.focal_weights,
    holdout: float | None = None,
    groups: GroupsLike = None,
    columns: Columns = None,
    holdout_ids: ImageIds = None,
    split_seed: int | None = None,
    cv: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    against: Team | Selection | PathLike | None = None,
    images: PathLike | None = None,
    journal_dir: PathLike | None = None,
    progress: bool | Progress = False,
) -> Selection:
    """Find the best team of a pool's models, and measure it on held-out images.

    The keywords are the command's flags, which docs/choosing.md explains. The usual ones:

    Args:
        pool: A ``Pool``, or its name or path.
        max_size: The largest team. By default 4, or all models if there are fewer.
        max_cost: The most that a team may cost. ``costs`` is a dict or a table, in place of the pool's.
        cascade: Also search two-stage cascades. ``max_cost`` is then the mean cost per image.
        require, exclude: Models that every team has, and models that none has.
        metric: By default the truth's own kind.
        holdout: The share of images held out. By default 0.3, or 0 under 200 images.
        cv: Estimate the gain by repeating the choice without each of so many folds. By default 5 under 200
            images, and otherwise 0.
        groups: Each image's group, as a dict or a table. A group stays on one side of the split.
        against: The team in use, to compare the recommendation with: its file, or an earlier result.
        images: A folder of the images, for a gallery in the report.
        journal_dir: A folder for the journal, from which a killed search resumes. None writes nothing.
        progress: Show what is going on, on stderr.

    Raises:
        InputError: For an option or a pool that cannot be used.

    Example:
        >>> select_team("coco", max_size=2, max_cost=300, tune=False).recommended.cost <= 300
        True
    """
    settings = settings_of(locals())
    stored = stored_pool(pool)
    journals = None if journal_dir is None else as_path("journal_dir", journal_dir)
    inputs = SearchInputs(stored, locals())
    inputs.check_journals(journals)
    with reporting(progress) as shown:
        incumbent = None if against is None else _incumbent(against)
        photos = None
        if images is not None:
            from ..report.photos import Photos

            if "gallery" not in stored.task.parts:
                raise stored.not_for([task for task in TASKS.values() if "gallery" in task.parts])
            photos = Photos(as_path("images", images), stored.truth, shown)
        with open_search(stored, settings, shown, journals) as ready:
            if incumbent:
                check_comparable(incumbent.team, ready.scores.task.comparison)
            outcome = ready.run()
            # The choice is made. What follows only packages, measures and explains it.
            build = partial(refitted_team, outcome.task) if refit else outcome.task.build_team
            records = [build(choice).record for choice in (outcome.recommended, *outcome.alternatives)]
            digests = list(map(team_digest, records))
            pictured = photos.ids if photos else None
            report = build_report(outcome, pictured, shown, digests, incumbent, cross_validate(ready))
        pictures = photos.pictures(report.gallery) if photos and report.gallery else None
    recommended, *alternatives = map(Team, records)
    return Selection(recommended, report, pictures, alternatives, inputs)


def _incumbent(against: Team | Selection | PathLike) -> Incumbent:
    """Its file is read now, so a report may then take that file's place."""
    if isinstance(against, Selection):
        return Incumbent(against.team._deployed, msgspec.convert(against.report, EarlierReport).images())
    team = against if isinstance(against, Team) else Team.load(as_path("against", against))
    return Incumbent(team._deployed, fitted_images(team._deployed.record, team._how.folder))
