"""What classifiers' libraries and pandas give in memory, where that names its classes or its images."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

import numpy as np

from ...data.arrays import as_array
from ...data.errors import InputError, some, warn
from ...files.text import as_id


def _one_result(result: Any) -> dict[str, float] | None:
    if getattr(result, "probs", None) is not None and hasattr(result, "names"):  # Ultralytics
        return {str(i): score for i, score in enumerate(as_array(result.probs.data).tolist())}
    if hasattr(result, "class_id") and getattr(result, "confidence", None) is not None:  # supervision
        return dict(zip(map(as_id, result.class_id.tolist()), result.confidence.tolist(), strict=True))
    if isinstance(result, list) and result and isinstance(result[0], Mapping):  # transformers' pipeline
        is_scored = all(row.keys() >= {"label", "score"} and isinstance(row["score"], Real) for row in result)
        scores = {as_id(row["label"]): row["score"] for row in result} if is_scored else {}
        return scores if len(scores) == len(result) else None
    return None


def scores_by_class(output: Any) -> list[dict[str, float]] | None:
    """Each image's probability of some or all classes, from a library's result or a list of them."""
    if hasattr(output, "columns"):
        return None
    if one := _one_result(output):
        return [one]
    if not (isinstance(output, list) and output and _one_result(output[0])):
        return None
    return [_one_result(result) or {} for result in output]


def _row_ids(output: Any) -> list[str] | None:
    """The images of a DataFrame or Series, unless its index only counts rows or has repeats."""
    if not hasattr(output, "iloc"):
        return None
    ids = list(
        map(as_id, output["image_id"] if "image_id" in getattr(output, "columns", ()) else output.index)
    )
    return ids if len(set(ids)) == len(ids) and ids != list(map(str, range(len(ids)))) else None


def row_orders(batches: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """For each batch that names the first one's images in another order, its rows in that order."""
    ids = {name: own for name, batch in batches.items() if (own := _row_ids(batch))}
    first = next(iter(ids), "")
    position = {image: row for row, image in enumerate(ids.get(first, ()))}
    orders = {}
    for name, own in ids.items():
        others = [image for image in own if image not in position]
        if 0 < len(others) < len(own):
            raise InputError(
                f"'{name}' has images that '{first}' lacks: {some(others, 3)}. Give both the same."
            )
        if not others and (np.diff(rows := [position[image] for image in own]) < 0).any():
            orders[name] = np.argsort(rows)
    if orders and (unnamed := [name for name in batches if name not in ids]):
        raise InputError(
            f"{some(orders)} and {first} have their images in different orders, and the rows of "
            f"{some(unnamed)} name none. Give all in one order."
        )
    if orders:
        warn(f"The rows of {some(orders)} are ordered unlike those of {first}, which the result follows.")
    return orders
