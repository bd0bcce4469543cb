"""Running a team on an image, a folder or a video, into files. It needs no pool and no truth."""

import os
from collections.abc import Mapping
from typing import Any

from ..data.keywords import checked
from ..data.progress import Progress
from ..files.arguments import as_path
from ..files.guard import Inputs
from ..files.paths import PathLike
from ..inference.predictions import PredictResult, Tally, write_predictions
from ..inference.sources import ImageFiles, open_path
from ..report.progress import reporting
from ..teams.files import asked_precision, doubts_path, write_doubts
from ..teams.team import Threshold
from .team import Team


@checked
def predict_files(
    team: Team | PathLike,
    source: PathLike,
    out: PathLike,
    *,
    format: str | None = None,
    draw: PathLike | None = None,
    doubts: PathLike | None = None,
    models: Mapping[str, Any] | None = None,
    threshold: Threshold = "auto",
    precision: float | None = None,
    step: int = 1,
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
        out: A ``.json``, ``.jsonl``, ``.csv``, ``.tsv`` or ``.parquet`` file, or a training set's place.
        format: For a training set: ``yolo`` or ``coco-dataset``, or for classifiers ``folders``.
        precision, doubts: As for ``fuse_files``.
        draw: An image, a folder or a video, as ``source`` is, on which the boxes are drawn.
        models, device, trust_code: As for ``Team.load``.
        threshold, step, batch_size, exif: As for ``Team.predict``.

    Example:
        >>> predict_files("team.json", "images", "boxes.json", trust_code=True).calls
        {'a': 12, 'b': 12}
    """
    loaded = team if isinstance(team, Team) else Team.load(as_path("team", team))
    runner = loaded.with_models(models, device=device, trust_code=trust_code)._runner
    drawn = None if draw is None else as_path("draw", draw)
    with reporting(progress) as shown:
        point = asked_precision(
            runner.team, precision, not (threshold is None or str(threshold) == "auto"), shown
        )
        lowest = point.threshold if point else runner.lowest_score(threshold)
        images = open_path(as_path("source", source), runner.turns_upright(exif), step, leave_out=drawn)
        files = runner.output_files(as_path("out", out), format, drawn, images, is_cut=lowest is not None)
        targets = [path for file in files for path in file.targets]
        ranking = doubts_path(runner.team, doubts, targets)
        targets += filter(None, [ranking])
        read = [file.path for file in images.files] if isinstance(images, ImageFiles) else [images.path]
        Inputs(loaded._file, *read).refuse_overwriting(targets)
        Inputs(*runner.model_files(shown)).refuse_overwriting(targets)
        tally = Tally(dict.fromkeys(runner.team.members, 0), {} if ranking else None)
        try:
            results = runner.run(images, lowest, batch_size, shown)
            write_predictions(runner, results, files, lowest, tally, shown)
        finally:
            if ranking and tally.doubts:
                write_doubts(ranking, tally.doubts)
    return PredictResult(
        out=os.fspath(out),
        draw=os.fspath(draw) if draw else None,
        images=tally.images,
        detections=tally.detections,
        calls=tally.calls,
        threshold=lowest,
        skipped=images.skipped if isinstance(images, ImageFiles) else {},
        precision=point.precision if point else None,
        recall=point.recall if point else None,
        left_out=tally.left_out,
        doubts=os.fspath(doubts) if doubts else None,
    )
