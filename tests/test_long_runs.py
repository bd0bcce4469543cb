import os
import signal
import subprocess
import sys

import optuna
import pytest
from optuna.storages.journal import JournalFileBackend, JournalStorage

from heterobust_select import select_team
from heterobust_select.pool.writing import changing
from heterobust_select.search.scorer import Scorer

from . import cases

OPTIONS = {"budget": 40, "tune": False}

KILLED = """
import os, signal, sys
from heterobust_select import select_team
from heterobust_select.search.scorer import Scorer
real = Scorer.maps
def maps(scorer, *arguments):
    if scorer.scorings > 25:
        os.kill(os.getpid(), signal.SIGKILL)
    return real(scorer, *arguments)
Scorer.maps = maps
select_team(sys.argv[1], journal_dir=sys.argv[2], budget=40, tune=False)
"""


@pytest.fixture
def fusions(monkeypatch):
    """Every recipe that is fused from here on."""
    seen, real = [], Scorer._here
    monkeypatch.setattr(Scorer, "_here", lambda scorer, r, images: seen.extend(r) or real(scorer, r, images))
    return seen


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_a_killed_search_resumes_and_ends_as_an_unbroken_one(world, tmp_path, fusions):
    assert subprocess.run([sys.executable, "-c", KILLED, world.path, tmp_path]).returncode == -signal.SIGKILL
    (journal,) = tmp_path.glob("*.log")
    journal.write_bytes(journal.read_bytes()[:-30])  # the kill came in the middle of a line
    expected, unbroken = select_team(world.pool, **OPTIONS).report, len(fusions)
    assert select_team(world.pool, journal_dir=tmp_path, **OPTIONS).report == expected
    assert len(fusions) - unbroken <= unbroken - 25

    study = optuna.load_study(study_name=None, storage=JournalStorage(JournalFileBackend(str(journal))))
    logged = {(tuple(trial.params.values()), trial.values[0]) for trial in study.trials}
    assert logged >= {(tuple(team["members"]), team["map"]) for team in expected["teams"]}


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


def test_ctrl_c_reports_the_best_so_far(cli, world, tmp_path, monkeypatch):
    real, sent = Scorer.maps, []

    def maps(scorer, *arguments):
        if scorer.scorings > 20 and not sent:
            sent.append(signal.raise_signal(signal.SIGINT))
        return real(scorer, *arguments)

    monkeypatch.setattr(Scorer, "maps", maps)
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        result = cli("--pool", world.path, "--search", "exhaustive", "--jobs", 1, "--json")
        assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    finally:
        signal.signal(signal.SIGINT, before)
    assert result.json["stopped"] == "interrupt"
    assert 10 < result.json["evaluations"] < 50
    assert "best so far" in result.err
    assert (tmp_path / "reports/zoo/team.json").exists()


def test_a_timeout_still_gives_a_team(world):
    report = select_team(world.pool, timeout=0).report
    assert report["stopped"] == "timeout"
    assert 0 < report["evaluations"] < 5
    assert report["recommended"]["gain_low"] is not None
