import os
import signal
import subprocess
import sys

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from heterobust_select import select_team
from heterobust_select.pool.writing import changing
from tests.helpers import cases
from tests.helpers.backends import Recording, report_through
from tests.helpers.paths import ROOT

OPTIONS = {"budget": 40, "tune": False}

KILLED = """
import os, pathlib, signal, sys
from heterobust_select.pool.stored import StoredPool
from tests.helpers.backends import Recording, report_through
backend = Recording(lambda backend: len(backend.fused) > 25 and os.kill(os.getpid(), signal.SIGKILL))
report_through(backend, StoredPool.open(sys.argv[1]), pathlib.Path(sys.argv[2]), budget=40, tune=False)
"""

pytestmark = pytest.mark.slow


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_search_resumes_and_ends_as_an_unbroken_one(world, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, world.path, tmp_path], cwd=ROOT)
    assert killed.returncode == -signal.SIGKILL
    (journal,) = tmp_path.glob("*.log")
    journal.write_bytes(journal.read_bytes()[:-30])  # the kill came in the middle of a line
    unbroken, resumed = Recording(), Recording()
    expected = report_through(unbroken, world.pool, **OPTIONS)
    assert report_through(resumed, world.pool, tmp_path, **OPTIONS) == expected
    assert len(resumed.fused) <= len(unbroken.fused) - 25

    study = optuna.load_study(study_name=None, storage=JournalStorage(JournalFileBackend(str(journal))))
    logged = {(tuple(trial.params.values()), trial.values[0]) for trial in study.trials}
    assert logged >= {(tuple(team.members), team.map) for team in expected.teams}


@pytest.mark.parametrize(
    "change",
    [
        *({"iou": 0.7}, {"fusion": "wbf"}, {"metric": "ap50"}, {"max_dets": 2}, {"split_seed": 1}),
        *({"classes": ["dog"]}, {"floors": 0.3}, {"exclude": ["a"]}, {"quorum": 2}, "pool"),
    ],
    ids=str,
)
def test_a_changed_pool_or_setting_reuses_no_score(world, tmp_path, change):
    pool = cases.make_pool(tmp_path / "p", world.truth, {name: world.models[name] for name in "abcd"}).path
    select_team(pool, journal_dir=tmp_path, **OPTIONS)
    if change == "pool":
        with changing(pool) as writer:
            writer.add(cases.new_predictions("a", world.models["f"], world.truth), overwrite=True)
    options = OPTIONS | ({} if change == "pool" else change)
    assert select_team(pool, journal_dir=tmp_path, **options).report == select_team(pool, **options).report


def test_a_ruined_journal_is_set_aside(world, tmp_path):
    expected = select_team(world.pool, journal_dir=tmp_path, **OPTIONS).report
    next(tmp_path.glob("*.log")).write_text('{"op_code": 99}\n')
    assert select_team(world.pool, journal_dir=tmp_path, **OPTIONS).report == expected


def test_ctrl_c_reports_the_best_so_far(world):
    sent = []

    def interrupt_once(backend):
        if len(backend.fused) > 20 and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))

    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        report = report_through(Recording(interrupt_once), world.pool, search="exhaustive", jobs=1)
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert report.stopped == "interrupt"
    assert 10 < report.evaluations < 50
    assert "best so far" in report.warnings[0]


def test_a_timeout_still_gives_a_team(world):
    report = select_team(world.pool, timeout=0).report
    assert report["stopped"] == "timeout"
    assert 0 < report["evaluations"] < 5
    assert report["recommended"]["gain_low"] is not None
