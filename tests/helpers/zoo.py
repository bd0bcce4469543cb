"""A small simulated zoo of classifiers."""

import numpy as np
import pandas as pd
from scipy.special import softmax

#: Not in alphabetical order, so that a reader which sorts them is caught.
NAMES = ["plane", "car", "bird", "cat", "deer"]
IMAGES = 300
#: Not in id order, so that position and id disagree.
IDS = [f"img{i}.jpg" for i in np.random.default_rng(1).permutation(IMAGES)]
TRUE = np.random.default_rng(0).integers(0, len(NAMES), IMAGES)


def logits(seed, true=TRUE, classes=None, skill=2.0):
    values = np.random.default_rng(100 + seed).normal(size=(len(true), classes or len(NAMES)))
    values[np.arange(len(true)), true] += skill
    return values


def probabilities(seed, **options):
    return softmax(logits(seed, **options), axis=1)


def truth():
    return pd.DataFrame({"image_id": IDS, "label": TRUE, "name": np.array(NAMES)[TRUE]})


def accuracy(values):
    return 100 * np.mean((values if values.ndim == 1 else values.argmax(axis=1)) == TRUE)
