"""The optuna journal of a search: every team scored, so that a killed search resumes.

The study in the journal is only a store of scores, which optuna-dashboard can browse. Resuming replays the
search from its start with those scores at hand, and so ends where an unbroken run would.
"""

import hashlib
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import optuna
from filelock import BaseFileLock, FileLock, Timeout
from optuna.storages.journal import JournalFileBackend, JournalStorage

from ..data.errors import InputError
from ..data.options import Settings
from ..data.version import __version__
from ..files.writing import cannot_write
from ..kernels.compiling import kernel_digest
from ..scoring.candidate import Candidate, ModelIndices
from ..scoring.scorer import Score
from ..scoring.task import Task

#: The search score, and focal diversity.
OBJECTIVES = [optuna.study.StudyDirection.MAXIMIZE] * 2

DiversityOfTeams = Callable[[Sequence[ModelIndices]], np.ndarray]


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


def journal_name(task: Task, settings: Settings) -> str:
    """A digest of all that the scores depend on, so that old scores are never taken for new ones."""
    options = settings.comparison.robust, settings.diversity, settings.search.paper, settings.search.seed
    causes = __version__, kernel_digest(), Score._fields, task.fingerprint(), task.fusion, *options
    return hashlib.sha256(repr(causes).encode()).hexdigest()[:16] + ".log"


class _BatchedFile(JournalFileBackend):
    """optuna's journal file, synced to disk once per batch of teams instead of once per team."""

    def __init__(self, path: Path, lock: Any) -> None:
        super().__init__(str(path), lock)
        os.truncate(path, path.read_bytes().rfind(b"\n") + 1)  # a kill may have cut the last line short
        self._logs = list(super().read_logs(0))
        self._unwritten: list[dict[str, Any]] = []

    def read_logs(self, log_number_from: int) -> Any:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self._logs += logs
        self._unwritten += logs

    def append_like_last(self, **changes: Any) -> None:
        """For the file alone: the open study does not get to read it."""
        self._unwritten.append(self._logs[-1] | changes)

    def flush(self) -> None:
        super().append_logs(self._unwritten)
        self._unwritten = []


class Journal:
    """Holds the teams that are fused by the task's rule with equal weights.

    Attributes:
        recalled: The values that an earlier run recorded.
    """

    def __init__(self, path: Path, lock: BaseFileLock, task: Task, diversity: DiversityOfTeams) -> None:
        self._path, self._diversity = path, diversity
        self._models, self._fusion = task.comparison.models, task.fusion
        self._file = _BatchedFile(path, lock)
        self._study = optuna.create_study(
            storage=JournalStorage(self._file),
            study_name="select-team",
            directions=OBJECTIVES,
            sampler=optuna.samplers.RandomSampler(0),
            load_if_exists=True,
        )
        self._size_of_last = 0
        self.recalled: dict[Candidate, Score] = {}
        for trial in self._study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE]):
            members = tuple(map(self._models.index, trial.user_attrs["members"]))
            candidate = Candidate(members, self._fusion, trial.user_attrs["calibrated"])
            self.recalled[candidate] = Score(trial.values[0], trial.user_attrs["metric"])

    def record(self, values: Mapping[Candidate, Score]) -> None:
        plain = [c for c in values if c.is_fused and c == Candidate(c.members, self._fusion, c.calibrated)]
        if not plain:
            return
        for candidate, diversity in zip(plain, self._diversity([c.members for c in plain]), strict=True):
            members = [self._models[model] for model in candidate.members]
            score = values[candidate]
            attributes = {"members": members, "calibrated": candidate.calibrated, "metric": score.metric}
            positions = {f"member_{i + 1}": model for i, model in enumerate(candidate.members)}
            self._add_or_copy_trial(positions, [score.search, float(diversity)], attributes)
        try:
            self._file.flush()
        except OSError as error:
            raise cannot_write(self._path, error) from error

    def _add_or_copy_trial(self, positions: dict[str, int], values: list[float], attributes: Any) -> None:
        """optuna writes an entry whenever the size of team changes. The others are copies with new values.

        That skips optuna's checks, which take 0.3 ms a team on the main thread, and make a search of 4,083
        small teams a sixth longer (benchmarks/speed.py shortcuts).
        """
        if len(positions) == self._size_of_last:
            self._file.append_like_last(values=values, params=positions, user_attrs=attributes)
        else:
            self._add_trial(positions, values, attributes)
            self._size_of_last = len(positions)

    def _add_trial(self, positions: dict[str, int], values: list[float], attributes: Any) -> None:
        choice = optuna.distributions.CategoricalDistribution(self._models)
        trial = optuna.trial.create_trial(
            values=values,
            params={name: self._models[model] for name, model in positions.items()},
            distributions=dict.fromkeys(positions, choice),
            user_attrs=attributes,
        )
        self._study.add_trial(trial)


@contextmanager
def open_journal(path: Path, task: Task, diversity: DiversityOfTeams) -> Iterator[Journal]:
    # The system frees this lock when its process dies. optuna's own would make the next run wait 30 s.
    lock = FileLock(path.with_suffix(".busy"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        held = lock.acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"Another search is writing {path}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise cannot_write(path.parent, error) from error
    with held:
        try:
            journal = Journal(path, lock, task, diversity)
        except OSError as error:
            raise cannot_write(path, error) from error
        except (AssertionError, KeyError, TypeError, ValueError):
            os.replace(path, path.with_suffix(".damaged"))  # its teams are scored again
            journal = Journal(path, lock, task, diversity)
        yield journal
