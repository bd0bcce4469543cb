"""Measure the diversity of any classifiers, from a table that says where each one is right."""

import numpy as np
import pandas as pd

from heterobust_select import measure_diversity

# Two simulated classifiers find the same inputs hard, and a third has troubles of its own.
random = np.random.default_rng(0)
hard, other = random.random((2, 1000))
right = pd.DataFrame(
    {"forest": hard < 0.80, "boosting": hard + random.normal(0, 0.05, 1000) < 0.82, "network": other < 0.75}
)

print(measure_diversity(right).pairs.round(2))
