"""A competition's submission, in the form of its sample: a class for each image, or probabilities."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, some
from ...data.names import ClassIndex
from ...files.delimited import write_rows
from ...files.headings import IMAGE
from ...files.paths import PathLike
from ...files.table import Input, Table, open_input
from ...files.text import whole_number
from ...files.writing import submission_name
from ..data import ClassOutputs
from .columns import open_table

#: Such as 0.5, 0.0 or 1e-3. A class number has neither a point nor an exponent.
_DECIMAL = re.compile(r"(\d+\.\d*|\.\d+)([eE][+-]?\d+)?|\d+[eE]-\d+")
_PROBABILITY = re.compile(rf"[01]?|{_DECIMAL.pattern}")


class SampleSubmission(NamedTuple):
    """The images and headings that a competition expects.

    Attributes:
        by_name: Classes go by name, and not by number.
        probabilities: The position of the class whose probability each column after the id holds. None if
            the one column holds the likeliest class.
    """

    ids: list[str] | None = None
    header: Sequence[str] = ("image_id", "label")
    by_name: bool = False
    probabilities: list[int] | None = None


def read_sample_submission(
    sample: Input, classes: Mapping[int, str], notice: Callable[[str], None]
) -> SampleSubmission:
    """``classes`` are the team's names by id."""
    table = open_table(open_input(sample, "ids"))
    has_row_numbers = not table.headings[0] and table.find(IMAGE) == 1  # as pandas writes them
    image, *others = range(has_row_numbers, len(table.headings))
    form = SampleSubmission(table.texts(image), [table.headings[column] for column in (image, *others)])
    if len(others) == 1:
        return _with_one_column(form, table, others[0], classes, notice)
    positions = _classes_of(form.header[1:], classes)
    if others and min(positions) >= 0 and len(set(positions)) == len(positions):
        return form._replace(probabilities=positions)
    cells = (cell for column in others for cell in table.factorize(column, required=False)[0])
    if others and (max(positions) >= 0 or all(map(_PROBABILITY.fullmatch, cells))):
        strange = [heading for heading, at in zip(form.header[1:], positions, strict=True) if at < 0]
        raise InputError(
            f"{table.location} asks for a probability of each class, but its columns "
            f"{some(strange or form.header[1:], 4)} do not fit the team's ({some(classes.values(), 4)}). "
            "Rename them after those, or import the truth with the sample's names and choose again."
        )
    if others:
        notice(f"{table.location} only gives the ids: {some(form.header[1:], 4)} are no classes.")
    return SampleSubmission(form.ids)


def _classes_of(headings: Sequence[str], classes: Mapping[int, str]) -> list[int]:
    """Each heading's position among the classes, or -1. All may share a start, as in ``p_cat`` or ``c0``."""
    by_name = ClassIndex(list(classes.values()))
    by_number: dict[int | None, int] = {number: position for position, number in enumerate(classes)}
    shared = os.path.commonprefix(list(headings))  # noqa: RUF071 (these are names, not paths)
    starts = ("", re.sub(r"[^\W_]*$", "", shared), shared.rstrip("0123456789"))
    spellings = [[heading.removeprefix(start) for heading in headings] for start in starts]
    ways = [by_name.find_all(texts).tolist() for texts in spellings]
    ways += [[by_number.get(whole_number(text), -1) for text in texts] for texts in spellings]
    return max(ways, key=lambda positions: sum(position >= 0 for position in positions))


def _with_one_column(
    form: SampleSubmission,
    table: Table,
    column: int,
    classes: Mapping[int, str],
    notice: Callable[[str], None],
) -> SampleSubmission:
    names, heading = list(classes.values()), table.headings[column]
    index = ClassIndex(names)
    cells = [cell for cell in table.factorize(column, required=False)[0] if cell]
    is_numbers = all(map(_PROBABILITY.fullmatch, cells))
    if is_numbers and whole_number(heading) is None and index.find(heading) >= 0:
        return form._replace(probabilities=[index.find(heading)])
    decimals = [cell for cell in cells if _DECIMAL.fullmatch(cell) and cell not in names]
    if decimals and len(names) == 2:
        if names != ["0", "1"]:
            notice(
                f"'{heading}' holds the probability of '{names[1]}'. Check that the competition means that."
            )
        return form._replace(probabilities=[1])
    if fractions := [cell for cell in decimals if not float(cell).is_integer()]:
        raise InputError(
            f"{table.location} has {fractions[0]} under '{heading}', which is no class. For the probability "
            "of one class, head the column with its name. For the likeliest class, put any class there."
        )
    if is_numbers and len(names) == 2:
        notice(
            f"'{heading}' holds classes, as {table.location} seems to. If the competition scores "
            "probabilities, as under AUC or log loss, put 0.5 in that column of the sample."
        )
    return form._replace(by_name=bool(cells) and whole_number(cells[0].split()[0]) is None)


def write_submission(
    out: PathLike,
    ids: Sequence[str],
    fused: ClassOutputs,
    classes: Mapping[int, str],
    sample: SampleSubmission,
) -> None:
    """A competition's scorer reads it, so ids stay as they are, even those that start like a formula."""
    if sample.probabilities is None:
        cells = [submission_name(name) if sample.by_name else number for number, name in classes.items()]
        values = np.array(cells, object)[fused.label, None]
    elif fused.probabilities is None:
        raise InputError(
            "The sample submission asks for probabilities, and this team's one member gives none. Import "
            "its probabilities, and choose again."
        )
    else:
        values = fused.probabilities[:, sample.probabilities]
    write_rows(out, sample.header, ([image, *row] for image, row in zip(ids, values, strict=True)))
