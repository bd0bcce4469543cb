"""The search: from a pool to a recommended team."""

from pathlib import Path

from ..analysis.against import Incumbent, check_comparable
from ..analysis.fitted_images import team_digest
from ..analysis.report import build_report
from ..data.options import (
    ComparisonOptions,
    ComputeOptions,
    ConstraintOptions,
    DiversityOptions,
    FusionOptions,
    SearchOptions,
    Settings,
    SplitOptions,
)
from ..data.progress import Progress
from ..pool.stored import StoredPool
from ..report.progress import reporting
from .arguments import (
    Costs,
    FilePath,
    Floors,
    Groups,
    ImageIds,
    Names,
    as_costs,
    as_floors,
    as_groups,
    as_image_ids,
    as_names,
    as_path,
)
from .keywords import checked
from .pool import PoolLike, stored_pool
from .selection import Selection, as_incumbent
from .setup import open_search
from .team import Team


@checked
def select_team(
    pool: PoolLike,
    *,
    min_size: int = ConstraintOptions.min_size,
    max_size: int | None = None,
    require: Names = (),
    costs: Costs = None,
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
    groups: Groups = None,
    holdout_ids: ImageIds = None,
    split_seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    against: Team | Selection | FilePath | None = None,
    images: FilePath | None = None,
    journal_dir: FilePath | None = None,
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
        groups: Each image's group, as a dict or a table. A group stays on one side of the split.
        against: The team in use, to compare the recommendation with: its file, or an earlier result.
        images: A folder of the images, for a gallery in the report.
        journal_dir: A folder for the journal, from which a killed search resumes. None writes nothing.
        progress: Show what is going on, on stderr.

    Raises:
        InputError: For an option or a pool that cannot be used.
    """
    stored, required, excluded = stored_pool(pool), as_names("require", require), as_names("exclude", exclude)
    settings = Settings(
        ConstraintOptions(min_size, max_size, required, as_costs(costs), max_cost, cost_rule, bool(cascade)),
        SearchOptions(search, budget, timeout, seed, tune, bool(paper), bool(refit)),
        FusionOptions(fusion, iou, quorum, as_floors(floors), calibrate),
        ComparisonOptions(metric, max_dets, as_names("classes", classes), excluded, condition, robust),
        DiversityOptions(min_score, focal_weights),
        SplitOptions(holdout, as_groups(groups), as_image_ids("holdout_ids", holdout_ids), split_seed),
        ComputeOptions(jobs, scheduler),
    )
    image_folder = None if images is None else as_path("images", images)
    journals = None if journal_dir is None else as_path("journal_dir", journal_dir)
    with reporting(progress) as shown:
        incumbent = None if against is None else as_incumbent(against)
        return _select(stored, settings, incumbent, image_folder, journals, shown)


def _select(
    pool: StoredPool,
    settings: Settings,
    incumbent: Incumbent | None,
    images: Path | None,
    journal_dir: Path | None,
    progress: Progress,
) -> Selection:
    photos = None
    if images is not None:
        from ..report.photos import Photos

        photos = Photos(images, pool.truth, progress)
    with open_search(pool, settings, progress, journal_dir) as search:
        if incumbent:
            check_comparable(incumbent.team, search.scores.scorer.task.comparison)
        outcome = search.run()
        # The choice is made. What follows only packages, measures and explains it.
        teams = [
            Team(outcome.task.build_team(choice, refit=settings.search.refit).record)
            for choice in (outcome.recommended, *outcome.alternatives())
        ]
        digests, pictured = [team_digest(team.record) for team in teams], photos.ids if photos else None
        report = build_report(outcome, search.settings, pictured, progress, digests, incumbent)
    pictures = photos.pictures(report.gallery) if photos and report.gallery else None
    return Selection(teams[0], report, pictures, teams[1:])
