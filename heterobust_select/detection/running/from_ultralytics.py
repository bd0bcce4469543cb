"""``ultralytics:FILE``: a detector in any format that Ultralytics loads."""

import copy
import logging
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional
from torchvision.ops import box_convert

from ...data.errors import InputError
from ...data.options import BOXES
from ...inference.devices import require_recent
from ...inference.networks import MIN_SCORE, by_shape, in_32_bits
from ...inference.spec import Spec
from ..shapes.kinds import plural
from .losses import Attackable, RawPredictions

#: The tasks of the models that give each shape.
_TASKS = {BOXES: ("detect", "segment", "pose", "obb"), "masks": ("segment",), "rotated": ("obb",)}
#: Ultralytics' own limit on an image's boxes, and the grey that it pads with.
_USUAL_MAX_DET = 300
_PADDING = 114 / 255


@dataclass(frozen=True)
class Limits:
    """Which boxes are kept. The defaults are those of the bundled pool's models.

    Attributes:
        nms_iou: The IoU of class-wise NMS.
        most, confident: Past this many on an image, only boxes with this score stay, as in a crowd.
            It is Ultralytics' own default cut.
    """

    nms_iou: float = 0.6
    most: int = 100
    confident: float = 0.25

    def applied(self, found: Any, outlines: Any = None) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        """Any ``outlines`` take the place of the boxes."""
        kept = max(self.most, int((found.conf >= self.confident).sum()))
        rows = found.conf.argsort(descending=True, stable=True)[:kept]
        return (found.xyxy if outlines is None else outlines)[rows], found.conf[rows], found.cls[rows]


_USUAL_LIMITS = Limits()


@contextmanager
def _contained() -> Iterator[None]:
    """Import Ultralytics, and undo what that and loading a model change for every other model of the process.

    It takes a thread from torch, and makes Pillow look for a plugin to install when a file is damaged.
    """
    os.environ.setdefault("YOLO_OFFLINE", "1")  # It would send usage statistics,
    os.environ.setdefault("YOLO_AUTOINSTALL", "0")  # and install whatever package a file asks for.
    logger = logging.getLogger("ultralytics")
    threads = torch.get_num_threads()
    opener = Image.open

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    logger.addFilter(is_warning)
    try:
        from ultralytics.utils import checks, env_bool
        from ultralytics.utils.events import events

        # It reads both variables on import, which the user's program may have done long before.
        events.enabled &= not env_bool("YOLO_OFFLINE")
        checks.AUTOINSTALL &= env_bool("YOLO_AUTOINSTALL")
        yield
    finally:
        logger.removeFilter(is_warning)
        torch.set_num_threads(threads)
        Image.open = opener


class Detector:
    """The adapter for ``yolo``, an ``ultralytics.YOLO``.

    Attributes:
        ignored_options: A sentence on each of the spec's options that has no effect.
    """

    copies_its_input = True

    def __init__(self, yolo: Any, spec: Spec, device: str, limits: Limits = _USUAL_LIMITS) -> None:
        require_recent(spec.text, "ultralytics", sys.modules["ultralytics"].__version__)
        if yolo.task not in _TASKS[BOXES]:
            raise InputError(f"{spec.text} is a '{yolo.task}' model, and gives no boxes. Choose a detector.")
        if yolo.task not in _TASKS[spec.shape]:
            raise InputError(
                f"{spec.text} is a '{yolo.task}' model, and gives no {plural(spec.shape)}. A pool or team "
                f"has one shape: choose a model of the task '{_TASKS[spec.shape][0]}'."
            )
        self._shape = spec.shape
        self.yolo, self.device, self._limits = yolo, device, limits
        self._is_checkpoint = isinstance(yolo.model, torch.nn.Module)
        self._options: dict[str, Any] = {
            "conf": MIN_SCORE,
            "iou": limits.nms_iou,
            "max_det": max(limits.most, _USUAL_MAX_DET),
            "device": device,
            "verbose": False,
        }
        if spec.shape == "masks":  # at the image's own size
            self._options["retina_masks"] = True
        size = (spec.edges[1] or spec.edges[0]) if spec.edges else None
        if size:
            self._options["imgsz"] = size
        if spec.half and self._is_checkpoint:
            self._options["quantize"] = 16
        with _contained():
            yolo.predict(np.zeros((64, 64, 3), np.uint8), **self._options)  # A model is set up on first use.
        backend = yolo.predictor.model
        # The predictor has rounded the size to the stride, or taken a static export's. A dynamic export
        # states its size too, but would run at 640.
        self._options["imgsz"] = (not size and getattr(backend, "imgsz", None)) or yolo.predictor.imgsz
        self.input_size = int(np.max(self._options["imgsz"]))
        if backend.fp16 and self._is_checkpoint:
            _decode_in_32_bits(backend.model.model[-1])
        self.ignored_options = list(self._ignored(size, spec.half, backend))
        spec.check_class_count(len(yolo.names))
        self.classes = dict(enumerate(spec.names)) if spec.names else yolo.names

    def _ignored(self, size: int | None, half: bool, backend: Any) -> Iterator[str]:
        height, width = self._options["imgsz"]
        if size and not size <= max(height, width) < size + backend.stride:
            yield (
                f"--size has no effect: it runs at the {width} x {height} that it was exported at. "
                f"Export it again with imgsz={size} or dynamic=True."
            )
        if half and not backend.fp16:
            cause = "Ultralytics needs a GPU for that" if self._is_checkpoint else "an export keeps its own"
            yield f"--half has no effect on its precision: {cause}."

    def detect(self, images: list[np.ndarray]) -> list[Any]:
        # Most exports take one image at a time.
        shapes = [image.shape for image in images] if self._is_checkpoint else range(len(images))
        return by_shape(images, shapes, self._detect_together)

    def _detect_together(self, images: list[np.ndarray]) -> list[Any]:
        """``max_det`` grows only when a crowd needs it: a segmentation model makes a mask for each box."""
        while True:
            results = self.yolo.predict([_as_bgr(image) for image in images], **self._options)
            found = [one.obb if one.boxes is None else one.boxes for one in results]
            if not any(self._may_be_cut(one.conf) for one in found):
                return list(map(self._limits.applied, found, map(self._outlines, results)))
            self._options["max_det"] *= 2

    def _outlines(self, result: Any) -> torch.Tensor | None:
        if self._shape == "rotated":
            return result.obb.xyxyxyxy
        return result.masks.data if self._shape == "masks" and result.masks is not None else None

    def _may_be_cut(self, scores: torch.Tensor) -> bool:
        # A cut list need not be full: boxes with an empty mask are dropped afterwards.
        return len(scores) > self._options["max_det"] / 2 and bool(scores.min() >= self._limits.confident)


def _as_bgr(image: np.ndarray) -> np.ndarray:
    # Copying channel by channel is several times faster than copying image[..., ::-1].
    return np.dstack([image[..., 2], image[..., 1], image[..., 0]])


def _decode_in_32_bits(head: Any) -> None:
    """16 bits hold only whole pixels from 1024 on."""
    head.float().register_forward_pre_hook(lambda _head, inputs: in_32_bits(inputs))
    head.shape = head.shapes = None  # YOLO's and RT-DETR's heads then make their anchors again.


class _Differentiable(Detector):
    """A checkpoint of a plain detector. Exports have no gradient, and other tasks' losses need masks."""

    @cached_property
    def _network(self) -> torch.nn.Module:
        """Not the predictor's copy, whose fused layers and cached anchors take no gradient."""
        from ultralytics.cfg import get_cfg

        network = copy.deepcopy(self.yolo.model).float().eval().requires_grad_(False).to(self.device)
        # The box terms would only weaken an attack.
        network.args = get_cfg(overrides={"box": 0.0, "dfl": 0.0})
        network.criterion = None
        return network


class AttackableYolo(_Differentiable):
    def loss(self, image: torch.Tensor, boxes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Ultralytics' own classification loss, on the image letterboxed as predict() does it."""
        scale = min(most / side for most, side in zip(self._options["imgsz"], image.shape[1:], strict=True))
        stride = self.yolo.predictor.model.stride
        height, width = (max(round(side * scale), 1) for side in image.shape[1:])
        across, down = -width % stride, -height % stride
        left, top = across // 2, down // 2
        pixels = functional.interpolate(image[None], (height, width), mode="bilinear")
        pixels = functional.pad(pixels, (left, across - left, top, down - top), value=_PADDING)

        frame = boxes.new_tensor([width + across, height + down] * 2)
        corners = (boxes * scale + boxes.new_tensor([left, top] * 2)) / frame
        batch = {
            "img": pixels,
            "batch_idx": boxes.new_zeros(len(boxes)),
            "cls": labels[:, None].float(),
            "bboxes": torch.cat([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], 1),
        }
        # Without predictions, YOLO-World would look in the batch for the text that it was trained with.
        return self._network.loss(batch, self._network(pixels))[0].sum()


class AttackableRtDetr(_Differentiable, Attackable):
    """Its own loss has box terms that cannot be turned off."""

    def raw_predictions(self, image: torch.Tensor) -> RawPredictions:
        stretched = functional.interpolate(image[None], tuple(self._options["imgsz"]), mode="bilinear")
        _, (boxes, logits, *_) = self._network(stretched)
        return RawPredictions(box_convert(boxes[-1, 0], "cxcywh", "xyxy"), logits[-1, 0], None, queries=True)


def build(spec: Spec, device: str, limits: Limits = _USUAL_LIMITS) -> Detector:
    """Loading a checkpoint unpickles it: the caller has made sure that the user wants that."""
    if spec.weights:
        raise InputError(f"{spec.text} holds its own weights. Leave out --weights.")
    require_recent(spec.text, "ultralytics")
    with _taken_literally(Path(os.path.abspath(spec.paths()["target"]))) as path, _contained():
        from ultralytics import RTDETR, YOLO

        yolo = YOLO(path)
    if not isinstance(yolo.model, torch.nn.Module) or yolo.task != "detect":
        return Detector(yolo, spec, device, limits)
    return (AttackableRtDetr if isinstance(yolo, RTDETR) else AttackableYolo)(yolo, spec, device, limits)


@contextmanager
def _taken_literally(path: Path) -> Iterator[str]:
    """A path from which Ultralytics loads just this file.

    It trims spaces, adds ``.pt`` to a bare name, drops a checkpoint's apostrophes and turns ``yolov5s.pt``
    into ``yolov5su.pt``. It then loads what has that name, or downloads it, even when told to be offline.
    """
    suffix = path.suffix.lower()
    if suffix in (".yaml", ".yml"):
        raise InputError(f"{path} holds no weights, so its output would be random. Give a trained model.")
    if path.name != path.name.rstrip() or not (suffix or "_model" in path.name):
        raise InputError(
            f"Ultralytics cannot tell the format of '{path}' from its name. "
            "Let it end as Ultralytics wrote it, such as in .pt, .onnx or _openvino_model."
        )
    if suffix != ".pt" or not re.search("'|yolov[35]", str(path)):
        yield str(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        if "'" in folder:
            raise InputError(
                f"Ultralytics misreads the path {path}. Copy the file to one such as /models/a.pt."
            )
        yield shutil.copyfile(path, os.path.join(folder, path.stem.replace("'", "") + "-copy.pt"))
