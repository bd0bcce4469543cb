"""What a search returns."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ..fusion.team import Team

if TYPE_CHECKING:
    import pandas as pd

FORMAT_VERSION = 1

#: The fields of an entry of ``teams``, in the order of ``teams.csv``.
TEAM_COLUMNS = (
    *("rank", "members", "map", "selection_gain", "holdout_map", "gain", "gain_low", "gain_high", "cost"),
    *("fusion", "iou", "weights", "calibrated", "tuned"),
    *(
        "focal_pairwise",
        "focal_nonpairwise",
        "raw_pairwise",
        "raw_nonpairwise",
        "pareto_diversity",
        "pareto_cost",
    ),
)


@dataclass(frozen=True, eq=False, repr=False)
class Selection:
    """
    Attributes:
        team: The recommended team, ready to ``save`` or ``fuse``.
        report: The content of ``report.json``.
    """

    team: Team
    report: dict[str, Any]

    @cached_property
    def teams(self) -> "pd.DataFrame":
        """Every team scored, best first."""
        import pandas as pd

        return pd.DataFrame(self.report["teams"], columns=list(TEAM_COLUMNS))

    def __repr__(self) -> str:
        return f"<Selection of {' + '.join(self.team.members)} from {len(self.report['teams'])} teams>"
