"""Which models a classifier's inputs hold, and which image each of their rows is about."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, count, some
from ...data.names import AMBIGUOUS
from ...importing.importer import source_of
from ..data import ClassTruth
from ..formats.columns import is_row_count
from ..formats.files import Arrays, ClassInput, read_outputs
from ..formats.table import IsClass, RawOutputs


class Rows(NamedTuple):
    """Each row's id, spelled as the truth does if it has the image, and its position there or -1."""

    ids: list[str]
    image: np.ndarray
    by_position: bool
    notices: list[str]


def refuse_repeats(ids: Sequence[str], spellings: Sequence[str], location: str) -> None:
    first: dict[str, int] = {}
    for row, image in enumerate(ids):
        if first.setdefault(image, row) != row:
            raise InputError(
                f"{location}: rows {first[image] + 1} ('{spellings[first[image]]}') and {row + 1} "
                f"('{spellings[row]}') are about the same image. Give each image one row, and its own id."
            )


def _by_position(raw: RawOutputs, truth: ClassTruth, ran_on: list[str] | None, notices: list[str]) -> Rows:
    if ran_on and len(raw) == len(ran_on):
        return Rows(ran_on, truth.images.find_all(ran_on), True, notices)
    if len(raw) == len(truth):
        return Rows([truth.image_ids[i] for i in truth.image.tolist()], truth.image, True, notices)
    if raw.matrix is not None and raw.matrix.shape[1] == len(truth):
        raise InputError(
            f"{raw.location} has the shape {raw.matrix.shape}: it is transposed. Give one row for each image "
            "and one column for each class."
        )
    listed = f" and --ran-on lists {len(ran_on):,}" if ran_on else ""
    raise InputError(
        f"{raw.location} has {count(len(raw), 'row')}, but the truth has "
        f"{count(len(truth), 'image')}{listed}. "
        "Without ids, rows are matched by position. Give one row for each image, add an id column, or list "
        "the rows' images in --ran-on."
    )


def match_rows(raw: RawOutputs, truth: ClassTruth, ran_on: list[str] | None) -> Rows:
    """By id, or by position in the truth's file, or in ``ran_on`` if that is as long."""
    if raw.ids is None:
        return _by_position(raw, truth, ran_on, [])
    image = truth.images.find_all(raw.ids)
    in_order = [truth.image_ids[i] for i in truth.image.tolist()]
    only_counts = is_row_count(raw.ids) or (is_row_count(in_order) and (image < 0).all())
    if (image < 0).any() and len(raw) == len(truth) and only_counts:
        notice = (
            f"its ids ({some(raw.ids, 2)}) are not the truth's ({some(in_order, 2)}), and one of the two "
            "only counts rows, so rows are matched by position."
        )
        return _by_position(raw, truth, None, [notice])
    if (image == AMBIGUOUS).any():
        raise InputError(
            f"{raw.location}: image '{raw.ids[int((image == AMBIGUOUS).argmax())]}' fits several of the "
            "truth's. Give its full path, as the truth has it."
        )
    if (image < 0).all():
        raise InputError(
            f"{raw.location}: none of its images ({some(raw.ids, 3)}) is among the truth's "
            f"({some(in_order, 3)}). Use the truth's ids, or remove the column to match rows by position."
        )
    ids = [truth.image_ids[i] if i >= 0 else text for text, i in zip(raw.ids, image.tolist(), strict=True)]
    refuse_repeats(ids, raw.ids, raw.location)
    return Rows(ids, image, False, [])


def class_source(inputs: Iterable[ClassInput]) -> str:
    return ", ".join("array" if isinstance(given, Arrays) else source_of([given]) for given in inputs)


def _joined(folds: Sequence[RawOutputs]) -> RawOutputs:
    """Several files of one model, each on other images."""
    first, location = folds[0], some((fold.location for fold in folds), 3)
    if len(folds) == 1:
        return first
    if any(fold.ids is None for fold in folds):
        raise InputError(f"{location} are folds of one model, and need ids to be joined. Add an id column.")
    shapes = {
        (None if f.matrix is None else f.matrix.shape[1], tuple(f.headings or ()), f.confidence is None)
        for f in folds
    }
    if len(shapes) > 1:
        raise InputError(f"{location} are folds of one model, but have different columns. Save them alike.")
    ids = [image for fold in folds for image in fold.ids or ()]
    refuse_repeats(ids, ids, location)
    whole = replace(first, location=location, ids=ids)
    if first.matrix is not None:
        return replace(whole, matrix=np.concatenate([fold.matrix for fold in folds]))
    labels, codes = np.unique(
        np.concatenate([np.array(f.labels)[f.codes] for f in folds]), return_inverse=True
    )
    confidence = None if first.confidence is None else np.concatenate([fold.confidence for fold in folds])
    return replace(whole, labels=labels.tolist(), codes=codes.astype(np.int32), confidence=confidence)


def named_outputs(
    name: str, inputs: Sequence[ClassInput], is_class: IsClass
) -> Iterator[tuple[str, RawOutputs]]:
    """The models of the inputs given under one name. Several models in one input keep their own names."""
    if len(inputs) == 1:
        yield from ((raw.name or name, raw) for raw in read_outputs(inputs[0], is_class))
        return
    folds: dict[str, list[RawOutputs]] = {}
    for raw in (raw for given in inputs for raw in read_outputs(given, is_class)):
        folds.setdefault(raw.name or name, []).append(raw)
    yield from ((model, _joined(parts)) for model, parts in folds.items())
