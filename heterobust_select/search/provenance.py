"""How a result was made, and what its reader should be warned of."""

import json
from dataclasses import fields

from ..data.errors import count
from ..data.version import __version__
from ..pool.health import copies, model_problems
from .contest import Contest
from .result import FORMAT_VERSION
from .rows import Row

# These change how fast a result comes, or are too long to repeat; the split and the costs are reported.
_LEFT_OUT = ("jobs", "scheduler", "groups", "holdout_ids", "costs")


def provenance(contest: Contest) -> Row:
    """The fields that the main job's report and ``prune``'s have in common."""
    arena, split, pool, ledger = contest.arena, contest.split, contest.arena.pool, contest.ledger
    given = {
        f.name: getattr(contest.settings, f.name) for f in fields(contest.settings) if f.name not in _LEFT_OUT
    }
    # As JSON would hold them: lists for tuples, and plain numbers for NumPy's.
    settings = json.loads(json.dumps(given, default=lambda value: value.item()))
    settings |= {
        "max_size": int(ledger.rules.max_size),
        "metric": arena.evaluator.metric.name,
        "split_seed": int(split.seed),
    }
    warnings = list(contest.warnings)
    for name in arena.names:
        warnings += [problem for c in arena.conditions for problem in model_problems(pool, name, c)]
    warnings += copies(pool)
    if ledger.stop.reason:
        cause = "interrupted" if ledger.stop.reason == "interrupt" else "stopped by --timeout"
        warnings.insert(
            0, f"The search was {cause} after {count(len(ledger.listed), 'team')}. This is the best so far."
        )
    return {
        "format_version": FORMAT_VERSION,
        "pool": pool.name,
        "metric": arena.evaluator.metric.name,
        "evaluations": len(ledger.listed),
        "selection_images": int(split.selection.sum()),
        "holdout_images": int(split.holdout.sum()),
        "conditions": arena.conditions,
        "stopped": ledger.stop.reason,
        "sample_note": pool.manifest.sample_note,
        "warnings": warnings,
        "version": __version__,
        "pool_fingerprint": pool.fingerprint,
        "settings": settings,
        "grouped": contest.settings.groups is not None,
        "holdout_ids": pool.truth.ids_of(split.holdout),
    }
