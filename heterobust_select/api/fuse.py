"""Applying a team to files of new predictions. It needs no pool and no truth."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from ..data.detections import Detections
from ..data.errors import InputError, count, some, unknown
from ..data.names import AMBIGUOUS, ImageIndex, image_order
from ..data.notebook import summary_html
from ..data.progress import Progress
from ..data.reading import Reading
from ..files.archives import PathLike, suffix
from ..formats import writers
from ..formats.image_sizes import read_image_sizes
from ..formats.raw import ImageSizes, RawBoxes
from ..fusion.apply import fuse_folds
from ..fusion.member import cut_warning
from ..fusion.team import Team, Threshold
from ..importing.image_ids import common_ids, refuse_collisions
from ..importing.infer_boxes import BY_STEM
from ..importing.recorded import apply_recorded, read_recorded
from ..report.progress import reporting
from .arguments import as_path
from .keywords import checked

OUT_FORMATS = ("coco", "table", "kaggle")
_BY_SUFFIX = {
    **dict.fromkeys((".json", ".jsonl", ".ndjson"), "coco"),
    **dict.fromkeys((".csv", ".tsv", ".parquet", ".pq"), "table"),
}


@dataclass(frozen=True)
class FuseResult:
    """What was written to ``out``. ``images`` counts those without detections too."""

    out: str
    format: str
    members: list[str]
    images: int
    detections: int
    threshold: float | None

    def summary(self) -> str:
        cut = "" if self.threshold is None else f", with scores of {self.threshold:.3g} or more"
        return (
            f"Wrote {count(self.detections, 'detection')} on {count(self.images, 'image')} to {self.out} "
            f"({self.format}), fused from {', '.join(self.members)}{cut}."
        )

    def _repr_html_(self) -> str:
        return summary_html("Fused detections", [self.summary()])


def _out_format(out: PathLike, chosen: str | None, fields: str | None) -> str:
    ending = suffix(os.fspath(out))
    chosen = chosen or ("kaggle" if fields else _BY_SUFFIX.get(ending))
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
    return chosen


def _listed_as(rows: RawBoxes, reading: Reading, listing: ImageSizes) -> list[str]:
    """The rows' images under the listing's ids, where it ties those to file names."""
    if not listing.file_names:
        return rows.images
    ids = list(listing.sizes)
    files = [listing.file_names.get(image, "") for image in ids]
    named = [rows.file_names.get(image) or image for image in rows.images]
    by_stem = reading.matching == BY_STEM and rows.format == reading.format
    found = ImageIndex([] if by_stem else ids, files).find_all(rows.images)
    if rows.file_names:
        by_name = ImageIndex([], files).find_all(named)
        found = np.where((by_name >= 0) | (by_name == AMBIGUOUS), by_name, found)
    refuse_collisions(rows.location, named, found)
    return [ids[i] if i >= 0 else text for text, i in zip(rows.images, found.tolist(), strict=True)]


def _unmatched_images(outputs: dict[str, Detections]) -> Iterable[str]:
    for name, found in outputs.items():
        others = {image for other, theirs in outputs.items() if other != name for image in theirs.image_ids}
        if others and len(found) and others.isdisjoint(found.image_ids):
            yield (
                f"{name}: none of its images ({some(found.image_ids, 3)}) is among the other members' "
                f"({some(sorted(others), 3)}). If they are the same images, pass --sizes with a COCO file "
                "that ties ids to file names."
            )


def _read(
    team: Team, files: dict[str, list[str]], listing: ImageSizes, progress: Progress
) -> tuple[dict[str, Detections], list[str]]:
    """Each member's detections with its folds fused, and every image's id."""
    members = {member.name: member for member in team.record.members}
    classes, loaded = list(team.classes.values()), []
    progress.start("Reading", sum(map(len, files.values())))
    for name, paths in sorted(files.items()):
        for path in paths:
            loaded.append((name, read_recorded(path, members[name].reading, classes)))
            progress.advance()
    spelled = [(rows.location, _listed_as(rows, members[name].reading, listing)) for name, rows in loaded]
    ids = common_ids(spelled, list(listing.sizes), listing.has_ids)
    own = ImageSizes({image: size for _, rows in loaded for image, size in rows.sizes.items()})

    def notice(name: str, text: str | None) -> None:
        if text:
            progress.notice(f"{name}: {text}")

    folds: dict[str, list[Detections]] = {name: [] for name in files}
    for (name, rows), (_, spellings) in zip(loaded, spelled, strict=True):
        known = listing.sizes_of(spellings, own.sizes_of(rows.images))
        images = [ids[text] for text in spellings]
        found = apply_recorded(rows, members[name].reading, classes, images, known, partial(notice, name))
        notice(name, cut_warning(members[name], found.scores.min(initial=np.inf), len(found)))
        folds[name].append(found)
    outputs = {name: parts[0] if len(parts) == 1 else fuse_folds(parts) for name, parts in folds.items()}
    for text in _unmatched_images(outputs):
        progress.notice(text)
    return outputs, sorted(set(ids.values()), key=image_order)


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


@checked
def fuse_files(
    team: Team | PathLike,
    inputs: Mapping[str, PathLike | Sequence[PathLike]],
    out: PathLike,
    *,
    format: str | None = None,
    fields: str | None = None,
    sizes: PathLike | None = None,
    threshold: Threshold = None,
    allow_missing: bool = False,
    progress: bool | Progress = False,
) -> FuseResult:
    """Fuse the members' files and write the result. The keywords are the options of ``select-team fuse``.

    Args:
        team: A team, or its file.
        inputs: Each member's file, by its name. Several files are folds, and are fused first.
        format: ``coco``, ``table`` or ``kaggle``. By default ``out``'s extension decides.
        fields: The order of a Kaggle ``PredictionString``, such as ``score x y w h``.
        sizes: The images or a list of their sizes: for inputs in 0-1, and for a row for every image.
        threshold: Leave out fused boxes below this score. ``"auto"`` is the operating threshold.
    """
    files, out_path = _paths_by_member(inputs), as_path("out", out)
    sources = [Path(path) for paths in files.values() for path in paths]
    sources += [] if sizes is None else [as_path("sizes", sizes)]
    if not isinstance(team, Team):
        sources.append(as_path("team", team))
        team = Team.load(team)
    format = _out_format(out, format, fields)
    _refuse_overwriting(out_path, sources)
    # With no detections, this checks the names and the threshold before any file is read.
    nothing = dict.fromkeys(files, Detections.join([]))
    team.fuse_detections(nothing, threshold=threshold, allow_missing=allow_missing)
    used = {name: paths for name, paths in files.items() if name in team.members}

    with reporting(progress) as shown:
        if missing := [name for name in team.members if name not in files]:
            shown.notice(f"Fusing without {some(missing)}. The team's mAP and threshold no longer hold.")
        outputs, images = _read(team, used, read_image_sizes(sizes) if sizes else ImageSizes(), shown)
        shown.start("Fusing")
        fused = team.fuse_detections(outputs, threshold=threshold, allow_missing=allow_missing)
    class_ids = {name: number for number, name in team.classes.items()}
    if format == "coco":
        writers.write_coco_results(out, fused, class_ids)
    elif format == "table":
        writers.write_table(out, fused, class_ids, images)
    else:
        writers.write_kaggle(out, fused, class_ids, images, fields or writers.KAGGLE_DEFAULT)
    cut = None if threshold is None else team.cut(threshold)
    return FuseResult(os.fspath(out), format, sorted(used), len(images), len(fused), cut)
