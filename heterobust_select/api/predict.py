"""Running a team on an image, a folder or a video, into files. It needs no pool and no truth."""

import os
from collections.abc import Mapping
from typing import Any

from ..data.keywords import checked
from ..data.progress import Progress
from ..files.arguments import as_path
from ..files.guard import Inputs
from ..files.paths import PathLike
from ..inference.sources import ImageFiles, open_path
from ..inference.team_runner import PredictResult, write_predictions
from ..report.progress import reporting
from ..teams.team import Threshold
from .team import Team


@checked
def predict_files(
    team: Team | PathLike,
    source: PathLike,
    out: PathLike,
    *,
    draw: PathLike | None = None,
    models: Mapping[str, Any] | None = None,
    threshold: Threshold = "auto",
    device: str | None = None,
    batch_size: int | None = None,
    exif: str | None = None,
    trust_code: bool = False,
    progress: bool | Progress = False,
) -> PredictResult:
    """Run a team on images or a video, and write its boxes or classes to a file.

    The keywords are the options of ``select-team predict``. After a failure, the images done are kept.

    Args:
        team: A team, or its file.
        source: An image, a folder of images or a video.
        out: A ``.json``, ``.jsonl``, ``.csv``, ``.tsv`` or ``.parquet`` file.
        draw: An image, a folder or a video, as ``source`` is, on which the boxes are drawn.
        models, device, trust_code: As for ``Team.load``.
        threshold, batch_size, exif: As for ``Team.predict``.

    Example:
        >>> predict_files("team.json", "images", "boxes.json", trust_code=True).calls
        {'a': 12, 'b': 12}
    """
    loaded = team if isinstance(team, Team) else Team.load(as_path("team", team))
    runner = loaded.with_models(models, device=device, trust_code=trust_code)._runner
    drawn = None if draw is None else as_path("draw", draw)
    lowest = runner.lowest_score(threshold)
    images = open_path(as_path("source", source), runner.turns_upright(exif), leave_out=drawn)
    files = runner.output_files(as_path("out", out), drawn, images)
    targets = [path for file in files for path in file.targets]
    read = [file.path for file in images.files] if isinstance(images, ImageFiles) else [images.path]
    Inputs(loaded._file, *read).refuse_overwriting(targets)
    with reporting(progress) as shown:
        Inputs(*runner.model_files(shown)).refuse_overwriting(targets)
        results = runner.run(images, lowest, batch_size, shown)
        done, detections, calls = write_predictions(runner, results, files, shown)
    skipped = images.skipped if isinstance(images, ImageFiles) else {}
    return PredictResult(
        os.fspath(out), os.fspath(draw) if draw else None, done, detections, calls, lowest, skipped
    )
