"""The commands that compare a pool's models and teams: ``search``, ``prune``, ``score`` and ``diversity``."""

import os
import re
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..data.errors import InputError
from ..data.options import OPTIONS, PRUNE_BUDGET, PRUNE_TOLERANCE
from ..report.progress import on_stderr
from .flags import POOL, REQUIRED, Flag, print_result, split_names, switch, with_flags

if TYPE_CHECKING:
    from ..pool.stored import StoredPool

_OUT = Flag("out", Path, "Where to write. Default: reports/<pool>/.", "DIR")
_TOP = Flag("top", int, "Rows of the terminal table.", "N", least=0)
_NOT_FOR_PRUNING = (
    "cascade",
    "min_size",
    "search",
    "cv",
    "paper",
    "refit",
    "robust",
    "min_score",
    "focal_weights",
)


@with_flags(
    POOL,
    *OPTIONS,
    Flag("against", Path, "The team.json in use, to compare the recommendation with.", "FILE"),
    Flag("images", Path, "The images, for a gallery in report.html.", "DIR"),
    _TOP,
    _OUT,
    top=10,
)
def search(
    pool: str, against: Path | None, top: int, out: Path | None, as_json: bool, **options: Any
) -> None:
    """Rank the teams of a pool, and recommend one. This is the default command."""
    from .. import select_team, write_report
    from ..files.writing import prepare_folder
    from ..pool.stored import stored_pool
    from ..report.folder import SearchInputs
    from ..report.terminal import show_selection

    opened = stored_pool(pool)
    folder = prepare_folder(out or Path("reports", opened.name))
    SearchInputs(opened, options | {"against": against}).check_report(folder)
    with on_stderr() as shown:
        options = _as_keywords(options, opened)
        result = select_team(
            opened, against=against, journal_dir=folder / "journals", progress=shown, **options
        )
        shown.start("Writing the report")
        kept_in = write_report(result, folder)
        copy = against and kept_in and kept_in / against.resolve().name
        if against and copy and copy.exists() and against.resolve().parent == folder.resolve():
            shown.notice(
                f"This report has replaced {against}. The team in use is now in {copy}: "
                "give that to --against next time."
            )
        for text in filter(None, [*result.warnings, result.details.sample_note] if as_json else ()):
            shown.notice(text)
    print_result(result.details, as_json, partial(show_selection, top=top, folder=folder, kept_in=kept_in))


@with_flags(
    POOL,
    *(name for name in OPTIONS if name not in _NOT_FOR_PRUNING),
    Flag("tolerance", float, "How much mAP may be lost against the best team.", "POINTS"),
    Flag("keep", list[Path], "Keep this team's members, whatever they add. It may repeat.", "TEAM.json"),
    Flag("to", str, "Write the kept models to this new pool.", "POOL"),
    _OUT,
    budget=PRUNE_BUDGET,
    tolerance=PRUNE_TOLERANCE,
)
def prune(pool: str, to: str | None, out: Path | None, as_json: bool, **options: Any) -> None:
    """Say which models can be retired, and why. The pool is never changed."""
    from .. import prune_pool
    from ..files.writing import prepare_folder
    from ..pool.location import refuse_existing_pool
    from ..pool.stored import stored_pool
    from ..report.folder import SearchInputs
    from ..report.terminal import show_pruning

    opened = stored_pool(pool)
    if to is not None:
        refuse_existing_pool(to)
    folder = prepare_folder(out or Path("reports", opened.name))
    SearchInputs(opened, options).check_pruning(folder)
    with on_stderr() as shown:
        result = prune_pool(opened, progress=shown, **_as_keywords(options, opened))
        shown.start("Writing the report")
        result.write_report(folder)
        if to is not None:
            shown.notice(f"The kept models are now pool {stored_pool(result.save(to)).argument}.")
        for text in result.details.warnings if as_json else ():
            shown.notice(text)
    print_result(result.details, as_json, partial(show_pruning, folder=folder))


@with_flags(
    POOL,
    *("fusion", "iou", "quorum", "floors", "metric", "max_dets", "classes", "condition"),
    Flag("team", str, "Models by name, or a team file.", "A,B,C|team.json", default=REQUIRED),
    Flag("weights", str, "In the order of --team. 0 removes a member.", "W,W,W"),
    Flag("calibrate", bool, "Calibrate, in-sample. Default: only as a team file says."),
    Flag("only", Path, "Score on the images in this file: one id to a line.", "IDS"),
    Flag("save", Path, "Write the output: .json, .csv, .tsv or .parquet.", "FILE"),
    switch("official", "Add pycocotools' 12 figures."),
    quorum=None,
)
def score(pool: str, team: str, weights: str | None, as_json: bool, **options: Any) -> None:
    """Score one team, or one model."""
    from .. import score_team
    from ..pool.stored import stored_pool
    from ..report.scores import show_score

    opened = stored_pool(pool)
    names = split_names([team], opened.models)
    is_file = not set(names) <= set(opened.models) and (team.endswith(".json") or os.path.isfile(team))
    with on_stderr() as shown:
        result = score_team(
            opened,
            Path(team) if is_file else names,
            weights=None if weights is None else _numbers(weights, "--weights"),
            progress=shown,
            **_as_keywords(options, opened),
        )
        for text in result.warnings:
            shown.notice(text)
    print_result(result, as_json, show_score)


@with_flags(
    replace(POOL, default=None),
    *("min_size", "max_size", "min_score", "focal_weights"),
    *("metric", "exclude", "classes", "condition", "seed", "jobs"),
    Flag("oracle", Path, "Instead of a pool: one 0/1 column per classifier, 1 where right.", "TABLE"),
    Flag("calibrate", bool, "Compare --min-score with calibrated scores.", default=True),
    _TOP,
    top=5,
)
def diversity(pool: str | None, top: int, as_json: bool, **options: Any) -> None:
    """Measure how differently models fail. Nothing is fused."""
    from .. import measure_diversity
    from ..pool.stored import stored_pool
    from ..report.terminal import show_diversity

    opened = None if pool is None else stored_pool(pool)
    with on_stderr() as shown:
        result = measure_diversity(opened, progress=shown, **_as_keywords(options, opened)).details
        for text in result.warnings:
            shown.notice(text)
    print_result(result, as_json, partial(show_diversity, top=top))


def _as_keywords(options: dict[str, Any], pool: "StoredPool | None") -> dict[str, Any]:
    """The flags' values as the public functions take them."""
    keywords = dict(options)
    for name in options.keys() & {"require", "exclude", "classes"}:
        known = () if pool is None else pool.truth.class_names if name == "classes" else pool.models
        keywords[name] = split_names(options[name], known)
    if options.get("floors") is not None:
        keywords["floors"] = _floors(options["floors"])
    return keywords


def _numbers(text: str, where: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{where} is '{text}', where numbers were expected.") from None


def _floors(text: str) -> dict[str, float] | float:
    if "=" not in text:
        floor, *more = _numbers(text, "--floors")
        if more:
            raise InputError(
                f"--floors is '{text}'. Give one number for all models, or NAME=SCORE,NAME=SCORE."
            )
        return floor
    pairs = re.findall(r"(.+?)=([^,=]*)(?:,|$)", text)
    if ",".join(map("=".join, pairs)) != text:
        raise InputError(f"--floors is '{text}'. Write it as NAME=SCORE,NAME=SCORE.")
    return {name.strip(): _numbers(value, f"--floors {name}")[0] for name, value in pairs}
