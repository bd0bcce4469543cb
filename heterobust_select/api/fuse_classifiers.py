"""Applying a team of classifiers to files of new outputs."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain, compress
from typing import Any

import numpy as np

from ..data.class_outputs import ClassOutputs
from ..data.errors import InputError, count, some
from ..data.names import ImageIndex
from ..data.progress import Progress
from ..deployment.classifier_cascade import ClassifierCascade
from ..deployment.classifier_team import ClassifierTeam
from ..deployment.stages import require_first_stage
from ..files.archives import PathLike, suffix
from ..formats import class_writers
from ..formats.class_columns import is_row_count
from ..formats.class_table import RawOutputs
from ..formats.class_writers import SampleSubmission
from ..formats.metadata import read_ids
from ..importing.class_inputs import named_outputs
from ..importing.class_rows import refuse_repeats
from .arguments import as_names, is_table


def output_format(team: ClassifierTeam, out: PathLike, chosen: str | None = None) -> str:
    """Refuses a file that this team cannot write, before any work is done."""
    has_probabilities = len(team.members) > 1 or team.member(team.members[0]).reading.has_probabilities
    own = class_writers.class_format(out, has_probabilities)
    if chosen in (None, own) or (chosen == "kaggle" and suffix(os.fspath(out)) in (".csv", ".tsv")):
        return chosen or own
    raise InputError(
        f"--format {chosen} does not apply to classifiers and {os.fspath(out)}. Leave it out, or give kaggle "
        "with a .csv file."
    )


def _read_members(
    team: ClassifierTeam, files: Mapping[str, Sequence[str]], earlier: Mapping[str, RawOutputs] | None = None
) -> dict[str, RawOutputs]:
    """A file with a column for each model gives the member that it is named for, or else all that it has."""

    def is_class(label: str) -> bool:
        return any(team.member(name).class_of(label) >= 0 for name in team.members)

    found = dict(earlier or {})
    for name, paths in files.items():
        models = dict(named_outputs(name, paths, is_class))
        wanted = [name] if name in models else [model for model in models if model in team.members]
        if not wanted or (name in team.members and name not in models):
            raise InputError(
                f"{some(paths)} holds {some(models)}, and not "
                f"{name if name in team.members else 'any member'}. Give NAME=PATH."
            )
        for model in wanted:
            if found.setdefault(model, models[model]) is not models[model]:
                raise InputError(f"Two inputs hold the outputs of '{model}'. Give one.")
    return found


def _rows_of(raw: RawOutputs, ids: list[str], listed: bool, first: str) -> np.ndarray:
    """The row of each image. ``first`` says where the ids come from, and ``listed`` that the user
    chose them."""
    if raw.ids is not None:
        refuse_repeats(raw.ids, raw.ids, raw.location)
        rows = ImageIndex(raw.ids, []).find_all(ids)
        if (rows >= 0).all() and len(set(rows.tolist())) == len(ids) and (listed or len(raw) == len(ids)):
            return rows
        if not (is_row_count(raw.ids) and (rows < 0).all()):
            lacking = [image for image, row in zip(ids, rows.tolist(), strict=True) if row < 0]
            cause = f"it lacks {some(lacking, 3)}" if lacking else f"it has {len(raw):,}, not {len(ids):,}"
            raise InputError(
                f"{raw.location} is on other images than {first}: {cause}. Give every member the same "
                "images, or list those to fuse in --ids."
            )
    if len(raw) != len(ids):
        raise InputError(
            f"{raw.location} has {count(len(raw), 'row')}, but {first} has {len(ids):,}. Without ids, rows "
            "are matched by position. Give every member the same images."
        )
    return np.arange(len(ids))


def _images(raws: Sequence[RawOutputs], listed: list[str] | None) -> tuple[list[str], list[np.ndarray]]:
    """The images to fuse, and each input's row for each."""
    first = min(raws, key=lambda raw: (raw.ids is None, is_row_count(raw.ids or [])))
    ids = listed or first.ids or [str(row) for row in range(len(first))]
    rows = [_rows_of(raw, ids, listed is not None, "--ids" if listed else first.location) for raw in raws]
    unnamed = [raw.location for raw in raws if raw.ids is None]
    if unnamed and not listed and any((np.diff(own) < 0).any() for own in rows):
        raise InputError(
            f"{some(unnamed)} has no ids, and the files that have them are in different orders. Add ids, or "
            "list its images in --ids."
        )
    return ids, rows


def _read(team: ClassifierTeam, name: str, raw: RawOutputs) -> ClassOutputs:
    if raw.matrix is None:
        return team.member(name).from_labels(raw.labels, raw.codes, raw.confidence, raw.location)
    return team.member(name).from_matrix(raw.matrix, raw.headings, raw.location)


def _sample(ids: Any, format: str | None) -> SampleSubmission:
    if format == "kaggle" and is_table(ids):
        return class_writers.read_sample_submission(ids)
    if ids is None:
        return SampleSubmission()
    return SampleSubmission(read_ids(ids) if is_table(ids) else list(dict.fromkeys(as_names("ids", ids))))


def _read_aligned(
    team: ClassifierTeam, raws: Mapping[str, RawOutputs], listed: list[str] | None
) -> tuple[list[str], dict[str, ClassOutputs]]:
    """The images to fuse, and the members' outputs on them."""
    images, rows = _images(list(raws.values()), listed)
    return images, {
        name: _read(team, name, raws[name]).take(own) for name, own in zip(raws, rows, strict=True)
    }


def _read_stages(
    team: ClassifierCascade,
    raws: Mapping[str, RawOutputs],
    later: Mapping[str, Sequence[str]],
    listed: list[str] | None,
) -> tuple[list[str], dict[str, ClassOutputs], list[str]]:
    """``_read_aligned`` for a cascade, and the ids that go on. Only if there are any is ``later`` read.

    A second-stage file with fewer rows than the first stage's is taken to be of the images that go on.
    """
    first, second = team.stages
    images, outputs = _read_aligned(team, {name: raws[name] for name in first}, listed)
    going_on = list(compress(images, team.goes_on(outputs)))
    if not going_on:
        return images, outputs, going_on
    raws, rows = _read_members(team, later, raws), min(len(raws[name]) for name in first)
    given = [name for name in second if name in raws]
    if whole := [name for name in given if len(raws[name]) >= rows or len(raws[name]) == len(images)]:
        images, outputs = _read_aligned(team, {name: raws[name] for name in (*first, *whole)}, listed)
        going_on = list(compress(images, team.goes_on(outputs)))
    # Row numbers could match some of a file's ids by chance, so then they must be exactly its ids.
    may_have_others = not is_row_count(images)
    for name in (name for name in given if name not in whole):
        own = _rows_of(raws[name], going_on, may_have_others, "the list of images that go on")
        outputs[name] = _read(team, name, raws[name]).take(own)
    return images, outputs, going_on


def class_images_going_on(
    team: ClassifierTeam, files: Mapping[str, Sequence[str]], ids: Any
) -> tuple[list[str], int]:
    """The ids of the images that need a cascade's second stage, and the number of all images."""
    assert isinstance(team, ClassifierCascade)
    first, second = team.stages
    raws = _read_members(team, {name: paths for name, paths in files.items() if name not in second})
    require_first_stage(first, raws)
    images, outputs = _read_aligned(team, {name: raws[name] for name in first}, _sample(ids, None).ids)
    return list(compress(images, team.goes_on(outputs))), len(images)


def fuse_class_files(
    team: ClassifierTeam,
    files: Mapping[str, Sequence[str]],
    out: PathLike,
    format: str,
    ids: Any,
    allow_missing: bool,
    progress: Progress,
) -> tuple[list[str], int, list[str] | None]:
    """Write one class for each image.

    Returns:
        The members that were fused, the number of images, and for a cascade the ids of those that went on.
    """
    sample = _sample(ids, format)
    progress.start("Reading")
    later = {name: paths for name, paths in files.items() if name in chain(*team.stages[1:])}
    raws, going_on = _read_members(team, {name: files[name] for name in files if name not in later}), None
    members = team.present(later | raws, allow_missing)
    if isinstance(team, ClassifierCascade) and set(team.stages[0]) <= raws.keys():
        images, outputs, going_on = _read_stages(team, raws, later, sample.ids)
        lacks_members = team.lacks_members(outputs, allow_missing)
    else:
        raws = _read_members(team, later, raws)
        images, outputs = _read_aligned(team, {name: raws[name] for name in members}, sample.ids)
        lacks_members = members != team.members
    del raws
    if lacks_members:
        progress.notice(team.without_members_notice(members))
    progress.start("Fusing")
    fused = team.fuse_outputs(outputs)
    if format == "kaggle":
        class_writers.write_submission(out, images, fused.label, team.classes, sample)
    else:
        class_writers.write_classes(out, images, fused, team.classes)
    return members, len(images), going_on
