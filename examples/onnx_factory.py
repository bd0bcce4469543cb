"""A YOLOv8 or YOLO11 model in ONNX, without torch.

    pip install onnxruntime
    select-team run --pool P --model examples/onnx_factory.py:load --weights yolo11n.onnx --images DIR

It expects one input (1, 3, H, W) and one output (1, 4 + classes, anchors): centre x, centre y, width,
height, then a probability per class. For another head, change ``_boxes``.
"""

import ast

import numpy as np
import onnxruntime
from PIL import Image

MIN_SCORE, NMS_IOU, MAX_BOXES = 0.01, 0.7, 300


class OnnxYolo:
    def __init__(self, weights: str, size: int) -> None:
        wanted = ("CUDAExecutionProvider", "CPUExecutionProvider")
        providers = [name for name in wanted if name in onnxruntime.get_available_providers()]
        self.session = onnxruntime.InferenceSession(weights, providers=providers)
        self.input = self.session.get_inputs()[0]
        self.height, self.width = (side if isinstance(side, int) else size for side in self.input.shape[2:])
        # Ultralytics writes the names into the file. For a file without them, pass --class-names.
        self.classes = ast.literal_eval(self.session.get_modelmeta().custom_metadata_map.get("names", "{}"))

    def detect(self, images: list[np.ndarray]) -> list[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        return [self._boxes(image) for image in images]

    def _boxes(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        height, width = image.shape[:2]
        scale = min(self.width / width, self.height / height)
        inner = max(round(width * scale), 1), max(round(height * scale), 1)
        corner = (self.width - inner[0]) // 2, (self.height - inner[1]) // 2
        canvas = Image.new("RGB", (self.width, self.height), (114, 114, 114))
        canvas.paste(Image.fromarray(image).resize(inner, Image.Resampling.BILINEAR), corner)
        pixels = np.asarray(canvas, np.float32).transpose(2, 0, 1)[None] / 255

        rows = self.session.run(None, {self.input.name: pixels})[0][0].T
        if rows.shape[1] != 4 + len(self.classes):
            raise ValueError(f"expected {4 + len(self.classes)} numbers per anchor, got {rows.shape[1]}")
        anchor, labels = np.nonzero(rows[:, 4:] > MIN_SCORE)
        centre, half, scores = rows[anchor, :2] - corner, rows[anchor, 2:4] / 2, rows[anchor, 4 + labels]
        boxes = (np.hstack([centre - half, centre + half]) / scale).clip(0, [width, height] * 2)
        kept = _suppress(boxes, scores, labels)
        return boxes[kept], scores[kept], labels[kept]


def _suppress(boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray) -> list[int]:
    """The rows that non-maximum suppression keeps, class by class."""
    area = (boxes[:, 2:] - boxes[:, :2]).prod(axis=1)
    left, kept = np.argsort(-scores, kind="stable"), []
    while len(left) and len(kept) < MAX_BOXES:
        best, left = left[0], left[1:]
        kept.append(best)
        sides = np.minimum(boxes[left, 2:], boxes[best, 2:]) - np.maximum(boxes[left, :2], boxes[best, :2])
        shared = sides.clip(0).prod(axis=1)
        left = left[(labels[left] != labels[best]) | (shared <= NMS_IOU * (area[left] + area[best] - shared))]
    return kept


def load(weights: str, size: int = 640) -> OnnxYolo:
    return OnnxYolo(weights, size)
