"""Pick the few object detectors worth running together.

The names in ``__all__`` are the public interface. They load on first use, so that deploying a
``Team`` imports neither optuna, pandas nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.version import __version__

if TYPE_CHECKING:
    from .api.diversity import Diversity
    from .data.errors import InputError
    from .api.pool import Pool
    from .api.prune import Pruning
    from .api.selection import Selection
    from .fusion.team import Team
    from .report.scores import TeamScore
    from .api.attack import attack_model
    from .api.info import describe_pool
    from .api.fuse import fuse_files
    from .api.info import list_pools
    from .api.diversity import measure_diversity
    from .api.vulnerability import measure_vulnerability
    from .api.prune import prune_pool
    from .api.run import run_model
    from .api.importing import import_files
    from .api.select import select_team
    from .api.selection import write_report
    from .api.score import score_team
    from .report import plots

__all__ = [
    "Diversity",
    "InputError",
    "Pool",
    "Pruning",
    "Selection",
    "Team",
    "TeamScore",
    "attack_model",
    "describe_pool",
    "fuse_files",
    "list_pools",
    "measure_diversity",
    "measure_vulnerability",
    "prune_pool",
    "run_model",
    "import_files",
    "select_team",
    "write_report",
    "score_team",
    "__version__",
    "plots",
]

_HOMES = {
    "Diversity": ".api.diversity",
    "InputError": ".data.errors",
    "Pool": ".api.pool",
    "Pruning": ".api.prune",
    "Selection": ".api.selection",
    "Team": ".fusion.team",
    "TeamScore": ".report.scores",
    "attack_model": ".api.attack",
    "describe_pool": ".api.info",
    "fuse_files": ".api.fuse",
    "import_files": ".api.importing",
    "list_pools": ".api.info",
    "measure_diversity": ".api.diversity",
    "measure_vulnerability": ".api.vulnerability",
    "prune_pool": ".api.prune",
    "run_model": ".api.run",
    "score_team": ".api.score",
    "select_team": ".api.select",
    "write_report": ".api.selection",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(".report.plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
