"""Detectors and segmenters, behind checks on their output."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from ...data.arrays import as_array, column, coordinates
from ...data.errors import InputError
from ...data.limits import BOXES_PER_IMAGE
from ...data.options import BOXES, MIN_PIXELS
from ...data.views import FLIP, Pass
from ...files.arrow import table_of, to_numpy
from ...inference.model import SEE_DOCS, Model
from ...inference.spec import Spec
from ..data import ImageBoxes
from ..formats.raw import ReadOptions
from ..formats.segmentation import align, background_of
from ..shapes.kinds import OUTLINES
from ..shapes.outlines import Outlines, check_size
from ..team.outlined_outputs import read_outlines
from .views import gather

#: A softmax in 16 bits can round to just above 1.
_HIGHEST_PROBABILITY = 1.001


def mirrored(boxes: Any, width: int) -> Any:
    """(N, 4) corners, as an array or a tensor, in the mirror image."""
    swapped = boxes[:, [2, 1, 0, 3]]
    swapped[:, ::2] = width - swapped[:, ::2]
    return swapped


class BoxModel(Model):
    """A model whose output is boxes, or can be turned into them."""

    task = "detection"

    def boxes(
        self, output: Any, image: np.ndarray, background: str | None, min_pixels: int | None
    ) -> ImageBoxes:
        """The boxes of a checked output. The last two arguments are a segmenter's options."""
        return output

    def finished(self, output: Any, image: np.ndarray, spec: Spec) -> ImageBoxes:
        found = self.boxes(output, image, spec.background, spec.min_pixels)
        check_size(found.outlines, image.shape[1::-1], self.source)
        return found

    @staticmethod
    def gather(outputs: Sequence[ImageBoxes], passes: Sequence[Pass]) -> ImageBoxes:
        return gather(outputs, passes)

    def as_bytes(self, output: ImageBoxes) -> bytes:
        """Rows of x1, y1, x2, y2, score, label. With outlines, an Arrow table instead."""
        rows = np.column_stack(output[:3]).astype("<f8")
        if output.outlines is None:
            return rows.tobytes()
        table = table_of({"score": rows[:, 4], "label": rows[:, 5], **output.outlines.columns()})
        sink = pa.BufferOutputStream()
        with pa.ipc.new_stream(sink, table.schema) as stream:
            stream.write_table(table)
        return sink.getvalue().to_pybytes()

    def call(self, method: str, location: str, *arguments: Any) -> Any:
        if self.view.text == FLIP and method in ("loss", "class_scores"):
            image, boxes, *rest = arguments
            arguments = (image.flip(2), mirrored(boxes, image.shape[2]), *rest)
        return super().call(method, location, *arguments)


class DetectorModel(BoxModel):
    kind, method = "detection", "detect"

    def checked(self, output: Any, location: str) -> ImageBoxes:
        if isinstance(output, Mapping) or len(output) != 3:
            raise InputError(f"{location}: a result must be the tuple (boxes, scores, labels). {SEE_DOCS}")
        outlines = None if self.shape == BOXES else read_outlines(tuple(output), location, self.shape)
        boxes, scores, labels = map(as_array, (outlines.boxes if outlines else output[0], *output[1:]))
        n = scores.size
        BOXES_PER_IMAGE.check(n, location)
        boxes = coordinates(boxes if boxes.size else boxes.reshape(0, 4), (n, 4), f"{location}: boxes")
        labels = column(labels, np.float64, (n,), f"{location}: labels")
        if unnamed := set(labels.tolist()) - set(self.classes):
            raise InputError(f"{location}: label {min(unnamed):g} is not among its classes. Add it to them.")
        scores = column(scores, np.float64, (n,), f"{location}: scores")
        return ImageBoxes(boxes, scores, labels.astype(np.int64), outlines)


class SegmenterModel(BoxModel):
    """A semantic segmenter. Its boxes are those around the components of its map."""

    kind, method = "segmentation", "segment"
    channels_of = "segmenter"

    def checked(self, output: Any, location: str) -> np.ndarray:
        scores = as_array(output)
        if scores.ndim != 3 or len(scores) != len(self.classes) or not scores.size:
            raise InputError(
                f"{location}: the scores have shape {scores.shape}, but ({len(self.classes)}, height, width) "
                "was expected. Give one channel per class."
            )
        if not 0 <= scores.min() <= scores.max() <= _HIGHEST_PROBABILITY:
            raise InputError(
                f"{location}: the scores run from {scores.min():g} to {scores.max():g}. "
                "Give probabilities: apply a softmax to logits."
            )
        return scores

    def boxes(
        self, output: Any, image: np.ndarray, background: str | None, min_pixels: int | None
    ) -> ImageBoxes:
        size = (image.shape[1], image.shape[0])
        label = background_label(self.classes, background)
        return ImageBoxes(*align(output, size, label, min_pixels or MIN_PIXELS))


def from_bytes(content: bytes, shape: str) -> tuple[np.ndarray, Outlines | None]:
    """What ``as_bytes`` holds: rows of x1, y1, x2, y2, score, label, and any outlines."""
    if shape == BOXES:
        return np.frombuffer(content, "<f8").reshape(-1, 6), None
    table = pa.ipc.open_stream(content).read_all()
    outlines = OUTLINES[shape].from_table(table)
    return np.column_stack([outlines.boxes, to_numpy(table["score"]), to_numpy(table["label"])]), outlines


def background_label(classes: Mapping[int, str | None], background: str | None) -> int | None:
    """A segmenter's label for no object."""
    names = {label: name or "" for label, name in classes.items()}
    return background_of(ReadOptions(class_names=names, background=background), len(names), 0)


MODEL_KINDS = (DetectorModel, SegmenterModel)
