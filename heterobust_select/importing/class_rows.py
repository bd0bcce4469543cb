"""Which image each row of a classifier's outputs is about."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..data.errors import InputError, count, some
from ..data.labels import Labels
from ..data.names import AMBIGUOUS
from ..formats.class_columns import is_row_count
from ..formats.class_table import RawOutputs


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


def _by_position(raw: RawOutputs, truth: Labels, ran_on: list[str] | None, notices: list[str]) -> Rows:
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


def match_rows(raw: RawOutputs, truth: Labels, ran_on: list[str] | None) -> Rows:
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
