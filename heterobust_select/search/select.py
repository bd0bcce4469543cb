"""The main job."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from ..data.progress import SILENT, Progress
from ..fusion.team import Team
from ..pool.location import PoolName
from ..pool.stored import StoredPool
from . import analysis, baselines, tuning
from .conditions import under_conditions
from .contest import Contest, open_contest
from .deploying import fit_calibration, knots_of, output_of
from .field import Recipe
from .gallery import gallery
from .holdout import Holdout
from .provenance import provenance
from .result import Selection
from .rows import Row, Rows
from .settings import Settings
from .standings import standings
from .verdict import verdict


def select_team(
    pool: StoredPool | PoolName, *, journal_dir: str | os.PathLike[str] | None = None, **options: Any
) -> Selection:
    """Find the best team of a pool's models, and measure it on held-out images.

    Args:
        pool: A ``Pool``, or its name or path.
        journal_dir: A folder for the optuna journal, from which a killed search resumes. None writes nothing.
        options: The main job's flags, with underscores: ``max_size=4``, ``search="exhaustive"``,
            ``calibrate=False``, ``require=["a"]``. ``costs``, ``floors`` and ``groups`` are dicts, and
            ``holdout_ids`` is a list; all but ``floors`` may be a file instead.

    Raises:
        InputError: For an option or a pool that cannot be used.
    """
    pool = getattr(pool, "_stored", pool)
    pool = pool if isinstance(pool, StoredPool) else StoredPool.open(pool)
    return run_search(pool, Settings(**options), None if journal_dir is None else Path(journal_dir))


def run_search(
    pool: StoredPool,
    settings: Settings,
    journals: Path | None = None,
    pictured: Sequence[str] | None = None,
    progress: Progress = SILENT,
) -> Selection:
    """``pictured`` are the ids of the images that the report can show."""
    settings = settings.filled()
    with open_contest(pool, settings, journals, progress) as contest:
        ledger = contest.ledger
        greedy = contest.search(str(settings.search))
        teams = {
            "best_single": baselines.best_single(ledger),
            "top_k": baselines.top_k(ledger),
            "greedy": greedy.team,
            "most_diverse": baselines.most_diverse(ledger),
            "whole_pool": baselines.whole_pool(ledger),
        }
        plain = {name: ledger.recipe(team) for name, team in teams.items()}
        single, holdout = plain["best_single"], Holdout(contest)
        rows = Rows(contest, holdout, single)
        recommended = _recommend(contest, rows, single)
        team = _deployable(contest, recommended)

        # The choice is made. What follows only measures and explains it.
        progress.start("Scoring the baselines")
        ledger.maps(list(teams.values()))
        if contest.split.holdout.any() and not holdout.exists:
            contest.warnings.append("The held-out images hold no object, so there are no held-out figures.")
        holdout.measure([recommended, *plain.values()])
        tables = standings(contest, holdout, rows, recommended)
        any_team = any(len(row["members"]) > 1 for row in tables["teams"])
        progress.start("Analysing the team")
        report = {
            "recommended": (chosen := rows.one(recommended)),
            "baselines": (bases := dict(zip(plain, rows.many(list(plain.values())), strict=True))),
            "verdict": verdict(chosen, bases["best_single"], tables["rivals"], any_team),
            "operating_point": _operating_point(contest, holdout, recommended, team),
            **tables,
            "sizes": analysis.sizes(contest, rows),
            "classes": analysis.gain_by_class(contest, holdout, recommended, single),
            "leave_one_out": analysis.leave_one_out(contest, holdout, recommended),
            "pairs": analysis.pairs(contest),
            "votes": analysis.votes(contest, {"recommended": recommended, **plain}),
            "robustness": under_conditions(contest, recommended, single),
            "gallery": None if pictured is None else gallery(contest, holdout, recommended, pictured),
        }
        if settings.refit:
            team = _refitted(contest, team)
        return Selection(team, provenance(contest) | report)


def _recommend(contest: Contest, rows: Rows, single: Recipe) -> Recipe:
    """The best on the selection images of the single model, the finalists and their tuned forms."""
    ledger, settings, split = contest.ledger, contest.settings, contest.split
    finalists = [ledger.recipe(team) for team in ledger.ranking()[: tuning.FINALISTS]]
    if settings.tune and finalists and split.selection.sum() >= tuning.FEWEST_IMAGES:
        tuned = tuning.tune(ledger, finalists, split, settings.iou is None, settings.seed)
        rows.tuned = dict(zip(tuned, ledger.scorer.maps(tuned, split.selection), strict=True))
    alone = [single] if ledger.rules.allows(single.members) else []
    return max([*alone, *finalists, *rows.tuned] or [ledger.recipe(ledger.rules.required)], key=rows.map)


def _condition(contest: Contest) -> str:
    """The condition that the operating threshold is for."""
    return contest.arena.conditions[0]


def _deployable(contest: Contest, recipe: Recipe) -> Team:
    matches = contest.arena.match(recipe, contest.split.selection, _condition(contest))
    return contest.arena.team(recipe, matches.best_threshold())


def _refitted(contest: Contest, team: Team) -> Team:
    """With calibration and threshold fitted on all images. Members and weights stay."""
    arena = contest.arena
    members = [
        replace(
            member,
            calibration=knots_of(fit_calibration(arena.pool, member.name, arena.evaluator, arena.images)),
        )
        if member.calibration
        else member
        for member in team.record.members
    ]
    record = replace(team.record, members=members)
    output = output_of(Team(record), arena.pool, _condition(contest), arena.images)
    return Team(replace(record, threshold=arena.evaluator.match(output)[0].on(arena.images).best_threshold()))


def _operating_point(contest: Contest, holdout: Holdout, recipe: Recipe, team: Team) -> Row:
    result: Row = {"threshold": team.threshold, "holdout_precision": None, "holdout_recall": None}
    for prefix, images in {"": contest.split.selection, "holdout_": contest.split.holdout}.items():
        if prefix == "" or holdout.exists:
            matches = contest.arena.match(recipe, images, _condition(contest))
            result[f"{prefix}precision"], result[f"{prefix}recall"] = matches.precision_recall(
                team.cut("auto")
            )
    return result
