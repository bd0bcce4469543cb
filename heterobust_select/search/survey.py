"""Diversity alone, with no fusion: of a pool's models, or of any classifiers."""

from collections.abc import Sequence

import numpy as np

from ..data.errors import InputError, count
from ..diversity.copies import NearCopy, near_copies
from ..diversity.focal import MEASURES, NONPAIRWISE, FocalDiversity
from ..diversity.pairs import pair_measures
from ..diversity.teams import largest
from ..diversity.votes import vote_measures
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_metric
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from .arena import class_mask, found_by
from .deploying import fit_calibration
from .entrants import entrants, shared_images
from .settings import Settings

#: Of each size, at most this many teams are listed: the most diverse ones.
MOST_LISTED = 20_000


def pool_near_copies(pool: StoredPool, names: Sequence[str], images: np.ndarray) -> list[NearCopy]:
    objects = pool.truth.counted & images[pool.truth.image]
    return near_copies(np.array([pool.matched(name).score[objects] for name in names]), names)


def pool_oracle(pool: StoredPool, settings: Settings) -> tuple[list[str], np.ndarray, list[str]]:
    """The models, which objects each finds on the images they share, and warnings."""
    conditions, truth = [CLEAN, settings.condition], pool.truth
    names, warnings = entrants(pool, conditions, settings)
    images = shared_images(pool, names, conditions, warnings)
    metric = get_metric(settings.metric or truth.metric, settings.max_dets)
    evaluator = Evaluator(truth, metric, class_mask(truth, settings.classes))
    objects, rows = truth.counted & images[truth.image] & evaluator.classes[truth.label], []
    for name in names:
        calibration = None if settings.calibrate is False else fit_calibration(pool, name, evaluator, images)
        rows.append(
            found_by(pool.matched(name, settings.condition).score[objects], calibration, settings.min_score)
        )
    return names, np.array(rows), warnings


def survey(names: Sequence[str], correct: np.ndarray, settings: Settings) -> dict[str, object]:
    """Teams size by size, the most diverse first, and every pair. ``correct`` is (models, objects)."""
    order = sorted(range(len(names)), key=names.__getitem__)
    names, correct = [names[i] for i in order], correct[order]
    if not correct.shape[1]:
        raise InputError("There is no object to measure diversity on. Check the truth.")
    if settings.max_size == 1:
        raise InputError("Diversity needs teams of at least two. Raise --max-size.")
    diversity = FocalDiversity(correct, settings.focal_weights, settings.seed, settings.threads)
    teams, notes = [], []
    for size in range(max(settings.min_size, 2), settings.largest_size(len(names)) + 1):
        rows = diversity.teams(size)
        scores = diversity.scores(rows)
        if len(rows) > MOST_LISTED:
            notes.append(
                f"Of {count(len(rows), 'team')} of {size}, the {MOST_LISTED:,} most diverse are listed."
            )
        for i in largest(np.nan_to_num(scores[:, NONPAIRWISE], nan=-1), MOST_LISTED):
            focal = {
                name: None if np.isnan(v) else v for name, v in zip(MEASURES, scores[i].tolist(), strict=True)
            }
            teams.append({"members": [names[m] for m in rows[i]], **focal, **vote_measures(correct[rows[i]])})
    return {
        "objects": correct.shape[1],
        "models": [
            {"name": name, "recall": float(row.mean())} for name, row in zip(names, correct, strict=True)
        ],
        "teams": teams,
        "pairs": pair_measures(correct, names),
        "warnings": notes,
    }
