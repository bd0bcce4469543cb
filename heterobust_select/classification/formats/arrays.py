"""A classifier's outputs as arrays, in a file or in memory."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ...data.arrays import plain_array
from ...data.errors import InputError, some
from ...files.arrays import UNNAMED
from ...files.notes import Notes
from ...files.text import as_id, normalize_heading
from . import columns as roles
from .table import RawOutputs

_MATRIX = (
    *("probs", "probabilities", "proba", "prob", "softmax", "logits", "scores", "outputs", "output"),
    *roles.PREDICTED,
)
IDS = ("imageids", "ids", "filenames", "files", "paths", "images", "indices", *roles.ID)
#: The names of the two arrays in ``(labels, confidence)``.
PAIR = ("prediction", "confidence")
CLASSES = ("classes", "classnames", "columns")
_CONFIDENCE = ("confidences", *roles.CONFIDENCE)


def factorize_labels(values: np.ndarray, location: str) -> tuple[list[str], np.ndarray]:
    """The distinct labels of (N,) as text, and each row's position among them."""
    missing = values == "" if values.dtype.kind == "U" else ~np.isfinite(values)
    if missing.any():
        raise InputError(
            f"{location}, row {int(missing.argmax()) + 1}: the label is NaN or missing. Mend it."
        )
    distinct, codes = np.unique(values, return_inverse=True)
    return [as_id(label) for label in distinct.tolist()], codes.astype(np.int32)


def texts_of(values: np.ndarray, rows: int, location: str) -> list[str]:
    if values.shape != (rows,):
        raise InputError(
            f"{location} has the shape {values.shape}, but ({rows},) was expected. Save it again."
        )
    return [as_id(value) for value in values.tolist()]


def find_array(arrays: Mapping[str, np.ndarray], keys: tuple[str, ...], dimensions: int) -> str | None:
    """The name of the first array of so many dimensions that is called by one of these keys."""
    fitting = {normalize_heading(name): name for name in arrays if arrays[name].ndim == dimensions}
    return next((fitting[key] for key in keys if key in fitting), None)


def _one_model(values: np.ndarray, location: str, name: str | None) -> RawOutputs:
    values = values[:, 0] if values.ndim == 3 and values.shape[1] == 1 else values
    values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    if values.ndim not in (1, 2) or not values.size or (values.ndim == 2 and values.dtype.kind == "U"):
        raise InputError(
            f"{location} has the shape {values.shape}. Give (images, classes) probabilities or logits, or "
            "(images,) labels."
        )
    if values.ndim == 2:
        return RawOutputs(location, name, matrix=values)
    if values.dtype.kind == "f" and (values != values.round())[np.isfinite(values)].any():
        return RawOutputs(location, name, matrix=values[:, None])
    labels, codes = factorize_labels(values, location)
    return RawOutputs(location, name, labels=labels, codes=codes)


def array_outputs(given: Mapping[str, Any], location: str) -> list[RawOutputs]:
    """One model from arrays with the usual names, or else one model for each array."""
    arrays = {name: plain_array(values, location) for name, values in given.items()}
    if roles.has_boxes([normalize_heading(name) for name in arrays]) or "boxes" in arrays:
        raise roles.boxes_refused(location)
    ids, classes = find_array(arrays, IDS, 1), find_array(arrays, CLASSES, 1)
    confidence = find_array(arrays, _CONFIDENCE, 1)
    main = find_array(arrays, _MATRIX, 2) or find_array(arrays, roles.PREDICTED, 1)
    aside = {*roles.TRUE, *roles.CLASS_NUMBER}
    free = [name for name in arrays if name not in (ids, classes, confidence) and arrays[name].ndim]
    names = [main] if main else [name for name in free if normalize_heading(name) not in aside] or free[:1]
    if not names and confidence:
        names, confidence = [confidence], None
    if not names:
        raise InputError(f"{location} holds no outputs, only {some(arrays)}. Add an array named probs.")
    several, models = len(names) > 1, []
    for name in names:
        raw = _one_model(
            arrays[name], f"{location}, '{name}'" if several else location, name if several else None
        )
        if tuple(arrays) == PAIR and (raw.matrix is not None or not confidence):
            raise InputError(
                f"{location} is a pair. Give (labels, confidence), in that order, each (images,)."
            )
        used = {"image": ids, "outputs": some(names, 3)}
        if ids:
            raw.ids = texts_of(arrays[ids], len(raw), f"{location}, '{ids}'")
        if classes and raw.matrix is not None and raw.matrix.shape[1] > 1:
            raw.headings, used["classes"] = (
                texts_of(arrays[classes], raw.matrix.shape[1], f"{location}, '{classes}'"),
                classes,
            )
        if confidence and raw.matrix is None and not several:
            if arrays[confidence].shape != (len(raw),) or arrays[confidence].dtype.kind == "U":
                raise InputError(
                    f"{location}: '{confidence}' needs one number for each label. Save it again."
                )
            raw.confidence, used["confidence"] = arrays[confidence], confidence
        raw.notes = Notes({role: what for role, what in used.items() if what and what != UNNAMED})
        raw.notes.skip("arrays", (other for other in arrays if other not in (*names, *used.values())))
        models.append(raw)
    return models
