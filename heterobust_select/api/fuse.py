"""Applying a team to files of new predictions. It needs no pool and no truth."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.detections import Detections
from ..data.errors import InputError, count, some, unknown
from ..data.files import write_file
from ..data.notebook import summary_html
from ..data.progress import Progress
from ..deployment.classifier_team import ClassifierTeam
from ..deployment.stages import require_first_stage
from ..deployment.team import Threshold
from ..files.archives import PathLike, suffix
from ..formats import writers
from ..formats.image_sizes import read_image_sizes
from ..formats.raw import ImageSizes
from ..formats.submission import Submission, read_submission
from ..report.progress import reporting
from .arguments import ImageIds, as_names, as_path, is_table
from .fuse_classifiers import class_images_going_on, fuse_class_files, output_format
from .import_classifiers import refuse_box_options
from .keywords import checked
from .member_files import read_members
from .team import Team

OUT_FORMATS = ("coco", "table", "kaggle")
#: The format that ``needs`` writes: one image id to a line.
IDS = "ids"
_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "coco"),
    **dict.fromkeys((".csv", ".tsv", ".parquet", ".pq"), "table"),
}


@dataclass(frozen=True)
class FuseResult:
    """What was written to ``out``. ``images`` counts those without detections too. Classifiers give none.

    ``going_on`` is the number of images that need a cascade's second stage.
    """

    out: str
    format: str
    members: list[str]
    images: int
    detections: int | None
    threshold: float | None
    going_on: int | None = None

    def summary(self) -> str:
        if self.format == IDS:
            return (
                f"{self.going_on:,} of {count(self.images, 'image')} go on to the second stage. Wrote their "
                f"ids to {self.out}."
            )
        stage = "" if self.going_on is None else f" {self.going_on:,} of the images needed the second stage."
        cut = "" if self.threshold is None else f", with scores of {self.threshold:.3g} or more"
        what = "the classes of" if self.detections is None else f"{count(self.detections, 'detection')} on"
        return (
            f"Wrote {what} {count(self.images, 'image')} to {self.out} "
            f"({self.format}), fused from {', '.join(self.members)}{cut}.{stage}"
        )

    def _repr_html_(self) -> str:
        return summary_html("Fused predictions", [self.summary()])


def _out_format(out: PathLike, chosen: str | None, fields: str | None, filler: str | None) -> str:
    writers.check_compression(out)
    ending = suffix(os.fspath(out))
    chosen = chosen or ("kaggle" if fields or filler else _BY_SUFFIX.get(ending))
    if chosen is None:
        raise InputError(
            f"Cannot tell what to write to {os.fspath(out)}. End it in .json or .csv, or pass --format."
        )
    if chosen not in OUT_FORMATS:
        raise unknown("--format", chosen, OUT_FORMATS)
    if fields is not None:
        writers.kaggle_fields(fields)
        if chosen != "kaggle":
            raise InputError("--fields orders a PredictionString. Pass --format kaggle, or leave it out.")
    if filler is not None and chosen != "kaggle":
        raise InputError("--filler is for a PredictionString. Pass --format kaggle, or leave it out.")
    return chosen


def _refuse_overwriting(out: PathLike, inputs: Iterable[PathLike]) -> None:
    for path in inputs:
        if os.path.isfile(out) and os.path.isfile(path) and os.path.samefile(out, path):
            raise InputError(f"--out is {os.fspath(out)}, which is one of the inputs. Choose another file.")


def _paths_by_member(inputs: object) -> dict[str, list[str]]:
    if not isinstance(inputs, Mapping):
        raise InputError("inputs must be a dict of each member's file, or list of files, by its name.")
    files = {}
    for name, given in inputs.items():
        paths = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not paths or not all(isinstance(path, str | os.PathLike) for path in paths):
            raise InputError(f"inputs has {given!r} for {name!r}. Give a path, or a list of paths.")
        files[name] = list(map(os.fspath, paths))
    return files


def _check_needs(team: Team, output_options: Iterable[object]) -> None:
    if len(team.stages) == 1:
        raise InputError("--needs is for a cascade. This team runs all its members on every image.")
    if any(option is not None for option in output_options):
        raise InputError("--needs writes a list of image ids. Leave out the options for the fused output.")


def _submission(ids: Any) -> Submission:
    return read_submission(ids) if is_table(ids) else Submission(list(dict.fromkeys(as_names("ids", ids))))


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
    sizes: PathLike | None = None,
    threshold: Threshold = None,
    allow_missing: bool = False,
    needs: bool = False,
    progress: bool | Progress = False,
) -> FuseResult:
    """Fuse the members' files and write the result. The keywords are the options of ``select-team fuse``.

    Args:
        team: A team, or its file.
        inputs: Each member's file, by its name. Several files are folds, and are fused first.
        format: ``coco``, ``table`` or ``kaggle``. By default ``out``'s extension decides.
        fields: The order of a Kaggle ``PredictionString``, such as ``score x y w h``.
        filler: The ``PredictionString`` of an image without detections. Empty by default.
        ids: The images that must each have a row: a list, a file of ids or a sample submission.
        sizes: The images or a list of their sizes: for inputs in 0-1, and for a row for every image.
        threshold: Leave out fused boxes below this score. ``"auto"`` is the operating threshold.
        needs: From the files of a cascade's first stage, write the ids of the images that go on.
    """
    files, out_path = _paths_by_member(inputs), as_path("out", out)
    sources = [Path(path) for paths in files.values() for path in paths]
    sources += [Path(ids)] if isinstance(ids, str | os.PathLike) else []
    sources += [] if sizes is None else [as_path("sizes", sizes)]
    if not isinstance(team, Team):
        sources.append(as_path("team", team))
        team = Team.load(team)
    fuser = team.fuser
    _refuse_overwriting(out_path, sources)
    if needs:
        _check_needs(team, [format, fields, filler, threshold, allow_missing or None])
    if isinstance(fuser, ClassifierTeam):
        refuse_box_options(fields=fields, filler=filler, sizes=sizes)
        fuser.cut(threshold)
        if needs:
            return _write_needed(team, out_path, *class_images_going_on(fuser, files, ids))
        format = output_format(fuser, out, format)
        with reporting(progress) as shown:
            members, rows, going_on = fuse_class_files(fuser, files, out, format, ids, allow_missing, shown)
        return FuseResult(os.fspath(out), format, members, rows, None, None, _number(going_on))
    if needs:
        require_first_stage(team.stages[0], files)
    format = IDS if needs else _out_format(out, format, fields, filler)
    # With no detections, this checks the names and the threshold before any file is read.
    nothing = dict.fromkeys(files, Detections.join([]))
    fuser.fuse_detections(nothing, threshold=threshold, allow_missing=allow_missing)
    used = {name: paths for name, paths in files.items() if name in team.members}

    with reporting(progress) as shown:
        if idle := sorted(files.keys() - used.keys()):
            shown.notice(f"The files of {some(idle)} are not read: the team gives them a weight of 0.")
        listing = read_image_sizes(sizes) if sizes else ImageSizes()
        sample = _submission(ids)
        required = None if ids is None else sample.ids
        outputs, images, going_on = read_members(fuser, used, listing, required, shown)
        if needs:
            return _write_needed(team, out_path, going_on or [], len(images))
        shown.start("Fusing")
        fused = fuser.fuse_detections(outputs, threshold=threshold, allow_missing=allow_missing)
        if len(used) < len(team.members) and going_on != []:
            shown.notice(fuser.without_members_notice(used))
    class_ids = {name: number for number, name in team.classes.items()}
    if format == "coco":
        writers.write_coco_results(out, fused, class_ids)
    elif format == "table":
        writers.write_table(out, fused, class_ids, images)
    else:
        order = fields or writers.KAGGLE_DEFAULT
        writers.write_kaggle(out, fused, class_ids, images, order, filler or "", sample.header)
    cut = None if threshold is None else fuser.cut(threshold, used)
    return FuseResult(os.fspath(out), format, sorted(used), len(images), len(fused), cut, _number(going_on))


def _number(going_on: list[str] | None) -> int | None:
    return None if going_on is None else len(going_on)


def _write_needed(team: Team, out: Path, going_on: list[str], images: int) -> FuseResult:
    write_file(out, "".join(f"{image}\n" for image in going_on))
    return FuseResult(os.fspath(out), IDS, team.stages[0], images, None, None, len(going_on))
