"""The images that an output must have a row for: a competition's sample submission, or a list of ids."""

from typing import NamedTuple

from ..files.delimited import find_header
from ..files.frames import Frame, Input, open_input
from ..files.table import is_text, read_table
from .image_columns import IMAGE
from .metadata import read_ids
from .writers import KAGGLE_HEADER

_PREDICTIONS = "predictionstring"


class Submission(NamedTuple):
    """``header`` has the names of the id column and the predictions column."""

    ids: list[str]
    header: tuple[str, str] = KAGGLE_HEADER


def _is_header(keys: list[str]) -> bool:
    return len(keys) > 1 and _PREDICTIONS in keys


def read_submission(ids: Input) -> Submission:
    """Competitions name their id column as they like, so it is the one beside ``PredictionString``."""
    source = open_input(ids, "ids")
    if isinstance(source, Frame) or not is_text(source) or not find_header(source, _is_header):
        return Submission(read_ids(ids))
    table = read_table(source, _is_header, "an id column and a PredictionString column")
    predictions, images = table.keys.index(_PREDICTIONS), table.find(IMAGE)
    if images is None:  # A column without a name is the row number that pandas writes.
        images = next((i for i, key in enumerate(table.keys) if key and i != predictions), 0)
    header = table.headings[images], table.headings[predictions]
    return Submission(list(dict.fromkeys(table.texts(images))), header)
