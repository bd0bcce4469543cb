"""Algorithm 2: a semantic segmenter's output as detections, one for each connected component."""

import numpy as np
from scipy import ndimage

from ...data.options import MIN_PIXELS
from ...files.coco_lists import Size

_EIGHT_NEIGHBOURS = np.ones((3, 3), bool)


def components(mask: np.ndarray, scores: np.ndarray | None, min_pixels: int) -> tuple[np.ndarray, np.ndarray]:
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


def align_labels(
    labels: np.ndarray, scores: np.ndarray | None, skipped: tuple[int | None, ...], min_pixels: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """``(xyxy, scores, classes)`` in the pixels of an (H, W) map. ``scores`` is (C, H, W), if known."""
    present, pixels = np.unique(labels, return_counts=True)
    classes = [int(c) for c in present[pixels >= min_pixels] if c not in skipped]
    found = [components(labels == c, None if scores is None else scores[c], min_pixels) for c in classes]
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
    edges, means, channels = align_labels(scores.argmax(axis=0), scores, (background,), min_pixels)
    return edges * np.tile(np.divide(image, scores.shape[:0:-1]), 2), means, channels
