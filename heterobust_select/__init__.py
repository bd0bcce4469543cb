"""Pick the few object detectors worth running together.

The names in ``__all__`` are the public interface. They load on first use, so that deploying a
``Team`` imports neither optuna, pandas nor torch.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .data.version import __version__

if TYPE_CHECKING:
    from .api.pool import Pool
    from .data.errors import InputError
    from .fusion.team import Team
    from .report import plots
    from .report.outputs import write_report
    from .search.result import Selection
    from .search.select import select_team

__all__ = ["InputError", "Pool", "Selection", "Team", "__version__", "plots", "select_team", "write_report"]

_HOMES = {
    "InputError": ".data.errors",
    "Pool": ".api.pool",
    "Selection": ".search.result",
    "Team": ".fusion.team",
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
