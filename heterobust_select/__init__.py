"""Pick the few object detectors or classifiers worth running together.

The names in ``__all__`` are the public interface. They load on first use, so that deploying a
``Team`` imports neither optuna, pandas nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.version import __version__ as __version__

#: The module of each public class and function.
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
    "apply_view": ".api.views",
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
_PUBLIC = sorted([*_HOMES, "__version__", "plots"])

# A static checker cannot read a computed ``__all__``. It takes ``import x as x`` for an export.
if TYPE_CHECKING:
    from .api.diversity import Diversity as Diversity
    from .api.diversity import measure_diversity as measure_diversity
    from .api.download import download_truth as download_truth
    from .api.fuse import fuse_files as fuse_files
    from .api.importing import import_files as import_files
    from .api.info import describe_pool as describe_pool
    from .api.info import list_pools as list_pools
    from .api.pool import Pool as Pool
    from .api.predict import predict_files as predict_files
    from .api.prune import Pruning as Pruning
    from .api.prune import prune_pool as prune_pool
    from .api.run import run_model as run_model
    from .api.run import run_models as run_models
    from .api.score import score_team as score_team
    from .api.select import Selection as Selection
    from .api.select import select_team as select_team
    from .api.select import write_report as write_report
    from .api.team import Team as Team
    from .api.views import apply_view as apply_view
    from .classification.team.team import FusedClasses as FusedClasses
    from .data.errors import InputError as InputError
    from .detection.api.fuse_boxes import fuse_boxes as fuse_boxes
    from .detection.api.robustness import attack_model as attack_model
    from .detection.api.robustness import measure_vulnerability as measure_vulnerability
    from .detection.team.outputs import FusedBoxes as FusedBoxes
    from .report import plots as plots
    from .report.scores import TeamScore as TeamScore
else:
    __all__ = _PUBLIC


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(".report.plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return _PUBLIC
