"""The optuna journal of a search: every team scored, so that a killed search resumes.

A journal's name is a digest of all that a score depends on, so old scores are never taken for new ones.
Resuming replays the search from its start with the scores at hand, and so ends where an unbroken
run would.
"""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import optuna
from filelock import FileLock, Timeout
from optuna.storages.journal import BaseJournalBackend, JournalStorage

from ..data.errors import InputError
from ..data.files import cannot_write
from .field import Members

STUDY = "select-team"
OBJECTIVES = [optuna.study.StudyDirection.MAXIMIZE] * 2


@contextmanager
def quiet_optuna() -> Iterator[None]:
    before = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        yield
    finally:
        optuna.logging.set_verbosity(before)


class _Lines(BaseJournalBackend):
    """Writes optuna's journal file, a batch at a time. optuna's own backend would stop at a line that
    a kill cut short, and wait 30 s for the dead process's lock."""

    def __init__(self, path: Path) -> None:
        self._path, sound = path, 0
        self._logs: list[dict[str, Any]] = []
        with path.open("a+b") as stream:
            stream.seek(0)
            for line in stream:
                try:
                    log = json.loads(line)
                except ValueError:
                    break
                if not (line.endswith(b"\n") and isinstance(log, dict)):
                    break
                self._logs.append(log)
                sound += len(line)
            stream.truncate(sound)
        self._written = len(self._logs)

    def read_logs(self, log_number_from: int) -> list[dict[str, Any]]:
        return self._logs[log_number_from:]

    def append_logs(self, logs: list[dict[str, Any]]) -> None:
        self._logs += logs

    def flush(self) -> None:
        try:
            with self._path.open("a", encoding="utf-8") as stream:
                stream.writelines(json.dumps(log) + "\n" for log in self._logs[self._written :])
        except OSError as error:
            raise cannot_write(self._path, error) from error
        self._written = len(self._logs)


class Journal:
    """``recalled`` holds the mAP of each ``(members, calibrated)`` that an earlier run scored."""

    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._names, self._lines = names, _Lines(path)
        self._study = optuna.create_study(
            storage=JournalStorage(self._lines),
            study_name=STUDY,
            directions=OBJECTIVES,
            sampler=optuna.samplers.RandomSampler(0),
            load_if_exists=True,
        )
        self.recalled = {
            (tuple(map(names.index, t.user_attrs["members"])), t.user_attrs["calibrated"]): float(t.values[0])
            for t in self._study.get_trials(deepcopy=False, states=[optuna.trial.TrialState.COMPLETE])
        }

    def record(self, teams: Sequence[Members], calibrated: bool, values: Sequence[Sequence[float]]) -> None:
        """``values`` are each team's mAP and focal diversity."""
        choice = optuna.distributions.CategoricalDistribution(self._names)
        for team, pair in zip(teams, values, strict=True):
            members = [self._names[model] for model in team]
            params = {f"member_{i + 1}": name for i, name in enumerate(members)}
            trial = optuna.trial.create_trial(
                values=list(pair),
                params=params,
                distributions=dict.fromkeys(params, choice),
                user_attrs={"members": members, "calibrated": calibrated},
            )
            self._study.add_trial(trial)
        self._lines.flush()


@contextmanager
def open_journal(path: Path, names: Sequence[str]) -> Iterator[Journal]:
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(path.with_suffix(".busy")).acquire(timeout=0)
    except Timeout as error:
        raise InputError(
            f"Another search is writing {path}. Wait for it, or choose another --out."
        ) from error
    except OSError as error:
        raise cannot_write(path.parent, error) from error
    with lock:
        try:
            journal = Journal(path, names)
        except OSError as error:
            raise cannot_write(path, error) from error
        except (
            AssertionError,
            KeyError,
            TypeError,
            ValueError,
        ):  # damaged past repair: its scores are redone
            os.replace(path, path.with_suffix(".damaged"))
            journal = Journal(path, names)
        yield journal
