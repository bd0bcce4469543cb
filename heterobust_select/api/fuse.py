"""Applying a team to files of new predictions. It needs no pool and no truth."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain

from ..data.errors import InputError
from ..data.keywords import checked
from ..data.progress import Progress
from ..files.arguments import ImageIds, TableLike, as_path
from ..files.guard import Inputs
from ..files.paths import PathLike
from ..report.progress import reporting
from ..teams.files import (
    FuseOptions,
    FuseResult,
    MemberFiles,
    asked_precision,
    doubts_path,
    paths_by_member,
    write_doubts,
    write_ids,
)
from ..teams.team import Threshold
from .team import Team


@checked
def fuse_files(
    team: Team | PathLike,
    inputs: Mapping[str, PathLike | Sequence[PathLike]],
    out: PathLike,
    *,
    format: str | None = None,
    fields: str | None = None,
    filler: str | None = None,
    ids: ImageIds = None,
    sizes: TableLike | None = None,
    images: PathLike | None = None,
    threshold: Threshold = None,
    precision: float | None = None,
    doubts: PathLike | None = None,
    allow_missing: bool = False,
    needs: bool = False,
    progress: bool | Progress = False,
) -> FuseResult:
    """Fuse the members' files and write the result. The keywords are the options of ``select-team fuse``.

    Args:
        team: A team, or its file.
        inputs: Each member's file, by its name. Several files are folds, and are fused first.
        format: ``coco``, ``table``, ``kaggle``, or for rotated boxes ``dota``, whose files go into the folder
            ``out``. Or a training set: ``yolo``, ``coco-dataset``, or for classifiers ``folders``. By default
            ``out``'s extension decides.
        fields: The order of a Kaggle ``PredictionString``, such as ``score x y w h``.
        filler: The ``PredictionString`` of an image without detections. Empty by default.
        ids: The images that must each have a row: a list, a file of ids or a sample submission.
        sizes: The images or a list of their sizes: for inputs in 0-1, and for a row for every image.
        images: The folder of the images, which a training set links to. It also gives their ``sizes``.
        threshold: Leave out fused boxes below this score. ``"auto"`` is the operating threshold, and the
            default for a training set.
        precision: In place of ``threshold``, the share of the output that should be right, such as 0.9.
        doubts: Where to write a table of the mistakes to expect on each image, the most first.
        needs: From the files of a cascade's first stage, write the ids of the images that go on.

    Example:
        >>> fuse_files("team.json", {"a": "a.json", "b": "b.json"}, "fused.json").images
        12
    """
    files = paths_by_member(inputs)
    loaded = team if isinstance(team, Team) else Team.load(as_path("team", team))
    deployed, target = loaded._deployed, as_path("out", out)
    ranking = doubts_path(deployed, doubts, [target])
    folder = None if images is None else as_path("images", images)
    for pictures in (sizes, folder):
        read = Inputs(loaded._file, ids, *chain(*files.values()), images=pictures)
        read.refuse_overwriting(filter(None, [target, ranking]))
    options = FuseOptions(
        format, fields, filler, ids, sizes, folder, threshold, precision, ranking, allow_missing, needs
    )
    job: MemberFiles = deployed.task.load("member files")(deployed, out, options)
    with reporting(progress) as shown:
        point = asked_precision(deployed, precision, threshold is not None, shown)
        wanted = "auto" if threshold is None and job.format in job.training_sets else threshold
        lowest = point.threshold if point else deployed.resolve_threshold(wanted, files)
        members, outputs, image_ids, ids_going_on = job.read(files, shown)
        going_on = None if ids_going_on is None else len(ids_going_on)
        if needs:
            write_ids(out, ids_going_on or [])
            first_stage = deployed.stages[0]
            return FuseResult(os.fspath(out), job.format, first_stage, len(image_ids), None, None, going_on)
        shown.start("Fusing")
        fused = deployed.combine(outputs, allow_missing)
        if members != deployed.members and going_on != 0:
            if point:
                raise InputError("--precision is known only for the whole team. Give --threshold instead.")
            shown.notice(deployed.without_members_notice(members))
    if ranking:
        mistakes = deployed.expected_mistakes(fused, image_ids, lowest)
        write_doubts(ranking, dict(zip(image_ids, mistakes.tolist(), strict=True)))
    detections, left_out = job.write(fused, image_ids, lowest)
    return FuseResult(
        out=os.fspath(out),
        format=job.format,
        members=members,
        images=len(image_ids),
        detections=detections,
        threshold=lowest,
        going_on=going_on,
        precision=point.precision if point else None,
        recall=point.recall if point else None,
        left_out=left_out,
        doubts=os.fspath(doubts) if doubts else None,
    )
