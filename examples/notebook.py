# %% [markdown]
# # From DataFrames to a team
# Run this as a script, or cell by cell. In Jupyter, each result displays as a table.

# %% The truth: one row for each object. Here it is simulated.
import numpy as np
import pandas as pd

from heterobust_select import Pool, measure_diversity, prune_pool, score_team, select_team

random, objects = np.random.default_rng(0), 1200
corners = ["x1", "y1", "x2", "y2"]
top_left = random.uniform(0, 500, (objects, 2))
truth = pd.DataFrame(np.hstack([top_left, top_left + random.uniform(40, 120, (objects, 2))]), columns=corners)
truth["image_id"] = np.arange(objects) // 4
truth["label"] = random.choice(["car", "person"], objects)


def simulated_model(recall: float, error: float) -> pd.DataFrame:
    """One row for each detection, with the truth's columns and a score."""
    found = truth[random.random(objects) < recall].copy()
    errors = random.normal(0, error, (len(found), 4))
    found[corners] += errors
    found["score"] = np.exp(-np.abs(errors).mean(axis=1) / 3) * random.uniform(0.2, 1, len(found))
    return found


# %% A pool. With a name or a path in place of None, it is kept on disk.
pool = Pool.create(None, truth=truth)
pool.add("large", simulated_model(recall=0.85, error=3), cost=40.0)
pool.add("medium", simulated_model(recall=0.8, error=4), cost=15.0)
pool.add("small", simulated_model(recall=0.7, error=5), cost=6.0)
pool.add("tiny", simulated_model(recall=0.4, error=7), cost=2.0)

# %% The best team that costs at most 60, and what it gains on held-out images.
result = select_team(pool, max_cost=60, progress=True)
team = result.recommended
print(f"{team.members} gains {team.gain:.1f} mAP (95% interval {team.gain_low:.1f} to {team.gain_high:.1f})")
print(result.teams[["members", "map", "cost"]].head())

# %% Any other team, which models fail together, and which can be retired.
print(score_team(pool, ["medium", "small"]).map)
print(measure_diversity(pool).pairs[["a", "b", "rho"]])
print(prune_pool(pool, tolerance=1.0).reasons)

# %% The file to deploy.
result.team.save("team.json")
