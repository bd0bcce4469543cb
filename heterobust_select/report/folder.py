"""Keeping a report's files off the files that its search read."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from ..analysis.result import CHOICE_LETTERS, team_file_of
from ..files.guard import Inputs
from ..pool.stored import StoredPool

#: The keywords of ``select_team`` and ``prune_pool`` that may name a file to read.
_READ = ("costs", "groups", "holdout_ids")
_JOURNALS = "[0-9a-f]" * 16 + ".*"


class SearchInputs:
    """The files behind a search or a pruning, from its pool and its keywords."""

    def __init__(self, pool: StoredPool, keywords: Mapping[str, Any]) -> None:
        kept = [getattr(team, "_file", team) for team in keywords.get("keep") or ()]
        self._read = Inputs(*pool.files, *kept, *map(keywords.get, _READ), images=keywords.get("images"))
        against = keywords.get("against")
        self._against = Inputs(against, getattr(against, "_file", None))

    def check_report(self, folder: Path) -> None:
        """The team of ``against`` may be one of the folder's own, since a rerun keeps a copy of those."""
        teams = [folder / team_file_of(choice) for choice in range(len(CHOICE_LETTERS))]
        others = [folder / name for name in ("report.json", "report.html", "teams.csv")]
        self._read.refuse_overwriting([*teams, *others])
        self._against.refuse_overwriting([*filter(os.path.islink, teams), *others])

    def check_pruning(self, folder: Path) -> None:
        self._check([folder / "prune.json", folder / "prune.html"])

    def check_journals(self, folder: Path | None) -> None:
        self._check([] if folder is None else list(folder.glob(_JOURNALS)))

    def _check(self, targets: list[Path]) -> None:
        self._read.refuse_overwriting(targets)
        self._against.refuse_overwriting(targets)
