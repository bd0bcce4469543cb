"""One image's boxes: as a detector's library gives them, and as fusing returns them."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...data.arrays import LARGEST_COORDINATE, as_array
from ...data.errors import InputError, some
from ...data.limits import MAX_TEAM_SIZE
from ...data.options import BOXES
from ..data import ImageBoxes
from ..shapes.kinds import OUTLINES, no_outlines
from ..shapes.outlines import Outlines
from .outlined_outputs import SUPERVISION_CORNERS, read_outlines

if TYPE_CHECKING:
    import supervision

INVERTED_BOX = "its strongest box has a negative width or height. Give corners, not x, y, width, height."
_EXPECTED = {
    "boxes": "rows of four numbers",
    "scores": "one number per box",
    "labels": "one number or class name per box",
}
_KINDS = "expected (boxes, scores, labels), a dict of those, supervision's Detections or Ultralytics' Results"


class ModelOutput(NamedTuple):
    """N checked detections. ``boxes`` and ``scores`` are copies, so the caller may reuse its arrays.

    Attributes:
        names: Each box's class name, if the output has names beside its labels.
        classes: The name of every label that the model can give, if the output tells.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    names: list[str] | None = None
    classes: Mapping[int, str] | None = None
    outlines: Outlines | None = None


def read_folds(output: Any, who: str, shape: str = BOXES) -> list[ModelOutput]:
    """One output, or each in a list of them. ``who`` begins the messages: ``Member 'a'``."""
    read = _read if shape == BOXES else partial(_read_outlined, shape=shape)
    if not (isinstance(output, list | tuple) and output and all(map(_is_output, output))):
        return [read(output, who)]
    if len(output) > MAX_TEAM_SIZE:
        raise InputError(f"{who}: {len(output)} folds were given. At most {MAX_TEAM_SIZE} can be fused.")
    if len({tuple(fold.orig_shape) for fold in output if hasattr(fold, "orig_shape")}) > 1:
        raise InputError(f"{who}: a list stands for folds, but these are of different images. Give one's.")
    return [read(fold, who) for fold in output]


def with_classes(output: ModelOutput, classes: Mapping[int, str], who: str) -> ModelOutput:
    """The output, with its label numbers named."""
    try:
        return output._replace(names=[classes[label] for label in output.labels.tolist()], classes=classes)
    except (KeyError, TypeError) as error:
        raise InputError(f"{who}: the label {error} is not among its classes. Add it to them.") from error


def _is_output(value: Any) -> bool:
    """Tells a fold from a column of a triple. The scores are never a triple of sequences."""
    if isinstance(value, np.ndarray):
        return False
    if isinstance(value, ModelOutput):
        return True
    if isinstance(value, Mapping):
        return "boxes" in value or "scores" in value
    if isinstance(value, list | tuple):
        return len(value) == 3 and all(isinstance(c, list | tuple) or getattr(c, "ndim", 0) for c in value)
    return hasattr(value, "xyxy") or hasattr(value, "boxes")


def _read(output: Any, who: str) -> ModelOutput:
    if type(output) is tuple and len(output) == 3:
        return _checked(who, *output)
    # The libraries' types come before other sequences: those with three boxes would unpack like a triple.
    if isinstance(output, ModelOutput):
        return output
    if isinstance(output, Mapping):  # torchvision, and transformers' post-processing
        if lacking := [key for key in _EXPECTED if key not in output]:
            raise InputError(f"{who}: {_KINDS}, but its dict lacks {some(lacking)}.")
        return _checked(who, output["boxes"], output["scores"], output["labels"], output.get("text_labels"))
    if hasattr(output, "confidence") and hasattr(output, "xyxy"):
        return _from_supervision(output, who)
    if hasattr(output, "orig_shape"):
        return _from_ultralytics(output, who)
    if isinstance(output, list) and all(isinstance(row, Mapping) and "box" in row for row in output):
        return _from_pipeline(output, who)
    if output is None:
        raise InputError(f"{who}: None is no output. For a model that found nothing, give ([], [], []).")
    try:
        boxes, scores, labels = output
    except (TypeError, ValueError) as error:
        raise InputError(f"{who}: {_KINDS}: {error}") from error
    return _checked(who, boxes, scores, labels)


def _read_outlined(output: Any, who: str, shape: str) -> ModelOutput:
    """The upright boxes become those around the outlines, so an output need not have any."""
    kind = OUTLINES[shape]
    if isinstance(output, FusedBoxes):
        output = ModelOutput(*output, outlines=output._outlines)
    outlines = output.outlines if isinstance(output, ModelOutput) else read_outlines(output, who, shape)
    if outlines and isinstance(output, Mapping):
        output = {**output, "boxes": outlines.boxes}
    elif outlines and type(output) in (tuple, list):
        output = (outlines.boxes, *output[1:])
    found = _read(output, who)
    if not len(found.scores):
        return found._replace(outlines=no_outlines(shape))
    if not isinstance(outlines, kind) or len(outlines.areas) != len(found.scores):
        raise InputError(
            f"{who}: {kind.plural} are fused, and it has not one for each detection. Give "
            f"({kind.field}, scores, labels), a dict of those, or the results of such a model."
        )
    return found._replace(boxes=outlines.boxes, outlines=outlines)


def _from_supervision(found: Any, who: str) -> ModelOutput:
    if not len(found.xyxy):
        return _checked(who, (), (), ())
    names = found.data.get("class_name")
    labels = names if found.class_id is None else found.class_id
    if found.confidence is None or labels is None:
        raise InputError(f"{who}: its Detections need a confidence, and a class_id or a class_name.")
    return _checked(who, found.xyxy, found.confidence, labels, names)


def _from_ultralytics(result: Any, who: str) -> ModelOutput:
    """``Results`` or their ``boxes``. An oriented box counts as the upright one around it."""
    holders = (result, getattr(result, "boxes", None), getattr(result, "obb", None))
    found = next((holder for holder in holders if hasattr(holder, "conf")), None)
    if found is None:
        raise InputError(f"{who}: its Results have no boxes. Give those of a detector.")
    output = _checked(who, found.xyxy, found.conf, found.cls)
    return output if found is result else with_classes(output, result.names, who)


def _from_pipeline(rows: Sequence[Mapping[str, Any]], who: str) -> ModelOutput:
    """What transformers' object detection pipeline gives: a dict for each box."""
    try:
        boxes = [[row["box"][edge] for edge in ("xmin", "ymin", "xmax", "ymax")] for row in rows]
        scores, names = [row["score"] for row in rows], [row["label"] for row in rows]
    except (KeyError, TypeError) as error:
        raise InputError(f"{who}: {_KINDS}, or the rows of a transformers pipeline ({error!r}).") from error
    return _checked(who, boxes, scores, names, names)


def _checked(who: str, boxes: Any, scores: Any, labels: Any, names: Any = None) -> ModelOutput:
    boxes, scores = _array(who, boxes, "boxes", np.float64), _array(who, scores, "scores", np.float64)
    labels, n = _array(who, labels, "labels", None), scores.size
    if n == boxes.size == labels.size == 0:
        return ModelOutput(np.empty((0, 4)), np.empty(0), np.empty(0, np.int64))
    if boxes.shape != (n, 4) or scores.shape != (n,) or labels.shape != (n,):
        raise InputError(
            f"{who}: boxes, scores and labels have shapes {boxes.shape}, {scores.shape} "
            f"and {labels.shape}. They must be (N, 4), (N,) and (N,)."
        )
    if not (_is_usable(boxes.ravel()) and _is_usable(scores)):
        raise InputError(f"{who}: a box or a score is NaN, infinite or far too large.")
    if names is not None and np.shape(names) != (n,):
        raise InputError(f"{who}: it has {n} boxes, but not as many class names. Give one for each box.")
    return ModelOutput(boxes, scores, labels, None if names is None else np.asarray(names, str).tolist())


def _array(who: str, values: Any, what: str, dtype: type | None) -> np.ndarray:
    try:
        array = as_array(values)
        return array.astype(dtype, order="C") if dtype else array
    except (TypeError, ValueError, OverflowError, RuntimeError) as error:
        raise InputError(
            f"{who}: expected (boxes, scores, labels), but the {what} are not "
            f"{_EXPECTED[what]} ({str(error).partition('.')[0]})."
        ) from error


def _is_usable(values: np.ndarray) -> bool:
    """False for a NaN too, which argmin and argmax both point to. They are much quicker than min and max."""
    lowest, highest = values.item(values.argmin()), values.item(values.argmax())
    return -LARGEST_COORDINATE <= lowest <= highest <= LARGEST_COORDINATE


class FusedBoxes(tuple[np.ndarray, np.ndarray, np.ndarray]):
    """One image's fused boxes: the tuple ``(boxes, scores, labels)``, strongest first, and a few things more.

    Example:
        >>> fused = fuse_boxes([([[0, 0, 10, 10]], [0.8], ["car"]), ([], [], [])])
        >>> fused.names, fused.sources.tolist()
        (['car'], [[0, -1]])
    """

    def __new__(cls, columns: tuple[np.ndarray, np.ndarray, np.ndarray], *_: Any) -> "FusedBoxes":
        return super().__new__(cls, columns)

    def __init__(
        self,
        columns: tuple[np.ndarray, np.ndarray, np.ndarray],
        class_names: Sequence[str],
        positions: np.ndarray,
        trace: Callable[[], np.ndarray],
        outlines: Outlines | None = None,
    ) -> None:
        """``positions`` are the boxes' among ``class_names``. ``trace`` works out the sources."""
        self._class_names, self._positions, self._trace = class_names, positions, trace
        self._outlines = outlines

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return FusedBoxes, (
            tuple(self),
            self._class_names,
            self._positions,
            self.sources.copy,
            self._outlines,
        )

    @property
    def boxes(self) -> np.ndarray:
        """(N, 4) x1, y1, x2, y2 in pixels. For masks and rotated boxes, the upright boxes around them."""
        return self[0]

    @cached_property
    def masks(self) -> np.ndarray | None:
        """(N, H, W) booleans, made when first asked for. None unless masks were fused."""
        return self._outlines_as("masks")

    @property
    def corners(self) -> np.ndarray | None:
        """(N, 4, 2) x and y in pixels, in order around each box. None unless rotated boxes were fused."""
        return self._outlines_as("corners")

    def _outlines_as(self, field: str) -> np.ndarray | None:
        return self._outlines.as_array() if self._outlines and self._outlines.field == field else None

    @property
    def scores(self) -> np.ndarray:
        """(N,) falling."""
        return self[1]

    @property
    def labels(self) -> np.ndarray:
        """(N,) the truth's class ids, or from ``fuse_boxes`` the labels that it was given."""
        return self[2]

    @cached_property
    def names(self) -> list[str]:
        """Each box's class name."""
        return [self._class_names[position] for position in self._positions.tolist()]

    @cached_property
    def sources(self) -> np.ndarray:
        """(N, members) the row of each member's output that a box was made from, or -1.

        Of several rows of one member, it is the strongest. Folds are numbered on through their list.
        """
        return self._trace()

    def to_supervision(self) -> "supervision.Detections":
        """A ``supervision.Detections``, with any masks or corners. Its ``data`` has ``class_name`` and
        ``sources``."""
        try:
            import supervision
        except ImportError as error:
            raise InputError(f"to_supervision: {error}. Run: pip install supervision") from error
        ids = self.labels if self.labels.dtype.kind == "i" else self._positions
        data = {"class_name": np.array(self.names, str), "sources": self.sources}
        if self.corners is not None:
            data[SUPERVISION_CORNERS] = self.corners
        return supervision.Detections(self.boxes, self.masks, confidence=self.scores, class_id=ids, data=data)


def scale_in_place(fused: FusedBoxes, size: np.ndarray) -> None:
    """From 0-1 to the pixels of an image of this width and height."""
    fused.boxes[:] *= np.tile(size, 2)
    fused._outlines = fused._outlines and fused._outlines.scaled(size[None])


def as_image_boxes(fused: FusedBoxes) -> ImageBoxes:
    return ImageBoxes(fused.boxes, fused.scores, fused.labels, fused._outlines)


def strongest_first(
    fused: ImageBoxes,
    threshold: float | None,
    labels: np.ndarray,
    names: Sequence[str],
    trace: Callable[[], np.ndarray],
) -> FusedBoxes:
    """The boxes that reach ``threshold``. Their labels are positions in ``labels`` and ``names``."""
    order = (-fused.scores).argsort(kind="stable")
    if threshold is not None:
        order = order[: np.count_nonzero(fused.scores >= threshold)]
    positions = fused.labels[order]
    columns = fused.boxes.take(order, axis=0), fused.scores[order], labels[positions]
    return FusedBoxes(
        columns, names, positions, lambda: trace()[order], fused.outlines and fused.outlines.take(order)
    )
