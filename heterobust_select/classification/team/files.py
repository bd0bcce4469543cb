"""``fuse_files`` for classifiers: reading the members' files, lining up their rows, and writing."""

import os
from collections.abc import Mapping, Sequence
from itertools import chain, compress

import numpy as np

from ...data.errors import InputError, count, some
from ...data.names import ImageIndex
from ...data.progress import Progress
from ...files.arguments import as_image_ids, is_table
from ...files.paths import PathLike, suffix
from ...files.roles import ColumnRoles
from ...labelling import SetImage, find_files
from ...teams.files import FuseOptions, MemberFiles, MemberOutputs, none_confident
from ..data import ClassOutputs, refuse_box_options
from ..formats.columns import is_row_count
from ..formats.outputs import named_outputs, refuse_repeats
from ..formats.submission import SampleSubmission, read_sample_submission, write_submission
from ..formats.table import Evidence, RawOutputs
from ..formats.training_sets import TRAINING_SETS, ClassFolders
from ..formats.writers import class_format, write_classes
from .team import ClassifierCascade, ClassifierTeam, is_confident


class ClassifierFiles(MemberFiles):
    team: ClassifierTeam
    training_sets = TRAINING_SETS

    def __init__(self, team: ClassifierTeam, out: PathLike, options: FuseOptions) -> None:
        refuse_box_options(fields=options.fields, filler=options.filler, sizes=options.sizes is not None)
        super().__init__(team, out, options)

    def output_format(self) -> str:
        options = self.options
        if options.format not in TRAINING_SETS:
            if options.images:
                raise InputError("--images is for a training set. Pass --format folders, or leave it out.")
            return output_format(self.team, self.out, options.format, options.precision is not None)
        if options.images is None:
            raise InputError("A folder for each class needs the images. Pass --images with their folder.")
        self._folders = ClassFolders(self.out, self.team.classes)
        return str(options.format)

    def read(self, files: Mapping[str, Sequence[str]], progress: Progress) -> MemberOutputs:
        self._sample = self._read_sample(progress)
        team, listed = self.team, self._sample.ids
        progress.start("Reading")
        later = {name: paths for name, paths in files.items() if name in chain(*team.stages[1:])}
        raws = _read_members(team, {name: files[name] for name in files if name not in later})
        if isinstance(team, ClassifierCascade) and self.options.needs:
            team.require_first_stage(raws)
            raws, later = {name: raws[name] for name in team.first.members}, {}
        members = team.present(later | raws, self.options.allow_missing)
        if isinstance(team, ClassifierCascade) and team.has_first_stage(raws):
            images, outputs, going_on = _read_stages(team, raws, later, listed)
            return MemberOutputs(members, outputs, images, going_on)
        raws = _read_members(team, later, raws)
        images, outputs = _read_aligned(team, {name: raws[name] for name in members}, listed)
        return MemberOutputs(members, outputs, images, None)

    def write(self, fused: ClassOutputs, images: list[str], threshold: float | None) -> tuple[None, int]:
        given = len(images)
        if threshold is not None:
            kept = is_confident(fused.confidence, threshold)
            fused, images = fused.take(kept), list(compress(images, kept))
            if not images:
                raise none_confident(given)
        if self.options.images:
            files = find_files(self.options.images, images)
            with self._folders.adding() as add:
                for row, file in enumerate(files):
                    labels = self.team.as_result(fused.take(np.array([row])), None)
                    add(SetImage(file.id, file.name, (0, 0), file), labels)
        elif self.format == "kaggle":
            write_submission(self.out, images, fused, self.team.classes, self._sample)
        else:
            write_classes(self.out, images, fused, self.team.classes)
        return None, given - len(images)

    def _read_sample(self, progress: Progress) -> SampleSubmission:
        ids = self.options.ids
        if self.format == "kaggle" and is_table(ids):
            return read_sample_submission(ids, self.team.classes, progress.notice)
        listed = as_image_ids("ids", ids)
        return SampleSubmission(listed and list(dict.fromkeys(listed)))


def output_format(team: ClassifierTeam, out: PathLike, chosen: str | None, is_cut: bool) -> str:
    """Refuses a file that this team cannot write, before any work is done. ``is_cut``, it may lack images."""
    if is_cut and (chosen == "kaggle" or suffix(out) == ".npy"):
        raise InputError("--precision leaves images out, and this file needs a row for each. Write a table.")
    if chosen == "coco-dataset":
        raise InputError("--format coco-dataset does not apply to classifiers. Give --format folders.")
    has_probabilities = len(team.members) > 1 or team.member(team.members[0]).reading.has_probabilities
    own = class_format(out, has_probabilities)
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
        readings = [team.member(one).reading for one in ([name] if name in team.members else team.members)]
        roles = {heading: role for reading in readings for heading, role in (reading.columns or {}).items()}
        models = dict(named_outputs(name, paths, Evidence(is_class, ColumnRoles.recorded(roles))))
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
    """Each image's row. ``first`` names the source of the ids; ``listed`` says that the user chose them."""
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


def _read_aligned(
    team: ClassifierTeam, raws: Mapping[str, RawOutputs], listed: list[str] | None
) -> tuple[list[str], dict[str, ClassOutputs]]:
    """The images to fuse, and the members' outputs on them."""
    images, rows = _images(list(raws.values()), listed)
    outputs = {name: _read(team, name, raws[name]).take(own) for name, own in zip(raws, rows, strict=True)}
    return images, outputs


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
    going_on = list(compress(images, team.route(outputs)[1]))
    if not going_on:
        return images, outputs, going_on
    raws = _read_members(team, later, raws)
    rows = min(len(raws[name]) for name in first)
    given = [name for name in second if name in raws]
    if whole := [name for name in given if len(raws[name]) >= rows or len(raws[name]) == len(images)]:
        images, outputs = _read_aligned(team, {name: raws[name] for name in (*first, *whole)}, listed)
        going_on = list(compress(images, team.route(outputs)[1]))
    # Row numbers could match some of a file's ids by chance, so then they must be exactly its ids.
    may_have_others = not is_row_count(images)
    for name in (name for name in given if name not in whole):
        own = _rows_of(raws[name], going_on, may_have_others, "the list of images that go on")
        outputs[name] = _read(team, name, raws[name]).take(own)
    return images, outputs, going_on
