"""Which models a classifier's inputs hold, with folds joined."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from ..data.errors import InputError, some
from ..formats.class_files import Arrays, ClassInput, read_outputs
from ..formats.class_table import IsClass, RawOutputs
from .class_rows import refuse_repeats
from .predictions import source_of


def class_source(inputs: Iterable[ClassInput]) -> str:
    return ", ".join("array" if isinstance(given, Arrays) else source_of([given]) for given in inputs)


def _joined(folds: Sequence[RawOutputs]) -> RawOutputs:
    """Several files of one model, each on other images."""
    first, location = folds[0], some((fold.location for fold in folds), 3)
    if len(folds) == 1:
        return first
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
    labels, codes = np.unique(
        np.concatenate([np.array(f.labels)[f.codes] for f in folds]), return_inverse=True
    )
    confidence = None if first.confidence is None else np.concatenate([fold.confidence for fold in folds])
    return replace(whole, labels=labels.tolist(), codes=codes.astype(np.int32), confidence=confidence)


def named_outputs(
    name: str, inputs: Sequence[ClassInput], is_class: IsClass
) -> Iterator[tuple[str, RawOutputs]]:
    """The models of the inputs given under one name. Several models in one input keep their own names."""
    if len(inputs) == 1:
        yield from ((raw.name or name, raw) for raw in read_outputs(inputs[0], is_class))
        return
    folds: dict[str, list[RawOutputs]] = {}
    for raw in (raw for given in inputs for raw in read_outputs(given, is_class)):
        folds.setdefault(raw.name or name, []).append(raw)
    yield from ((model, _joined(parts)) for model, parts in folds.items())
