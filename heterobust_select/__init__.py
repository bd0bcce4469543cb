"""Pick the few object detectors or classifiers worth running together.

The names in ``__all__`` are the public interface. They load on first use, so that deploying a
``Team`` imports neither optuna, pandas nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.version import __version__

if TYPE_CHECKING:
    from .api.diversity import Diversity, measure_diversity
    from .api.download import download_truth
    from .api.fuse import fuse_files
    from .api.importing import import_files
    from .api.info import describe_pool, list_pools
    from .api.pool import Pool
    from .api.predict import predict_files
    from .api.prune import Pruning, prune_pool
    from .api.run import run_model, run_models
    from .api.score import score_team
    from .api.select import Selection, select_team, write_report
    from .api.team import Team
    from .classification.team.team import FusedClasses
    from .data.errors import InputError
    from .detection.api.fuse_boxes import fuse_boxes
    from .detection.api.robustness import attack_model, measure_vulnerability
    from .detection.team.outputs import FusedBoxes
    from .report import plots
    from .report.scores import TeamScore

__all__ = [
    "Diversity",
    "FusedBoxes",
    "FusedClasses",
    "InputError",
    "Pool",
    "Pruning",
    "Selection",
    "Team",
    "TeamScore",
    "__version__",
    "attack_model",
    "describe_pool",
    "download_truth",
    "fuse_boxes",
    "fuse_files",
    "import_files",
    "list_pools",
    "measure_diversity",
    "measure_vulnerability",
    "plots",
    "predict_files",
    "prune_pool",
    "run_model",
    "run_models",
    "score_team",
    "select_team",
    "write_report",
]

_HOMES = {
    "Diversity": ".api.diversity",
    "FusedBoxes": ".detection.team.outputs",
    "FusedClasses": ".classification.team.team",
    "InputError": ".data.errors",
    "Pool": ".api.pool",
    "Pruning": ".api.prune",
    "Selection": ".api.select",
    "Team": ".api.team",
    "TeamScore": ".report.scores",
    "attack_model": ".detection.api.robustness",
    "describe_pool": ".api.info",
    "download_truth": ".api.download",
    "fuse_boxes": ".detection.api.fuse_boxes",
    "fuse_files": ".api.fuse",
    "import_files": ".api.importing",
    "list_pools": ".api.info",
    "measure_diversity": ".api.diversity",
    "measure_vulnerability": ".detection.api.robustness",
    "predict_files": ".api.predict",
    "prune_pool": ".api.prune",
    "run_model": ".api.run",
    "run_models": ".api.run",
    "score_team": ".api.score",
    "select_team": ".api.select",
    "write_report": ".api.select",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(".report.plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
