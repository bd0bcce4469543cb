"""Deciding where a file's boxes are: on which images, in which layout and in which units."""

from collections.abc import Callable
from typing import NamedTuple, cast, get_args

import numpy as np

from ...data.errors import InputError
from ...data.names import UNKNOWN, lookup
from ...data.options import BoxFormat
from ..data import BoxTruth, Reading
from ..formats.layouts import LAYOUT_WORDS, looks_normalized, to_boxes
from ..formats.raw import FORMATS, ImageSizes, RawBoxes, ReadOptions
from ..formats.resizing import Resizing
from .agreement import Overlaps, TruthSample, sign_test
from .apply import recorded_layout, scale_of

BY_ID, BY_STEM, BY_FILE_NAME = "id", "id as a file name", "file name"
#: The share of sampled boxes that must lie on objects to overrule the format, or an earlier reading.
_FLOOR, _FLOOR_OVER_PRIOR = 0.05, 0.25


class BoxReading(NamedTuple):
    """One way to put a file's boxes on the truth's images.

    Attributes:
        matching, found: How images are matched, and the position of each among the truth's.
        scale: As ``scale_of`` gives it.
        sizes: Each image's width and height, or 0.
    """

    rows: RawBoxes
    layout: BoxFormat
    normalized: bool
    matching: str
    found: np.ndarray
    scale: np.ndarray | None
    sizes: np.ndarray
    resized: Resizing | None

    def boxes(self, sample: np.ndarray) -> np.ndarray:
        """The corners of some rows, in their images' pixels."""
        values, image = self.rows.values[sample], self.rows.image[sample]
        if self.resized:
            return self.resized.undo(values, self.layout, self.normalized, self.sizes[image])[0]
        return to_boxes(values, self.layout, None if self.scale is None else self.scale[image])[0]

    def overlaps(self, truth_sample: TruthSample, sample: np.ndarray) -> Overlaps:
        return truth_sample.overlaps(self.boxes(sample), self.found[self.rows.image[sample]])


def _matchings(rows: RawBoxes, truth: BoxTruth) -> dict[str, np.ndarray]:
    """The distinct ways to match the images, the one that matches most first."""
    ways = {BY_ID: truth.images.find_all(rows.images)}
    if any(truth.file_names):
        # Ultralytics writes a file's stem as the id, and the truth may give that number to another image.
        files = truth.images.by_file_name
        if rows.file_names:
            ways = {BY_FILE_NAME: files.find_all(rows.file_names.get(i) or i for i in rows.images), **ways}
        ways[BY_STEM] = files.find_all(rows.images)
    elif rows.file_names:
        ways[BY_FILE_NAME] = truth.images.find_all(rows.file_names.get(i) or i for i in rows.images)
    distinct: dict[bytes, str] = {}
    for way in sorted(ways, key=lambda way: -int((ways[way] != UNKNOWN).sum())):
        if not distinct or (ways[way] >= 0).any():
            distinct.setdefault(ways[way].tobytes(), way)
    return {way: ways[way] for way in distinct.values()}


def _layouts(rows: RawBoxes, options: ReadOptions, prior: Reading | None) -> list[BoxFormat]:
    if rows.from_masks:
        return ["xyxy"]
    if options.box_format:
        return [cast(BoxFormat, options.box_format)]
    declared = recorded_layout(rows, prior) if prior else rows.box_format
    return list(dict.fromkeys([declared, *get_args(BoxFormat)]))


def _sizes(rows: RawBoxes, truth: BoxTruth, found: np.ndarray, given: ImageSizes) -> np.ndarray:
    sizes = rows.image_sizes(given)
    known = lookup(truth.image_sizes, found, 0)
    sizes = np.where(known.all(axis=1, keepdims=True), known, sizes)
    if truth.is_normalized:
        return np.ones_like(sizes)
    sized = sizes.all(axis=1)
    if rows.map_sizes is not None and (sizes == rows.map_sizes)[sized].all():
        return rows.map_sizes  # no map is known to differ from its image in size
    return sizes


def infer_box_format(
    rows: RawBoxes,
    truth: BoxTruth,
    options: ReadOptions,
    sizes: ImageSizes,
    prior: Reading | None,
    notice: Callable[[str], None],
) -> BoxReading:
    """The format's own reading, unless another puts clearly more of the top-scored boxes on objects."""
    truth_sample, ways = TruthSample(truth), _matchings(rows, truth)
    anywhere = np.max(list(ways.values()), axis=0)[rows.image]
    variants = [rows, rows.alternative] if rows.alternative else [rows]
    variants.sort(key=lambda variant: prior is None or variant.format != prior.format)
    resized = options.resized or (Resizing.parse(prior.resized) if prior and prior.resized else None)
    if resized and (rows.from_masks or truth.is_normalized):
        cause = (
            "its maps must be stretched over their images"
            if rows.from_masks
            else "the truth has no image sizes"
        )
        raise InputError(f"{rows.location}: --resized cannot be undone, since {cause}.")
    candidates, hits = [], []
    for variant in variants:
        sample = truth_sample.sample(variant.scores, anywhere)
        normalized = looks_normalized(variant.values) if options.normalized is None else options.normalized
        normalized &= not variant.from_masks
        for matching, found in ways.items():
            image_sizes = _sizes(variant, truth, found, sizes)
            scale = scale_of(variant, normalized or bool(resized), image_sizes)
            for layout in _layouts(variant, options, prior):
                candidates.append(
                    BoxReading(variant, layout, normalized, matching, found, scale, image_sizes, resized)
                )
                hits.append(candidates[-1].overlaps(truth_sample, sample).hits())
    hits = [hit[: min(map(len, hits))] for hit in hits]
    choice = sign_test(
        hits, int(np.argmax([hit.sum() for hit in hits])), _FLOOR_OVER_PRIOR if prior else _FLOOR
    )
    chosen = candidates[choice.chosen]

    if chosen.scale is None and len(rows) and options.normalized is None and truth.is_normalized:
        raise InputError(
            f"{rows.location}: boxes are in pixels, but the truth is in 0-1 and has no image sizes. "
            "Import the truth again with --sizes and the folder of images."
        )
    if chosen.layout != chosen.rows.box_format and not options.box_format:
        notice(
            f"boxes are read as {LAYOUT_WORDS[chosen.layout]}, "
            f"not as {LAYOUT_WORDS[chosen.rows.box_format]}, "
            f"{'as the truth shows' if choice.chosen else 'as before'}. --box-format overrides this."
        )
    if len(ways) > 1 and chosen.matching != BY_ID:
        notice(f"images are matched by {chosen.matching}, which fits the truth better than by id.")
    if choice.doubt is not None:
        other = candidates[choice.doubt]
        flag = (
            f"--box-format {other.layout}" if other.rows is chosen.rows else f"--format {other.rows.format}"
        )
        if other.rows.format not in FORMATS:
            flag = "a table in place of the text files"
        if other.matching != chosen.matching:
            flag = "file names in place of image ids"
        notice(f"too few boxes to be sure of their layout. They would fit the truth better with {flag}.")
    return chosen
