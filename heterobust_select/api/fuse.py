"""Applying a team to files of new predictions. It needs no pool and no truth."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain

from ..data.keywords import checked
from ..data.progress import Progress
from ..files.arguments import ImageIds, TableLike, as_path
from ..files.guard import Inputs
from ..files.paths import PathLike
from ..report.progress import reporting
from ..teams.files import FuseOptions, FuseResult, MemberFiles, paths_by_member, write_ids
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
    threshold: Threshold = None,
    allow_missing: bool = False,
    needs: bool = False,
    progress: bool | Progress = False,
) -> FuseResult:
    """Fuse the members' files and write the result. The keywords are the options of ``select-team fuse``.

    Args:
        team: A team, or its file.
        inputs: Each member's file, by its name. Several files are folds, and are fused first.
        format: ``coco``, ``table``, ``kaggle``, or for rotated boxes ``dota``, whose files go into the folder
            ``out``. By default ``out``'s extension decides.
        fields: The order of a Kaggle ``PredictionString``, such as ``score x y w h``.
        filler: The ``PredictionString`` of an image without detections. Empty by default.
        ids: The images that must each have a row: a list, a file of ids or a sample submission.
        sizes: The images or a list of their sizes: for inputs in 0-1, and for a row for every image.
        threshold: Leave out fused boxes below this score. ``"auto"`` is the operating threshold.
        needs: From the files of a cascade's first stage, write the ids of the images that go on.

    Example:
        >>> fuse_files("team.json", {"a": "a.json", "b": "b.json"}, "fused.json").images
        12
    """
    files = paths_by_member(inputs)
    loaded = team if isinstance(team, Team) else Team.load(as_path("team", team))
    Inputs(loaded._file, ids, *chain(*files.values()), images=sizes).refuse_overwriting([as_path("out", out)])
    deployed = loaded._deployed
    options = FuseOptions(format, fields, filler, ids, sizes, threshold, allow_missing, needs)
    job: MemberFiles = deployed.task.load("member files")(deployed, out, options)
    lowest = deployed.resolve_threshold(threshold, files)
    with reporting(progress) as shown:
        members, outputs, images, ids_going_on = job.read(files, shown)
        going_on = None if ids_going_on is None else len(ids_going_on)
        if needs:
            write_ids(out, ids_going_on or [])
            first_stage = deployed.stages[0]
            return FuseResult(os.fspath(out), job.format, first_stage, len(images), None, None, going_on)
        shown.start("Fusing")
        fused = deployed.combine(outputs, allow_missing)
        if members != deployed.members and going_on != 0:
            shown.notice(deployed.without_members_notice(members))
    detections = job.write(fused, images, lowest)
    return FuseResult(os.fspath(out), job.format, members, len(images), detections, lowest, going_on)
