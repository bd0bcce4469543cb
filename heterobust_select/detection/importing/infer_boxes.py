"""Deciding where a file's boxes are: on which images, in which layout and units, and whether resized."""

from collections.abc import Iterator
from functools import cache, partial
from typing import NamedTuple, cast, get_args

import numpy as np

from ...data.errors import InputError
from ...data.names import UNKNOWN, lookup
from ...data.options import BoxFormat
from ..data import BoxTruth, Reading
from ..formats.layouts import LAYOUT_WORDS, RESIZING_KINDS, Resizing, looks_normalized, to_boxes
from ..formats.outlined import ANGLES
from ..formats.raw import FORMATS, ImageSizes, RawBoxes, ReadOptions
from ..formats.text import can_be_corners
from ..shapes.rotated import RotatedBoxes
from .agreement import Context, TruthSample, sign_test
from .apply import recorded_layout, scale_of

BY_ID, BY_STEM, BY_FILE_NAME = "id", "id as a file name", "file name"
#: The share of sampled boxes that must lie on objects to overrule the format, or an earlier reading.
_FLOOR, _FLOOR_OVER_PRIOR = 0.05, 0.25
#: Input sizes in common use. The file's own largest coordinates are tried too.
_SIDES = (
    224,
    256,
    300,
    320,
    384,
    416,
    448,
    480,
    512,
    576,
    608,
    640,
    672,
    768,
    800,
    896,
    960,
    1024,
    1280,
    1536,
)
#: Networks take inputs whose sides are multiples of this.
_STRIDE = 32
_BOXES_TO_RESIZE = 300
#: A small change of scale leaves boxes on their objects at the first IoU, so a stricter one is tested too.
_IOUS = (0.5, 0.8)
#: The share of tests that a reading must pass to be believed.
_RESIZING_FLOOR = 0.2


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
    angle: str | None = None

    def boxes(self, sample: np.ndarray) -> np.ndarray:
        """The corners of the upright boxes around some rows, in their images' pixels."""
        return self.rotated(sample).boxes if self.angle else self._unturned(sample)

    def rotated(self, sample: np.ndarray) -> RotatedBoxes:
        """Some rows of a file with angles."""
        assert self.angle and self.rows.outlines and self.rows.outlines.angles is not None
        return RotatedBoxes.from_angles(
            self._unturned(sample), ANGLES[self.angle] * self.rows.outlines.angles[sample]
        )

    def _unturned(self, sample: np.ndarray) -> np.ndarray:
        values, image = self.rows.values[sample], self.rows.image[sample]
        if self.resized:
            return self.resized.undo(values, self.layout, self.normalized, self.sizes[image])[0]
        return to_boxes(values, self.layout, None if self.scale is None else self.scale[image])[0]

    def overlaps(self, truth_sample: TruthSample, sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return truth_sample.overlaps(self.boxes(sample), self.found[self.rows.image[sample]])


def _matchings(rows: RawBoxes, truth: BoxTruth) -> dict[str, np.ndarray]:
    """The distinct ways to match the images, the one that matches most first."""
    ways = {BY_ID: truth.images.find_all(rows.images)}
    if any(truth.file_names):
        # Ultralytics writes a file's stem as the id, and the truth may give that number to another image.
        files = truth.images.by_file_name
        if rows.file_names:
            ways = {BY_FILE_NAME: files.find_all(rows.named_images), **ways}
        ways[BY_STEM] = files.find_all(rows.images)
    elif rows.file_names:
        ways[BY_FILE_NAME] = truth.images.find_all(rows.named_images)
    distinct: dict[bytes, str] = {}
    for way in sorted(ways, key=lambda way: -int((ways[way] != UNKNOWN).sum())):
        if not distinct or (ways[way] >= 0).any():
            distinct.setdefault(ways[way].tobytes(), way)
    return {way: ways[way] for way in distinct.values()}


def _layouts(rows: RawBoxes, options: ReadOptions, prior: Reading | None) -> list[BoxFormat]:
    if rows.from_masks or (rows.outlines and rows.outlines.angles is None):
        return ["xyxy"]
    if options.box_format:
        return [cast(BoxFormat, options.box_format)]
    declared = recorded_layout(rows, prior) if prior else rows.box_format
    # The layout of boxes with angles is judged together with those.
    return list(dict.fromkeys([declared, *(() if rows.outlines else get_args(BoxFormat))]))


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


def infer_box_format(rows: RawBoxes, context: Context) -> BoxReading:
    """The format's own reading, unless another puts clearly more of the top-scored boxes on objects."""
    truth, options, sizes, prior, notice = context
    truth_sample = TruthSample(truth)
    ways = _matchings(rows, truth)
    anywhere = np.max(list(ways.values()), axis=0)[rows.image]
    variants = [rows, rows.alternative] if rows.alternative else [rows]
    variants.sort(key=lambda variant: prior is None or variant.format != prior.format)
    resized = options.resized or (Resizing.parse(prior.resized) if prior and prior.resized else None)
    if resized and (rows.from_masks or truth.is_normalized):
        cause = "the truth has no image sizes"
        if rows.from_masks:
            cause = "its maps must be stretched over their images"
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
                read = BoxReading(variant, layout, normalized, matching, found, scale, image_sizes, resized)
                on_objects, _ = read.overlaps(truth_sample, sample)
                candidates.append(read)
                hits.append(np.bincount(on_objects, minlength=len(sample)) > 0)
    hits = [hit[: min(map(len, hits))] for hit in hits]
    best = int(np.argmax([hit.sum() for hit in hits]))
    verdict = sign_test(hits[best], hits[0], _FLOOR_OVER_PRIOR if prior else _FLOOR)
    first = candidates[0]
    is_unsaid = first.layout == "xyxy" and not (
        prior or options.box_format or rows.from_masks or rows.outlines
    )
    if verdict != "better" and is_unsaid and not can_be_corners(first.rows.values):
        # As for the truth, x, y, width, height then takes the place of corners, unless it fits worse.
        best = max((1, best), key=lambda i: hits[i].sum())
        verdict = "better" if best else verdict
    chosen = candidates[best if verdict == "better" else 0]

    if chosen.scale is None and len(rows) and options.normalized is None and truth.is_normalized:
        raise InputError(
            f"{rows.location}: boxes are in pixels, but the truth is in 0-1 and has no image sizes. "
            "Import the truth again with --sizes and the folder of images."
        )
    if chosen.layout != chosen.rows.box_format and not options.box_format:
        notice(
            f"boxes are read as {LAYOUT_WORDS[chosen.layout]}, "
            f"not as {LAYOUT_WORDS[chosen.rows.box_format]}, "
            f"{'as the truth shows' if verdict == 'better' else 'as before'}. --box-format overrides this."
        )
    if len(ways) > 1 and chosen.matching != BY_ID:
        notice(f"images are matched by {chosen.matching}, which fits the truth better than by id.")
    if verdict == "doubtful":
        other = candidates[best]
        if other.matching != chosen.matching:
            flag = "file names in place of image ids"
        elif other.rows.format not in FORMATS:
            flag = "a table in place of the text files"
        elif other.rows is chosen.rows:
            flag = f"--box-format {other.layout}"
        else:
            flag = f"--format {other.rows.format}"
        notice(f"too few boxes to be sure of their layout. They would fit the truth better with {flag}.")
    return chosen


def _likely_resizings(extent: np.ndarray, normalized: bool) -> Iterator[Resizing]:
    """The resizings under which boxes that reach to ``extent``, in x and y, would roughly fill the input."""
    if normalized:  # only the padding matters, not the size
        yield from (Resizing(kind, 640, 640) for kind in ("letterbox", "longest"))
        return
    reach = extent.max()
    width, height = (max(_STRIDE, _STRIDE * round(side / _STRIDE)) for side in extent.tolist())
    sides = {max(width, height), *(side for side in _SIDES if 0.85 * reach <= side <= 1.3 * reach)}
    for side in sorted(sides):
        yield from (Resizing(kind, side, side) for kind in RESIZING_KINDS if kind != "shortest")
    yield from (Resizing("shortest", side, side) for side in _SIDES if 0.5 * reach <= side <= reach)
    yield from (Resizing(kind, width, height) for kind in ("stretch", "letterbox"))


def better_resizing(read: BoxReading, truth: BoxTruth) -> Resizing | None:
    """A resizing whose undoing puts clearly more of the top-scored boxes on objects, if there is one."""
    rows, sample = read.rows, TruthSample(truth)
    image = np.where(read.sizes.all(axis=1), read.found, -1)[rows.image]
    top = sample.sample(rows.scores, image)[:_BOXES_TO_RESIZE]
    if rows.from_masks or truth.is_normalized or not len(top):
        return None
    pairs = sample.pairs(image[top])

    def hits(boxes: np.ndarray) -> np.ndarray:
        return (sample.best_ious(boxes, pairs)[:, None] >= _IOUS).ravel()

    as_read = hits(read.boxes(top))
    # Where hardly a box fits, the layout could not be judged either.
    layouts = (
        get_args(BoxFormat) if as_read.mean() < _RESIZING_FLOOR and not rows.outlines else (read.layout,)
    )
    unresized = (hits(read._replace(layout=layout).boxes(top)) for layout in layouts)
    as_read = max(unresized, key=np.count_nonzero)

    def undone(layout: BoxFormat, resizing: Resizing) -> np.ndarray:
        return read._replace(layout=layout, resized=resizing).boxes(top)

    @cache
    def total_iou(layout: BoxFormat, resizing: Resizing) -> float:
        return float(sample.best_ious(undone(layout, resizing), pairs).sum())

    values = rows.values[top]
    extents = {layout: np.quantile(to_boxes(values, layout)[0][:, 2:], 0.99, axis=0) for layout in layouts}
    tried = (
        (layout, way) for layout in layouts for way in _likely_resizings(extents[layout], read.normalized)
    )
    layout, best = max(tried, key=lambda entry: total_iou(*entry))
    if sign_test(hits(undone(layout, best)), as_read, _RESIZING_FLOOR) != "better":
        return None
    # Boxes seldom reach the input's very edge, so the right size may be some strides away.
    while not read.normalized:
        closest = max([best, *_neighbours(best)], key=partial(total_iou, layout))
        if closest == best:
            break
        best = closest
    return best


def _neighbours(resizing: Resizing) -> list[Resizing]:
    kind, width, height = resizing
    steps = [(1, 1), (1, 0), (0, 1)] if width != height else [(1, 1)]
    sides = [(width + sign * _STRIDE * x, height + sign * _STRIDE * y) for x, y in steps for sign in (1, -1)]
    return [Resizing(kind, w, h) for w, h in sides if min(w, h) > 0]
