"""Factories for the tests. A scene is grey, and an object is a 16-pixel cell with one colour raised a little.

The cluster tests send this file to workers, so it imports nothing of the tests.
"""

import os
import signal
import time
import zlib
from pathlib import Path

import numpy as np

CELL, GREY, CONTRAST = 16, 120, 10
CLASSES = ["red", "green", "blue"]


def cell_boxes(rows, columns):
    y, x = np.divmod(np.arange(rows * columns), columns)
    return CELL * np.column_stack([x, y, x + 1, y + 1]).astype(float)


class Cells:
    """Finds every object of a scene, and nothing else."""

    def __init__(self):
        self.classes = CLASSES

    def logits(self, image):
        """(cells, 3), from a numpy or torch (H, W, 3) image in 0-255."""
        rows, columns = image.shape[0] // CELL, image.shape[1] // CELL
        cells = image[: rows * CELL, : columns * CELL].reshape(rows, CELL, columns, CELL, 3)
        return (cells.mean((1, 3)).reshape(-1, 3) - GREY - CONTRAST / 2) / 2

    def detect(self, images):
        results = []
        for image in images:
            logits = self.logits(image)
            cell, label = np.nonzero(logits > 0)
            boxes = cell_boxes(image.shape[0] // CELL, image.shape[1] // CELL)[cell]
            results.append((boxes, 1 / (1 + np.exp(-logits[cell, label])), label))
        return results


class Shaky(Cells):
    """Its boxes and scores are off, and it finds two things more, all by chance but alike for one image."""

    def detect(self, images):
        results = []
        for image, (boxes, scores, labels) in zip(images, super().detect(images), strict=True):
            random = np.random.default_rng(zlib.crc32(image.astype(np.uint8).tobytes()))
            boxes = np.vstack([boxes, cell_boxes(2, 2)[1:3]])
            scores = np.r_[scores * random.uniform(0.7, 1, len(scores)), random.uniform(0.01, 0.2, 2)]
            results.append((boxes + random.uniform(-1, 2, boxes.shape), scores, np.r_[labels, 0, 1]))
        return results


class WithLoss(Cells):
    def cells_of(self, image, boxes):
        return ((boxes[:, 1] // CELL) * (image.shape[2] // CELL) + boxes[:, 0] // CELL).long()

    def loss(self, image, boxes, labels):
        import torch

        logits = self.logits(255 * image.permute(1, 2, 0))
        wanted = torch.zeros_like(logits)
        wanted[self.cells_of(image, boxes), labels] = 1
        return torch.nn.functional.binary_cross_entropy_with_logits(logits, wanted, reduction="sum")


class WithClassScores(WithLoss):
    def class_scores(self, image, boxes):
        return [[3.0, 2.0, 1.0]] * len(boxes)


class Maps:
    def __init__(self):
        self.classes = ["Background", *CLASSES]

    def segment(self, images):
        raised = [image[::2, ::2].transpose(2, 0, 1) > GREY + CONTRAST / 2 for image in images]
        return [np.concatenate([~mask.any(0, keepdims=True), mask]).astype(np.float32) for mask in raised]


class Watched(WithLoss):
    """Logs its process to the file in CELLS_LOG at each image, and kills it at line CELLS_KILL of the log."""

    def note(self):
        log = Path(os.environ["CELLS_LOG"])
        with log.open("a") as stream:
            stream.write(f"{os.getpid()}\n")
        if os.environ.get("CELLS_KILL") and len(log.read_text().split()) >= int(os.environ["CELLS_KILL"]):
            try:
                log.with_suffix(".killed").touch(exist_ok=False)
            except FileExistsError:
                return
            os.kill(os.getpid(), signal.SIGKILL)

    def detect(self, images):
        for _ in images:
            self.note()
            time.sleep(0.01)
        return super().detect(images)

    def loss(self, image, boxes, labels):
        self.note()
        return super().loss(image, boxes, labels)


def plain():
    print("A model may print.")
    return Cells()


def attackable():
    return WithLoss()


def ranking():
    return WithClassScores()


def segmenter():
    return Maps()


def watched(weights=None):
    model = Watched()
    if weights:
        model.classes = Path(weights).read_text().split()
    return model
