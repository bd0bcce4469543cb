"""How unsure a detector is of an image. A cascade sends the images with the most doubt on."""

import numpy as np


def box_doubt(
    image: np.ndarray, label: np.ndarray, scores: np.ndarray, class_weights: np.ndarray, images: int
) -> np.ndarray:
    """(images,) the weighted sum of p (1 - p) over each image's boxes, whose scores p are calibrated.

    Unweighted, it is the variance of the number of boxes that are right.
    """
    return np.bincount(image, class_weights[label] * scores * (1 - scores), images)
