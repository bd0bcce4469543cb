"""A factory for the images of sample_files.py, in which each object has a colour of its own.

Like a real detector, it shrinks each image to its input first. So it places edges roughly, and misses the
smallest objects.
"""

import numpy as np


class Toy:
    classes = ("bicycle", "car", "person")
    #: The longer side that images are resized to. ``--views auto`` reads it.
    input_size = 64

    def detect(self, images: list[np.ndarray]) -> list[tuple[list, list, list]]:
        return [self._find(image) for image in images]

    def _find(self, image: np.ndarray) -> tuple[list, list, list]:
        step = max(image.shape[:2]) / self.input_size
        rows, columns = (np.arange(step / 4, side, step).astype(int) for side in image.shape[:2])
        small = image[rows][:, columns]
        boxes, scores, labels = [], [], []
        for label in range(len(self.classes)):
            for shade in np.unique(small[..., label][small[..., label] > 150]):
                y, x = np.nonzero(small[..., label] == shade)
                if len(x) > 4:
                    boxes.append(step * np.array([x.min(), y.min(), x.max() + 1, y.max() + 1]))
                    scores.append((len(x) / (len(x) + 40)) ** 3)
                    labels.append(label)
        return boxes, scores, labels
