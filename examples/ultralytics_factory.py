"""An Ultralytics YOLO detector that can be run and attacked.

    pip install ultralytics
    select-team run --pool P --model examples/ultralytics_factory.py:load --weights best.pt --images DIR
    select-team attack --pool P --victim best --images DIR --kind vanishing --trust-code

Ultralytics is licensed under the AGPL, and its .pt files are pickles: load only those that you trust.
"""

from functools import cached_property

import numpy as np
import torch
from torch.nn import functional
from ultralytics import YOLO
from ultralytics.cfg import get_cfg


class Yolo:
    def __init__(self, weights: str, device: str, size: int | None, half: bool) -> None:
        self.weights, self.device = weights, device
        self.yolo = YOLO(weights)
        # A checkpoint remembers the size that it was trained at. Ultralytics' own default is 640.
        self.size = size or int(np.max(self.yolo.overrides.get("imgsz") or 640))
        self.classes = self.yolo.names
        # Its default cut of 0.25 would handicap the model.
        self.options = {"conf": 0.01, "device": device, "verbose": False}
        if size:
            self.options["imgsz"] = size
        if half:
            self.options["half"] = True

    def detect(self, images: list[np.ndarray]) -> list[tuple[torch.Tensor, torch.Tensor, torch.Tensor]]:
        # A batch of mixed shapes would be padded to squares, and give other boxes than each image alone.
        found = {}
        for shape in {image.shape for image in images}:
            batch = [i for i, image in enumerate(images) if image.shape == shape]
            bgr = [np.ascontiguousarray(images[i][..., ::-1]) for i in batch]
            for i, result in zip(batch, self.yolo.predict(bgr, **self.options), strict=True):
                found[i] = result.boxes.xyxy, result.boxes.conf, result.boxes.cls
        return [found[i] for i in range(len(images))]

    @cached_property
    def network(self) -> torch.nn.Module:
        """A second copy: predict() fuses the first one's layers into tensors that take no gradient."""
        network = YOLO(self.weights).model.float().eval().requires_grad_(False).to(self.device)
        # The box terms would only weaken an attack.
        network.args, network.criterion = get_cfg(overrides={"box": 0.0, "dfl": 0.0}), None
        return network

    def loss(self, image: torch.Tensor, boxes: torch.Tensor, labels: torch.Tensor) -> torch.Tensor:
        """Ultralytics' own classification loss, on the image letterboxed as predict() does it."""
        scale, stride = self.size / max(image.shape[1:]), int(self.network.stride.max())
        height, width = (max(round(side * scale), 1) for side in image.shape[1:])
        across, down = -width % stride, -height % stride
        left, top = across // 2, down // 2
        pixels = functional.interpolate(image[None], (height, width), mode="bilinear")
        pixels = functional.pad(pixels, (left, across - left, top, down - top), value=114 / 255)

        frame = boxes.new_tensor([width + across, height + down] * 2)
        corners = (boxes * scale + boxes.new_tensor([left, top] * 2)) / frame
        batch = {
            "img": pixels,
            "batch_idx": boxes.new_zeros(len(boxes)),
            "cls": labels[:, None].float(),
            "bboxes": torch.cat([(corners[:, :2] + corners[:, 2:]) / 2, corners[:, 2:] - corners[:, :2]], 1),
        }
        return self.network.loss(batch)[0].sum()


def load(weights: str, device: str = "cpu", size: int | None = None, half: bool = False) -> Yolo:
    return Yolo(weights, device, size, half)
