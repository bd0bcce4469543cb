"""The one place that decides how a file's image ids, boxes, labels and scores are read."""

from typing import NamedTuple

import numpy as np
from msgspec import UNSET

from ...data.errors import InputError, count
from ...data.names import image_key, nameless
from ...files.notes import Notes
from ...importing.importer import spelled_as_in
from ..data import Detections, Reading
from ..formats.raw import RawBoxes, ReadOptions
from ..formats.text import SAVE_CONF
from .agreement import Context
from .apply import detections_from, refuse_unsized, unsized_images
from .image_ids import refuse_collisions
from .infer_angles import infer_angles
from .infer_boxes import BY_FILE_NAME, BY_ID, better_resizing, infer_box_format
from .infer_labels import infer_numbering

#: Scores from 0 up to a highest one in this range are percentages. Margins and logits stay below it.
_PERCENT = (20, 100)
#: For the polygons on an image that is left out.
_ANY_SIZE = 1000
_WITH_COLUMNS = ("table", "kaggle", "image-json")


class ReadResult(NamedTuple):
    """A file's detections, and how they were read.

    Attributes:
        images: The images that the file mentions, as the truth spells them.
        exact: These are all that the model was run on.
        known: The classes that the model knows, or None for all of the truth's.
        without_truth: How many of the images the truth lacks.
        misread: A notice has said why its mAP will be too low.
    """

    detections: Detections
    reading: Reading
    images: list[str]
    exact: bool
    known: list[str] | None
    notes: Notes
    without_truth: int
    misread: bool


def _score_scale(scores: np.ndarray) -> float:
    """100 for what look like percentages, otherwise 1."""
    return 100.0 if len(scores) and scores.min() >= 0 and _PERCENT[0] < scores.max() <= _PERCENT[1] else 1.0


def _refuse_track_ids(rows: RawBoxes, options: ReadOptions, prior: Reading | None) -> None:
    """Whole percentages repeat within an image sooner or later. Track ids never do."""
    if rows.format != "yolo" or options.score_scale or (prior and prior.score_scale != 1):
        return
    if rows.scores.max(initial=0) > 1 and not (rows.scores % 1).any():
        distinct = len(np.unique(np.column_stack([rows.image, rows.scores]), axis=0))
        if distinct == len(rows) or rows.scores.max() > _PERCENT[1]:
            raise InputError(
                f"{rows.location}: its lines end in whole numbers that look like track ids, not scores. "
                f"{SAVE_CONF} If they are percentages, pass --score-scale 100."
            )


def infer_reading(rows: RawBoxes, context: Context) -> ReadResult:
    """Read ``rows`` as the user says, and otherwise as the truth supports."""
    truth, options, _, prior, notice = context
    boxes_read = infer_angles(infer_box_format(rows, context), context)
    _refuse_track_ids(boxes_read.rows, options, prior)
    for text in boxes_read.rows.notes.notices:
        notice(text)
    labels_read = infer_numbering(boxes_read, context)
    rows, found, scale = boxes_read.rows, boxes_read.found, boxes_read.scale
    spellings = rows.named_images if boxes_read.matching == BY_FILE_NAME else rows.images
    refuse_collisions(rows.location, spellings, found)
    images = spelled_as_in(truth, spellings, found)

    # An image without truth is kept for later. It is dropped if its size is needed and unknown, or if it
    # was matched by file name and its id is that of another image in the truth.
    dropped = np.zeros(len(images), bool)
    if scale is not None:
        dropped = unsized_images(rows, scale)
        refuse_unsized(rows, dropped & (found >= 0), "Pass --sizes with the folder of images, or a table.")
        if dropped.any():
            notice(
                f"left out {count(int(dropped.sum()), 'image')} without truth or size. --sizes keeps them."
            )
    if boxes_read.matching != BY_ID and (clash := (found < 0) & (truth.images.find_all(images) >= 0)).any():
        notice(f"left out {count(int(clash.sum()), 'image')} whose file the truth does not list.")
        dropped |= clash
    unscored = {image_key(images[i]) for i in np.flatnonzero((found < 0) & ~dropped)}
    misread = bool(len(rows) and (found < 0).all())
    if misread:
        unscored = set()
    elif not boxes_read.resized and prior is None and (resizing := better_resizing(boxes_read, truth)):
        misread = True
        notice(
            "boxes fit the truth far better as those of a resized input than as those of the image itself. "
            f"They are scored as they are: import again with --replace --resized {resizing} to undo it, "
            "after checking that size against the model's."
        )

    segmenter = rows.from_masks
    channels = [
        "background" if i == rows.background else labels_read.table.get(str(i)) or nameless(i)
        for i in range(rows.channels or 0)
    ]
    background = None if rows.background is None else "background" if channels else str(rows.background)
    # A model that gave percentages before still does when an attack leaves it only low scores.
    earlier = prior.score_scale if prior and prior.format == rows.format and prior.score_scale != 1 else None
    reading = Reading(
        format=rows.format,
        matching=boxes_read.matching,
        box_format=boxes_read.layout,
        declared=rows.box_format,
        normalized=boxes_read.normalized or bool(segmenter and scale is not None and (scale != 1).any()),
        score_scale=options.score_scale or earlier or _score_scale(rows.scores),
        numbering=labels_read.numbering,
        labels=labels_read.table,
        min_pixels=options.min_pixels if segmenter else None,
        background=background,
        channels=channels or None,
        resized=str(boxes_read.resized) if boxes_read.resized else UNSET,
        columns=(rows.format in _WITH_COLUMNS and options.roles.by_heading) or UNSET,
        angle=boxes_read.angle or UNSET,
    )
    if boxes_read.normalized and options.normalized is None:
        notice("coordinates are in 0-1, and are scaled by each image's size. --pixels overrides this.")
    if reading.score_scale != 1 and options.score_scale is None:
        notice(
            f"scores are in 0-{reading.score_scale:g}, and are scaled to 0-1. --score-scale overrides this."
        )
    sizes = np.where(dropped[:, None] & (boxes_read.sizes == 0), _ANY_SIZE, boxes_read.sizes)
    detections = detections_from(rows, reading, images, labels_read.names, scale, sizes, notice)
    if dropped.any():
        detections = detections.take(~dropped[rows.image])
    kept = list(dict.fromkeys(images[i] for i in np.flatnonzero(~dropped)))
    return ReadResult(
        detections, reading, kept, rows.exact, labels_read.known, rows.notes, len(unscored), misread
    )
