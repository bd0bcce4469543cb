"""Converts one classifier's output to the team's class order."""

import re
from collections.abc import Mapping, Sequence
from os.path import commonprefix
from typing import Any

import numpy as np

from ...data.arrays import plain_array
from ...data.errors import InputError, some
from ...data.names import ClassIndex, distinct_names, match_names
from ...files.text import as_id, whole_number
from ..data import (
    ClassOutputs,
    OutputForm,
    among_classes,
    checked_confidence,
    from_matrix,
    refuse_probabilities_as_logits,
)
from ..formats.results import scores_by_class
from .teamfile import ClassifierRecord

_LABEL = ("label", "labels", "pred_label", "prediction")
_CONFIDENCE = ("confidence", "score", "scores")


def _bare(headings: Sequence[str]) -> list[str]:
    """``cat`` and ``dog`` for ``prob_cat`` and ``prob_dog``."""
    shared = commonprefix(list(headings)).rfind("_") + 1  # noqa: RUF071 (these are names, not paths)
    return [heading[shared:] for heading in headings]


class ClassifierMember:
    """Reads one member's output. ``columns`` has its labels' positions among the team's classes."""

    def __init__(self, record: ClassifierRecord, class_names: Sequence[str]) -> None:
        self.record, self.reading = record, record.reading
        self._classes, self._width = ClassIndex(class_names), len(class_names)
        self.columns = self._classes.find_all(self.reading.classes)
        self._by_label = dict(zip(self.reading.labels, self.columns.tolist(), strict=True))

    def class_of(self, label: str) -> int:
        """The position of one of the member's labels, or of a class name. Negative if it is neither."""
        number = whole_number(label)
        if number is not None and label not in self._by_label:
            return self._by_label.get(str(number), -1)
        return self._by_label[label] if label in self._by_label else self._classes.find(label)

    def read(self, output: Any) -> ClassOutputs:
        """A batch, or one image: an array, a tensor, a list, a DataFrame, a Series or a library's result."""
        location = f"The output of '{self.record.name}'"
        if rows := scores_by_class(output):
            return self._from_scores(rows, location)
        if hasattr(output, "to_frame") and self._names_classes(output):
            output = output.to_frame().T
        if hasattr(output, "columns") and self.reading.columns:
            roles = self.reading.columns
            shares = [heading for heading in output.columns if roles.get(str(heading)) == "probability"]
            output = output[shares] if shares else output.rename(columns=roles)
        if self.reading.has_probabilities:
            # What transformers gives says by itself that it holds logits.
            named = isinstance(output, Mapping) and "logits" in output
            headings = list(map(str, output.columns)) if hasattr(output, "columns") else None
            values = plain_array(output["logits"] if named else output, location)
            return self.from_matrix(values, headings, location, "logits" if named else None)
        labels, confidence = output, None
        if isinstance(output, Mapping) or hasattr(output, "columns"):
            labels = next((output[key] for key in _LABEL if key in output), None)
            confidence = next((output[key] for key in _CONFIDENCE if key in output), None)
        elif isinstance(output, tuple) and len(output) == 2 and self.reading.form == "top-1":
            labels, confidence = output
        values = np.atleast_1d(plain_array(labels, location))
        if values.ndim != 1:
            raise self._other_form(location, f"has the shape {values.shape}")
        distinct, codes = np.unique(values, return_inverse=True)
        sure = None if confidence is None else np.atleast_1d(plain_array(confidence, location))
        return self.from_labels(list(map(as_id, distinct.tolist())), codes, sure, location)

    def _names_classes(self, series: Any) -> bool:
        """Whether a Series is one image's numbers by class. Otherwise it goes by position, or is a batch."""
        headings = list(map(str, series.index))
        if not self.reading.has_probabilities or len(headings) != len(self.columns):
            return False
        names = [text for text in {*headings, *_bare(headings)} if self.class_of(text) >= 0]
        # The index of a batch of one column may count its rows.
        return bool(names) and not (self.reading.one_column and all(map(str.isdigit, headings)))

    def _from_scores(self, rows: list[dict[str, float]], location: str) -> ClassOutputs:
        if all(rows) and not self.reading.has_probabilities:
            labels, codes = np.unique([max(row, key=row.__getitem__) for row in rows], return_inverse=True)
            confidence = np.array([max(row.values()) for row in rows]) * self.reading.scale
            return self.from_labels(labels.tolist(), codes, confidence, location)
        if len(rows[0]) != len(self.columns) or any(row.keys() != rows[0].keys() for row in rows):
            raise InputError(
                f"{location} has {len(rows[0]):,} classes, but the model was imported with more. Give the "
                f"probabilities of all: from a pipeline, with top_k={len(self.columns)}."
            )
        values = np.array([[row[name] for name in rows[0]] for row in rows])
        form: OutputForm = "scores" if self.reading.form == "scores" else "probabilities"
        return self.from_matrix(values, list(rows[0]), location, form)

    def _other_form(self, location: str, found: str) -> InputError:
        wanted = {
            "top-1": "(labels, confidence), each with one entry for each image",
            "labels": "one label for each image",
        }.get(self.reading.form, f"(images, {len(self.columns)}) {self.reading.form}")
        return InputError(f"{location} {found}. Give it as it was imported: {wanted}.")

    def from_matrix(
        self,
        values: np.ndarray,
        headings: Sequence[str] | None,
        location: str,
        form: OutputForm | None = None,
    ) -> ClassOutputs:
        """``form`` is that of the numbers, if it is known."""
        reading, own = self.reading, len(self.columns)
        if values.ndim < 2:
            values = values.reshape(-1, 1) if reading.one_column else values.reshape(1, -1)
        fits = values.ndim == 2 and values.shape[1] in (own, 1 if reading.one_column else own)
        if not reading.has_probabilities or not fits or values.dtype.kind == "U":
            raise self._other_form(location, f"has the shape {values.shape}")
        if headings and values.shape[1] > 1:
            values = values[:, self._column_order(headings, location)]
        if form is None and reading.form == "logits":
            refuse_probabilities_as_logits(values, location)
        outputs = from_matrix(values, form or reading.form, 1.0 if form else reading.scale, location)
        is_reversed = values.shape[1] == 1 and self._is_of_first(headings[0] if headings else "")
        return among_classes(outputs, self.columns[::-1] if is_reversed else self.columns, self._width)

    def _is_of_first(self, heading: str) -> bool:
        """Which of two classes a single column is for: the one that it is named after, or as imported."""
        name = re.sub(r"^(p|prob[a-z]*)_", "", heading)
        if whole_number(name) is None and heading not in (self.reading.columns or ()):
            named = ClassIndex(self.reading.classes).find(name)
            if named >= 0:
                return named == 0
        return bool(self.reading.of_first)

    def _column_order(self, headings: Sequence[str], location: str) -> list[int]:
        """The position among ``headings`` of each of the member's columns."""
        if not any(self.class_of(heading) >= 0 for heading in headings):
            headings = _bare(headings)
        numbers = [number for number in map(whole_number, headings) if number is not None]
        if len(set(numbers)) == len(headings):
            return np.argsort(numbers).tolist()
        given = distinct_names(dict(enumerate(headings)))
        for names in (self.reading.labels, self.reading.classes):
            if len(matched := match_names(dict(enumerate(names)), given)) == len(names):
                return [matched[i] for i in range(len(names))]
        raise InputError(
            f"{location} has the columns {some(headings, 4)}, but the model was imported with "
            f"{some(self.reading.labels, 4)}. Name them so, or after the team's classes."
        )

    def from_labels(
        self, labels: Sequence[str], codes: np.ndarray, confidence: np.ndarray | None, location: str
    ) -> ClassOutputs:
        """``labels`` are distinct, and ``codes`` has each row's position among them."""
        if self.reading.has_probabilities:
            raise self._other_form(location, "has only labels")
        positions = np.array([self.class_of(label) for label in labels], np.int32)
        if strange := [label for label, position in zip(labels, positions, strict=True) if position < 0]:
            raise InputError(
                f"{location} has labels that the model was not imported with: {some(strange, 4)}. Its labels "
                f"are {some(self.reading.labels, 4)}. If it has more, import it with --class-names."
            )
        if self.reading.form == "labels":
            return ClassOutputs(positions[codes])
        if confidence is None or confidence.shape != codes.shape or confidence.dtype.kind == "U":
            raise self._other_form(location, "lacks a confidence for each label")
        return ClassOutputs(positions[codes], checked_confidence(confidence, self.reading.scale, location))
