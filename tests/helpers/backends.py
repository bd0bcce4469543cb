"""Scoring backends for tests, and a search that runs through one."""

import numpy as np

from heterobust_select.analysis.against import team_digest
from heterobust_select.analysis.report import build_report
from heterobust_select.data.options import OPTIONS, Settings
from heterobust_select.data.progress import SILENT
from heterobust_select.search.run import open_search


def settings_of(**options):
    assert options.keys() <= OPTIONS.keys()
    return Settings(
        *(type(group)(**{k: v for k, v in options.items() if k in vars(group)}) for group in Settings())
    )


def report_through(backend, pool, journal_dir=None, **options):
    with open_search(pool, settings_of(**options), SILENT, journal_dir, backend.wrapping) as search:
        outcome = search.run()
        teams = (outcome.task.build_team(team) for team in (outcome.recommended, *outcome.alternatives))
        return build_report(outcome, None, SILENT, [team_digest(t.record) for t in teams])


class Recording:
    """Notes every team that is fused, and on how many images. ``before`` is called ahead of each batch."""

    def __init__(self, before=lambda backend: None):
        self.fused, self._before = [], before

    def wrapping(self, real):
        self.real, self.batch_size = real, real.batch_size
        return self

    def terms(self, candidates, images):
        self._before(self)
        self.fused += [(candidate, int(images.sum())) for candidate in candidates]
        return self.real.terms(candidates, images)


class Scripted(Recording):
    """Gives each team the value ``script(candidate, images)``, and fuses nothing."""

    def __init__(self, script):
        super().__init__()
        self._script = script

    def terms(self, candidates, images):
        return [np.full((2, 1, 1), self._script(candidate, images), float) for candidate in candidates]
