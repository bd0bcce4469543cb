"""Pick the few object detectors worth running together.

The names in ``__all__`` are the public interface. They load on first use, so that deploying a
``Team`` imports neither optuna, pandas nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.version import __version__

if TYPE_CHECKING:
    from .api.attack import attack_model
    from .api.fuse import fuse_files
    from .api.importing import import_files
    from .api.pool import Pool
    from .api.run import run_model
    from .api.vulnerability import measure_vulnerability
    from .data.errors import InputError
    from .fusion.team import Team
    from .report import plots
    from .report.outputs import write_report
    from .search.result import Selection
    from .search.select import select_team

__all__ = [
    "InputError",
    "Pool",
    "Selection",
    "Team",
    "__version__",
    "attack_model",
    "fuse_files",
    "import_files",
    "measure_vulnerability",
    "plots",
    "run_model",
    "select_team",
    "write_report",
]

_HOMES = {
    "InputError": ".data.errors",
    "Pool": ".api.pool",
    "Selection": ".search.result",
    "Team": ".fusion.team",
    "attack_model": ".api.attack",
    "fuse_files": ".api.fuse",
    "measure_vulnerability": ".api.vulnerability",
    "run_model": ".api.run",
    "import_files": ".api.importing",
    "select_team": ".search.select",
    "write_report": ".report.outputs",
}


def __getattr__(name: str) -> Any:
    if name == "plots":
        return import_module(".report.plots", __name__)
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(_HOMES[name], __name__), name)


def __dir__() -> list[str]:
    return sorted(__all__)
