"""Measure the diversity of any classifiers, from a table that says where each one is right."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd

# Two simulated classifiers find the same inputs hard, and a third has troubles of its own.
random = np.random.default_rng(0)
hard, other = random.random((2, 1000))
right = {
    "forest": hard < 0.80,
    "boosting": hard + random.normal(0, 0.05, 1000) < 0.82,
    "network": other < 0.75,
}
pd.DataFrame(right).astype(int).to_csv("oracle.csv", index=False)

command = [sys.executable, "-m", "heterobust_select", "diversity", "--oracle", "oracle.csv", "--json"]
result = json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)
print(pd.DataFrame(result["pairs"]).round(2))
