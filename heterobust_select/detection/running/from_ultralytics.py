"""``ultralytics:FILE``: a detector in any format that Ultralytics loads."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch.nn import functional

from ...data.errors import InputError
from ...inference.devices import require_recent
from ...inference.networks import MIN_SCORE, by_shape
from ...inference.spec import Spec

_TASKS_WITH_BOXES = ("detect", "segment", "pose", "obb")
#: Ultralytics' own input size for a checkpoint that states none, and the grey that it pads with.
_DEFAULT_SIZE, _PADDING = 640, 114 / 255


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

    def applied(self, found: Any) -> tuple[torch.Tensor, torch.Tensor, torch.Tensor]:
        kept = max(self.most, int((found.conf >= self.confident).sum()))
        rows = found.conf.argsort(descending=True, stable=True)[:kept]
        return found.xyxy[rows], found.conf[rows], found.cls[rows]


_USUAL_LIMITS = Limits()


@contextmanager
def _contained() -> Iterator[None]:
    """Undo what importing Ultralytics and loading a model change for every other model of the process.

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
        yield
    finally:
        logger.removeFilter(is_warning)
        torch.set_num_threads(threads)
        Image.open = opener


class Detector:
    """The adapter for ``yolo``, an ``ultralytics.YOLO``."""

    def __init__(self, yolo: Any, spec: Spec, device: str, limits: Limits = _USUAL_LIMITS) -> None:
        if yolo.task not in _TASKS_WITH_BOXES:
            raise InputError(f"{spec.text} is a '{yolo.task}' model, and gives no boxes. Choose a detector.")
        self.yolo, self.device, self._file, self._limits = yolo, device, spec.target, limits
        self._options: dict[str, Any] = {
            "conf": MIN_SCORE,
            "iou": limits.nms_iou,
            "device": device,
            "verbose": False,
        }
        if spec.edges:
            self._options["imgsz"] = spec.edges[1] or spec.edges[0]
        if spec.half:
            from ultralytics.utils import DEFAULT_CFG_DICT

            # The option was renamed within 8.4, and its old name draws a warning on every image.
            self._options |= {"quantize": 16} if "quantize" in DEFAULT_CFG_DICT else {"half": True}
        # Most exports take one image at a time.
        self._takes_batches = isinstance(yolo.model, torch.nn.Module)
        with _contained():
            self.detect([np.zeros((64, 64, 3), np.uint8)])  # An export is loaded on first use.
        spec.check_class_count(len(yolo.names))
        self.classes = dict(enumerate(spec.names)) if spec.names else yolo.names

    def detect(self, images: list[np.ndarray]) -> list[Any]:
        def run(group: list[np.ndarray]) -> list[Any]:
            results = self.yolo.predict([_as_bgr(image) for image in group], **self._options)
            return [self._limits.applied(one.obb if one.boxes is None else one.boxes) for one in results]

        shapes = [image.shape for image in images] if self._takes_batches else range(len(images))
        return by_shape(images, shapes, run)


def _as_bgr(image: np.ndarray) -> np.ndarray:
    # Copying channel by channel is several times faster than copying image[..., ::-1].
    return np.dstack([image[..., 2], image[..., 1], image[..., 0]])


class AttackableDetector(Detector):
    """A checkpoint of a plain detector. Exports have no gradient, and other tasks' losses need masks."""

    @cached_property
    def _network(self) -> torch.nn.Module:
        """A second copy: predict() fuses the first one's layers into tensors that take no gradient."""
        from ultralytics import YOLO
        from ultralytics.cfg import get_cfg

        network = YOLO(self._file).model.float().eval().requires_grad_(False).to(self.device)
        # The box terms would only weaken an attack.
        network.args = get_cfg(overrides={"box": 0.0, "dfl": 0.0})
        network.criterion = None
        return network

    def loss(self, image: torch.Tensor, boxes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Ultralytics' own classification loss, on the image letterboxed as predict() does it."""
        size = self._options.get("imgsz") or self.yolo.overrides.get("imgsz") or _DEFAULT_SIZE
        scale = np.max(size) / max(image.shape[1:])
        stride = int(self._network.stride.max())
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
        return self._network.loss(batch)[0].sum()


def build(spec: Spec, device: str, limits: Limits = _USUAL_LIMITS) -> Detector:
    """Loading a checkpoint unpickles it: the caller has made sure that the user wants that."""
    if spec.weights:
        raise InputError(f"{spec.text} holds its own weights. Leave out --weights.")
    require_recent(spec.text, "ultralytics")
    with _contained():
        from ultralytics import YOLO

        yolo = YOLO(spec.target)
    has_loss = isinstance(yolo.model, torch.nn.Module) and yolo.task == "detect"
    return (AttackableDetector if has_loss else Detector)(yolo, spec, device, limits)
