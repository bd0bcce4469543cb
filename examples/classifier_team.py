"""Choose a team of classifiers from their outputs, and fuse a new batch with it."""

import numpy as np

from heterobust_select import Pool, select_team

CLASSES = ["bird", "cat", "dog", "fox"]
SKILL = {"large": 2.4, "medium": 2.1, "small": 1.8, "tiny": 1.0}
random = np.random.default_rng(0)


def logits(model: str, labels: np.ndarray) -> np.ndarray:
    """Stands in for running a model: (images, classes)."""
    return random.normal(size=(len(labels), len(CLASSES))) + SKILL[model] * np.eye(len(CLASSES))[labels]


validation = random.integers(len(CLASSES), size=2000)
pool = Pool.create(None, truth=validation, class_names=CLASSES)
for name, cost in zip(SKILL, [40, 15, 6, 2], strict=True):
    pool.add(name, logits(name, validation), cost=cost)

result = select_team(pool, max_cost=30)
print(*result.details.verdict, sep="\n")

new = random.integers(len(CLASSES), size=5)
fused = result.team.fuse({name: logits(name, new) for name in result.team.members})
print(fused.names, fused.confidence)
