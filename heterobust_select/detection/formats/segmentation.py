"""A segmenter's output as detections: score maps, label maps and COCO's run-length masks.

By Algorithm 2, each connected component of a class is one detection.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Annotated, NamedTuple

import msgspec
import numpy as np
from scipy import ndimage, special

from ...data.errors import InputError, some, unknown
from ...data.limits import INPUT_BYTES
from ...data.names import class_key
from ...data.options import MIN_PIXELS
from ...files.archives import File, stem, unzipped
from ...files.arrays import read_array
from ...files.images import Size, open_image
from ...files.json import Id, JsonFile
from ...files.paths import suffix
from ...files.text import as_id, require_finite, whole_number
from .coco import records_of
from .layouts import UPRIGHT_HULL
from .raw import RawBoxes, ReadOptions, factorize
from .text import image_names

_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)
_KEYS = ("scores", "probs", "probabilities", "logits", "softmax", "labels", "mask", "arr_0")
_BACKGROUND = ("background", "bg", "void", "unlabeled", "unlabelled")
#: Label maps mark pixels without a class with this.
_VOID = 255
_Side = Annotated[int, msgspec.Meta(gt=0, lt=2**24)]


def _components(
    mask: np.ndarray, scores: np.ndarray | None, min_pixels: int
) -> tuple[np.ndarray, np.ndarray]:
    """The outer edges (N, 4) of a mask's large components, and the mean of ``scores`` (or 1) over each."""
    parts, number = ndimage.label(mask, _EIGHT_NEIGHBOURS)
    part = parts[mask] - 1
    pixels = np.bincount(part, minlength=number)
    large = np.flatnonzero(pixels >= min_pixels)
    if not len(large):
        return np.empty((0, 4)), np.empty(0)
    spans = ndimage.find_objects(parts)
    edges = [(spans[i][1].start, spans[i][0].start, spans[i][1].stop, spans[i][0].stop) for i in large]
    sums = pixels if scores is None else np.bincount(part, scores[mask].astype(np.float64), number)
    return np.array(edges, np.float64), sums[large] / pixels[large]


def _align_labels(
    labels: np.ndarray, scores: np.ndarray | None, skipped: tuple[int | None, ...], min_pixels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``(xyxy, scores, classes)`` in the pixels of an (H, W) map. ``scores`` is (C, H, W), if known."""
    present, pixels = np.unique(labels, return_counts=True)
    classes = [int(c) for c in present[pixels >= min_pixels] if c not in skipped]
    found = [_components(labels == c, None if scores is None else scores[c], min_pixels) for c in classes]
    return (
        np.concatenate([np.empty((0, 4)), *(edges for edges, _ in found)]),
        np.concatenate([np.empty(0), *(means for _, means in found)]),
        np.repeat(np.array(classes, np.int64), [len(means) for _, means in found]),
    )


def align(
    scores: np.ndarray, image: Size, background: int | None = 0, min_pixels: int = MIN_PIXELS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``(xyxy, scores, channels)`` from (C, H, W) probabilities that are stretched over the image.

    Args:
        image: The image's width and height.
        background: The channel that gives no detections, if there is one.
        min_pixels: The smallest component, in the map's pixels.
    """
    edges, means, channels = _align_labels(scores.argmax(axis=0), scores, (background,), min_pixels)
    return edges * np.tile(np.divide(image, scores.shape[:0:-1]), 2), means, channels


class _MapBoxes(NamedTuple):
    """One map's components. ``map_size`` is the map's width and height."""

    image: str
    map_size: tuple[int, int]
    edges: np.ndarray
    scores: np.ndarray
    labels: np.ndarray


def background_of(
    options: ReadOptions, channels: int | None, classes: int, default: int | None = 0
) -> int | None:
    """The channel that gives no detections. ``classes`` is the number of the truth's classes."""
    numbers = {class_key(name): number for number, name in (options.class_names or {}).items()}
    given = options.background
    if given is None:
        named = next((numbers[name] for name in _BACKGROUND if name in numbers), None)
        one_each = channels == (len(options.class_names or ()) or classes)
        return named if named is not None or one_each else default
    number = numbers.get(class_key(given), whole_number(given))
    if number is None and given.lower() != "none":
        if numbers or class_key(given) not in _BACKGROUND:
            raise unknown("--background", given, [*(options.class_names or {}).values(), "none", "a number"])
        return 0
    if channels and number is not None and not 0 <= number < channels:
        raise InputError(
            f"--background is {given}, but the maps have the channels 0-{channels - 1}. Give one."
        )
    return number


def _boxes_of_maps(
    kind: str, location: str, maps: list[_MapBoxes], channels: int | None, background: int | None
) -> RawBoxes:
    map_sizes = {found.image: found.map_size for found in maps}
    images, image = factorize([found.image for found in maps for _ in found.scores], map_sizes)
    labels, label = factorize([label for found in maps for label in found.labels.tolist()])
    if len(images) < len(map_sizes) or any(map_sizes[found.image] != found.map_size for found in maps):
        raise InputError(f"{location} has maps of different sizes for one image. Give each image one map.")
    return RawBoxes(
        format=kind,
        location=location,
        images=images,
        labels=labels,
        image=image,
        label=label,
        values=np.concatenate([np.empty((0, 4)), *(found.edges for found in maps)]),
        scores=np.concatenate([np.empty(0), *(found.scores for found in maps)]),
        box_format="xyxy",
        exact=kind != "rle",
        map_sizes=np.array(list(map_sizes.values()), np.float64).reshape(-1, 2),
        channels=channels,
        background=background,
    )


def _numeric_array(file: File) -> np.ndarray:
    values = read_array(file)
    if values.dtype.kind not in "buif":
        raise InputError(f"{file.location} does not hold plain numbers. Save it again.")
    return values


def _arrays(file: File, image: str) -> Iterator[tuple[str, np.ndarray]]:
    """The maps of one file, each with its image. An ``.npz`` may hold one map under each image's id."""
    if file.content.startswith(b"\x89PNG") or suffix(file.name) == ".png":
        with open_image(file.content, file.location) as picture:
            picture.verify()  # decoding alone skips the checksums
        with open_image(file.content, file.location) as picture:
            INPUT_BYTES.check(picture.width * picture.height * 4, file.location)
            pixels = np.asarray(picture)
        if pixels.ndim == 3 and (pixels[..., :3] != pixels[..., :1]).any():
            raise InputError(f"{file.location} is in colour. Save class numbers as a grey or palette PNG.")
        yield image, pixels if pixels.ndim == 2 else pixels[..., 0]
    elif file.content.startswith(b"PK"):
        members = {stem(member.name): member for member in unzipped(file)}
        usual = [key for key in _KEYS if key in members] or (list(members) if len(members) == 1 else [])
        for name, member in [(image, members[usual[0]])] if usual else members.items():
            yield name, _numeric_array(member)
    else:
        yield image, _numeric_array(file)


def _probabilities(values: np.ndarray, location: str, expected: int) -> np.ndarray:
    """(C, H, W) in 0-1, from probabilities, bytes or logits, with the channels first or last."""
    first, _, last = values.shape
    first_fits, last_fits = (side in (expected, expected + 1) for side in (first, last))
    channels_last = last < first if first_fits == last_fits else last_fits
    if channels_last:
        values = values.transpose(2, 0, 1)
    if values.dtype == np.uint8:
        values = values / np.float32(255 if values.max() > 1 else 1)
    elif not np.isfinite(values).all():
        raise InputError(f"{location} holds NaN or infinity. Mend its source, or remove it.")
    elif values.min() < 0 or values.max() > 1.001:
        logits = values.astype(np.float32 if values.itemsize <= 4 else np.float64)
        logits = np.concatenate([np.zeros_like(logits), logits]) if len(logits) == 1 else logits
        with np.errstate(over="ignore"):
            values = special.softmax(logits, axis=0)
    elif values.max() > 1:  # rounding
        values = np.minimum(values, 1)
    return np.concatenate([1.0 - values, values]) if len(values) == 1 else values


def read_maps(
    files: Iterable[File], names: list[str], location: str, options: ReadOptions, classes: int
) -> RawBoxes:
    """Score maps or label maps, one at a time. A label map has no scores, so each detection gets 1."""
    images = dict(zip(names, image_names(names), strict=True))
    maps: list[_MapBoxes] = []
    channels, background = None, None
    for file in files:
        for image, values in _arrays(file, images[file.name]):
            values = values[0] if values.ndim == 4 and len(values) == 1 else values
            if values.ndim not in (2, 3) or not values.size:
                raise InputError(
                    f"{file.location} has the shape {values.shape}. Save (classes, height, width)."
                )
            if values.ndim == 3 and len(values) == 1 and values.dtype.kind != "f":
                values = values[0]
            scores = None
            if values.ndim == 3 or (values.dtype.kind == "f" and (values != values.round()).any()):
                expected = len(options.class_names or ()) or classes
                scores = _probabilities(values[None] if values.ndim == 2 else values, file.location, expected)
            found = None if scores is None else len(scores)
            if maps and found != channels:
                counts = some(number or "labels" for number in (found, channels))
                raise InputError(
                    f"{file.location} has other channels than the maps before it ({counts}). Remove it."
                )
            channels, background = found, background_of(options, found, classes)
            if scores is not None:
                labels = scores.argmax(axis=0)
            else:
                labels = np.nan_to_num(values).clip(-1, 2**31).astype(np.int64)
                if classes == 1 and not options.class_names and set(np.unique(labels)) <= {0, _VOID}:
                    labels //= _VOID  # a black and white mask
            void = scores is None and _VOID not in (options.class_names or range(classes))
            skipped = (background, -1, _VOID if void else None)
            aligned = _align_labels(labels, scores, skipped, options.min_pixels)
            maps.append(_MapBoxes(image, labels.shape[::-1], *aligned))
    if options.class_names and channels and channels - len(options.class_names) not in (0, 1):
        raise InputError(
            f"{location}: the maps have {channels} channels, but {len(options.class_names)} classes "
            "are named. Give one name for each channel."
        )
    return _boxes_of_maps("score-maps" if channels else "label-maps", location, maps, channels, background)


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


def _mask_of(runs: _Runs, where: str) -> np.ndarray:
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
    scores = np.array([mask.score for mask in masks])
    require_finite(scores, lambda i: f"{document.location}, row {i + 1}, score")
    own = lists.class_names(document.location)
    background = background_of(replace(options, class_names=options.class_names or own), None, classes, None)
    instances = len({(mask.image_id, mask.category_id) for mask in masks}) < len(masks)
    maps = []
    for row, mask in enumerate(masks, 1):
        pixels = _mask_of(mask.segmentation, f"{document.location}, row {row}")
        label = as_id(mask.category_id)
        edges = _around(pixels) if instances else _components(pixels, None, options.min_pixels)[0]
        if background is not None and whole_number(label) == background:
            edges = edges[:0]
        found = (edges, np.full(len(edges), mask.score), np.array([label] * len(edges), object))
        maps.append(_MapBoxes(as_id(mask.image_id), pixels.shape[::-1], *found))
    rows = _boxes_of_maps("rle", document.location, maps, None, background)
    if instances:
        rows.notes.notices.append(UPRIGHT_HULL)
    return replace(rows, class_names=own, file_names=lists.file_names(), sizes=lists.sizes())
