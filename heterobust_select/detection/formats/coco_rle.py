"""COCO results with run-length masks in place of boxes."""

from dataclasses import replace
from typing import Annotated

import msgspec
import numpy as np

from ...data.errors import InputError
from ...data.limits import INPUT_BYTES
from ...files.coco_lists import Id
from ...files.json import JsonFile
from ...files.text import as_id, require_finite, whole_number
from .alignment import components
from .coco import records_of
from .raw import RawBoxes, ReadOptions
from .segmentation import Components, background_of, boxes_of_maps

_Side = Annotated[int, msgspec.Meta(gt=0, lt=2**24)]


class _Runs(msgspec.Struct):
    size: tuple[_Side, _Side]
    counts: str | list[Annotated[int, msgspec.Meta(ge=0, lt=2**48)]]


class _Mask(msgspec.Struct):
    image_id: Id
    category_id: Id
    segmentation: _Runs
    score: float = 1.0


def _lengths(text: str) -> np.ndarray:
    """COCO's compressed run lengths, or a negative one if the text is damaged.

    A character is 48 plus six bits: five of the number, and 32 if more follow. In a number's last character
    16 is the sign. From the fourth run on, the number is the difference from the run two back.
    """
    codes = np.frombuffer(text.encode(errors="replace"), np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        return np.array([-1])
    last = np.flatnonzero(codes & 32 == 0)
    first = np.append(0, last[:-1] + 1)
    digits = last - first + 1
    if digits.max() > 9:
        return np.array([-1])
    lengths = np.add.reduceat((codes & 31) << 5 * (np.arange(len(codes)) - np.repeat(first, digits)), first)
    lengths -= (codes[last] >> 4 & 1) << 5 * digits
    for start in (1, 2):
        lengths[start::2] = np.cumsum(lengths[start::2])
    return lengths


def _decode(runs: _Runs, where: str) -> np.ndarray:
    # pycocotools' decoder accepts counts that are cut short, and has no way to read their sum.
    height, width = runs.size
    INPUT_BYTES.check(8 * height * width, where)
    lengths = _lengths(runs.counts) if isinstance(runs.counts, str) else np.array(runs.counts, np.int64)
    if (lengths < 0).any() or sum(lengths.tolist()) != height * width:
        raise InputError(f"{where}: the counts do not fill a mask of {height} x {width}. Export it again.")
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(width, height).T


def _around(mask: np.ndarray) -> np.ndarray:
    x, y = np.flatnonzero(mask.any(axis=0)), np.flatnonzero(mask.any(axis=1))
    return np.array([[x[0], y[0], x[-1] + 1, y[-1] + 1]] if len(x) else [], np.float64).reshape(-1, 4)


def read_rle(document: JsonFile, options: ReadOptions, classes: int) -> RawBoxes:
    """One mask for each image and class is a semantic segmenter's. Several are instances, one box each."""
    masks, lists = records_of(document, _Mask)
    require_finite(
        np.array([mask.score for mask in masks]), lambda i: f"{document.location}, row {i + 1}, score"
    )
    own = lists.class_names(document.location)
    background = background_of(replace(options, class_names=options.class_names or own), None, classes, None)
    instances = len({(mask.image_id, mask.category_id) for mask in masks}) < len(masks)
    maps = []
    for row, mask in enumerate(masks, 1):
        pixels, label = _decode(mask.segmentation, f"{document.location}, row {row}"), as_id(mask.category_id)
        edges = _around(pixels) if instances else components(pixels, None, options.min_pixels)[0]
        if background is not None and whole_number(label) == background:
            edges = edges[:0]
        found = (edges, np.full(len(edges), mask.score), np.array([label] * len(edges), object))
        maps.append(Components(as_id(mask.image_id), pixels.shape[::-1], *found))
    rows = boxes_of_maps("rle", document.location, maps, None, background)
    return replace(rows, class_names=own, file_names=lists.file_names(), sizes=lists.sizes())
