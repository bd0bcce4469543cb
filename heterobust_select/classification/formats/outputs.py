"""A classifier's outputs in any form, told apart by content: arrays, tables, and the folds of one model."""

import os
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from ...data.arrays import plain_array
from ...data.errors import InputError, some
from ...files.archives import File, Source, open_source, stem
from ...files.arrays import UNNAMED, holds_arrays, pickled, read_arrays
from ...files.notes import Notes
from ...files.paths import ARRAY_SUFFIXES, TABLE_SUFFIXES, suffix
from ...files.roles import ColumnRoles
from ...files.table import Frame, as_input
from ...files.text import as_id, normalize_heading
from .columns import CLASS_NUMBER, CONFIDENCE, ID, PREDICTED, TRUE, boxes_refused, has_boxes, open_table
from .table import Evidence, RawOutputs, table_outputs

_MATRIX = (
    *("probs", "probabilities", "proba", "prob", "softmax", "logits", "scores", "outputs", "output"),
    *PREDICTED,
)
IDS = ("imageids", "ids", "filenames", "files", "paths", "images", "indices", *ID)
#: The names of the two arrays in ``(labels, confidence)``.
_PAIR = ("prediction", "confidence")
CLASSES = ("classes", "classnames", "columns")
_CONFIDENCES = ("confidences", *CONFIDENCE)
_OUTPUT_FILES = (*ARRAY_SUFFIXES, *TABLE_SUFFIXES, ".json", ".jsonl")


def factorize_labels(values: np.ndarray, location: str) -> tuple[list[str], np.ndarray]:
    """The distinct labels of (N,) as text, and each row's position among them."""
    missing = values == "" if values.dtype.kind == "U" else ~np.isfinite(values)
    if missing.any():
        row = int(missing.argmax()) + 1
        raise InputError(f"{location}, row {row}: the label is NaN or missing. Mend it.")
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


def _one_model(values: np.ndarray, location: str) -> RawOutputs:
    values = values[:, 0] if values.ndim == 3 and values.shape[1] == 1 else values
    values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
    if values.ndim not in (1, 2) or not values.size or (values.ndim == 2 and values.dtype.kind == "U"):
        raise InputError(
            f"{location} has the shape {values.shape}. Give (images, classes) probabilities or logits, or "
            "(images,) labels."
        )
    if values.ndim == 2:
        return RawOutputs(location, matrix=values)
    if values.dtype.kind == "f" and (values != values.round())[np.isfinite(values)].any():
        return RawOutputs(location, matrix=values[:, None])
    labels, codes = factorize_labels(values, location)
    return RawOutputs(location, labels=labels, codes=codes)


def _array_outputs(given: Mapping[str, Any], location: str, roles: ColumnRoles) -> list[RawOutputs]:
    """One model from arrays with the usual names, or else one model for each array."""
    arrays = {name: plain_array(values, location) for name, values in given.items()}
    if has_boxes([normalize_heading(name) for name in arrays]) or "boxes" in arrays:
        raise boxes_refused(location)
    named = {role: list(arrays)[i] for i, role in roles.among(list(arrays)).items()}
    ids, classes = named.get("image") or find_array(arrays, IDS, 1), find_array(arrays, CLASSES, 1)
    confidence = named.get("confidence") or find_array(arrays, _CONFIDENCES, 1)
    main = named.get("probability") or named.get("prediction")
    main = main or find_array(arrays, _MATRIX, 2) or find_array(arrays, PREDICTED, 1)
    aside = {*TRUE, *CLASS_NUMBER}
    free = [name for name in arrays if name not in (ids, classes, confidence) and arrays[name].ndim]
    names = [main] if main else [name for name in free if normalize_heading(name) not in aside] or free[:1]
    if not names and confidence:
        names, confidence = [confidence], None
    if not names:
        raise InputError(f"{location} holds no outputs, only {some(arrays)}. Add an array named probs.")
    several, models = len(names) > 1, []
    for name in names:
        raw = _one_model(arrays[name], f"{location}, '{name}'" if several else location)
        raw.name, raw.roles = name if several else None, {name: role for role, name in named.items()}
        if tuple(arrays) == _PAIR and not named and (raw.matrix is not None or not confidence):
            raise InputError(
                f"{location} is a pair. Give (labels, confidence), in that order, each (images,)."
            )
        used = {"image": ids, "outputs": some(names, 3)}
        if ids:
            raw.ids = texts_of(arrays[ids], len(raw), f"{location}, '{ids}'")
        if classes and raw.matrix is not None and raw.matrix.shape[1] > 1:
            raw.headings = texts_of(arrays[classes], raw.matrix.shape[1], f"{location}, '{classes}'")
            used["classes"] = classes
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


class Arrays(NamedTuple):
    """Arrays in memory, by name, as an ``.npz`` has them."""

    arrays: Mapping[str, Any]
    location: str


ClassInput = str | Frame | Arrays


def _is_file_or_table(value: object) -> bool:
    is_table = hasattr(value, "__arrow_c_stream__") or hasattr(value, "iloc")
    return is_table or isinstance(value, str | os.PathLike | Frame)


def _are_folds(value: object) -> bool:
    """Whether a list holds files or tables, and not labels or the two columns of a top-1 output."""
    if not isinstance(value, list | tuple) or not value or not all(map(_is_file_or_table, value)):
        return False
    if all(isinstance(part, str) for part in value):
        are_paths = any(suffix(part) in _OUTPUT_FILES or os.path.isfile(part) for part in value[:2])
        return len(value) == 1 or are_paths
    return not all(hasattr(part, "to_frame") for part in value)


def _named_arrays(value: Any) -> Mapping[str, Any] | None:
    if isinstance(value, Mapping):
        if all(np.isscalar(entry) for entry in value.values()):
            return {"ids": list(value), "labels": list(value.values())}
        return None if "annotations" in value else {str(name): entry for name, entry in value.items()}
    if isinstance(value, tuple) and len(value) == 2 and not np.isscalar(value[0]):
        return dict(zip(_PAIR, value, strict=True))
    return {UNNAMED: value} if isinstance(value, list | tuple) or hasattr(value, "__array__") else None


def class_inputs(value: Any, what: str, is_truth: bool = False) -> list[ClassInput]:
    """One input, or a model's folds. ``what`` says what it holds, such as ``truth``."""
    if isinstance(value, Arrays):
        return [value]
    if not is_truth and _are_folds(value):
        return [one for part in value for one in class_inputs(part, what)]
    if not _is_file_or_table(value) and (arrays := _named_arrays(value)) is not None:
        return [Arrays(arrays, f"The array of {what}")]
    if hasattr(value, "to_frame") and value.name is None:  # a Series
        value = value.rename("label")
    return [as_input(value, what)]


def _models_in(given: File | Frame | Arrays, known: Evidence) -> list[RawOutputs]:
    if isinstance(given, Arrays):
        return _array_outputs(*given, known.roles)
    if isinstance(given, File) and holds_arrays(given):
        return _array_outputs(read_arrays(given), given.location, known.roles)
    return table_outputs(open_table(given, known.roles), known)


def _top_lines(source: Source) -> Frame:
    """A text file for each image, with lines of ``confidence name``, best first, as Ultralytics writes."""
    rows = []
    for file in source.read(source.ending(".txt", ".xml")):
        if top := re.match(r"\s*([01]\.[0-9]+) (.+)", file.text):
            rows.append({"image_id": stem(file.name), "prediction": top[2], "confidence": top[1]})
        elif re.search(r"(\s[0-9.]+){4}|<object", file.text):
            raise boxes_refused(source.location)
    if not rows:
        raise InputError(f"{source.location} holds no arrays or tables. Give .npy, .npz, CSV or Parquet.")
    return Frame(pa.Table.from_pylist(rows), source.location)


def _read_outputs(given: ClassInput, known: Evidence) -> Iterator[RawOutputs]:
    """The models of one input, one at a time. Each file of a folder, pattern or archive is a model."""
    if not isinstance(given, str):
        yield from _models_in(given, known)
        return
    with open_source(given) as source:
        if source.ending(".pkl"):
            raise pickled(source.location)
        names = source.names if len(source.names) == 1 else source.ending(*_OUTPUT_FILES)
        if not names:
            yield from _models_in(_top_lines(source), known)
        for name in names:
            for raw in _models_in(source.one(name), known):
                raw.name = raw.name or (stem(name) if len(names) > 1 else None)
                yield raw


def refuse_repeats(ids: Sequence[str], spellings: Sequence[str], location: str) -> None:
    first: dict[str, int] = {}
    for row, image in enumerate(ids):
        if first.setdefault(image, row) != row:
            raise InputError(
                f"{location}: rows {first[image] + 1} ('{spellings[first[image]]}') and {row + 1} "
                f"('{spellings[row]}') are about the same image. Give each image one row, and its own id."
            )


def _joined(folds: Sequence[RawOutputs]) -> RawOutputs:
    """Several files of one model, each on other images."""
    first = folds[0]
    if len(folds) == 1:
        return first
    location = some((fold.location for fold in folds), 3)
    if any(fold.ids is None for fold in folds):
        raise InputError(f"{location} are folds of one model, and need ids to be joined. Add an id column.")
    shapes = {
        (None if f.matrix is None else f.matrix.shape[1], tuple(f.headings or ()), f.confidence is None)
        for f in folds
    }
    if len(shapes) > 1:
        raise InputError(f"{location} are folds of one model, but have different columns. Save them alike.")
    ids = [image for fold in folds for image in fold.ids or ()]
    refuse_repeats(ids, ids, location)
    whole = replace(first, location=location, ids=ids)
    if first.matrix is not None:
        return replace(whole, matrix=np.concatenate([fold.matrix for fold in folds]))
    said = np.concatenate([np.array(fold.labels)[fold.codes] for fold in folds])
    labels, codes = np.unique(said, return_inverse=True)
    confidence = None if first.confidence is None else np.concatenate([fold.confidence for fold in folds])
    shared = (name for name in first.unused if all(name in fold.unused for fold in folds))
    whole.unused = {name: np.concatenate([fold.unused[name] for fold in folds]) for name in shared}
    return replace(whole, labels=labels.tolist(), codes=codes.astype(np.int32), confidence=confidence)


def named_outputs(
    name: str, inputs: Sequence[ClassInput], known: Evidence
) -> Iterator[tuple[str, RawOutputs]]:
    """The models of the inputs given under one name. Several models in one input keep their own names."""
    if len(inputs) == 1:
        yield from ((raw.name or name, raw) for raw in _read_outputs(inputs[0], known))
        return
    folds: dict[str, list[RawOutputs]] = {}
    for raw in (raw for given in inputs for raw in _read_outputs(given, known)):
        folds.setdefault(raw.name or name, []).append(raw)
    yield from ((model, _joined(parts)) for model, parts in folds.items())
