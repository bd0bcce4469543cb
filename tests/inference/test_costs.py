"""Costs on a machine whose speed changes. The models here move a clock of their own."""

from types import SimpleNamespace

import pytest

from heterobust_select.inference import model
from heterobust_select.pool.stored import StoredPool

FACTORIES = """
from heterobust_select.inference.model import time as machine

class Timed(Cells):
    ms = 500

    def __init__(self):
        super().__init__()
        if machine.is_full:
            raise MemoryError

    def detect(self, images):
        machine.calls += 1
        machine.seconds += self.ms / 1000 * (2 if machine.calls in machine.busy else 1)
        return super().detect(images)

class Small(Timed):
    ms = 100

class Crowding(Small):
    def __init__(self):
        super().__init__()
        machine.is_full = True
"""
#: The calls of one model's own run: a warm-up, and 20 images.
RUN = 21


@pytest.fixture
def machine(monkeypatch):
    """It is half as fast during the calls in ``busy``."""
    clock = SimpleNamespace(seconds=0.0, calls=0, is_full=False, busy=(), perf_counter=lambda: clock.seconds)
    monkeypatch.setattr(model, "time", clock)
    return clock


@pytest.fixture
def run(cli, scenes):
    code = scenes.factory(FACTORIES).removesuffix("load")

    def costs_and_notices(*more, second=None):
        more += ("--model", f"b={code}{second}") if second else ()
        done = cli(*scenes.run_arguments(f"a={code}Timed", "--json", *more))
        costs = {row["name"]: row["cost"] for row in done.json["models"]}
        assert costs == {name: StoredPool.open(scenes.pool).record(name).cost for name in costs}
        return costs, " ".join(done.err.split())

    return costs_and_notices


def test_a_busy_spell_during_one_run_changes_no_cost(machine, run):
    machine.busy = range(RUN + 1)
    costs, notices = run("--flip", second="Small")
    assert costs == pytest.approx({"a": 500, "a-flip": 500, "b": 100, "b-flip": 100})
    assert "unsteady" not in notices


@pytest.mark.parametrize("calls", range(18, 23))
def test_a_busy_spell_during_the_turns_is_shared_and_told(machine, run, calls):
    machine.busy = range(2 * RUN + calls)
    costs, notices = run(second="Small")
    assert costs["a"] == pytest.approx(5 * costs["b"])
    assert "unsteady" in notices and "'a' took from 500.0 to 1,000.0 ms" in notices


@pytest.mark.parametrize("busy", [(), (5, 17), range(9)])
def test_one_model_is_run_once_and_only_a_lasting_change_is_told(machine, run, busy):
    machine.busy = busy
    costs, notices = run()
    assert (costs, machine.calls) == ({"a": pytest.approx(500)}, RUN)
    assert ("unsteady" in notices) == (len(busy) > 2)


@pytest.mark.parametrize("busy", [(), range(RUN + 1)])
def test_a_flipped_run_that_is_added_later_is_compared_with_the_plain_one(machine, run, busy):
    machine.busy = busy
    run()
    assert ("'a-flip' and 'a' do the same work, but cost 500.0 and 1,000.0" in run("--flip")[1]) == bool(busy)
    assert run("--flip", "--replace")[0] == pytest.approx({"a": 500, "a-flip": 500})


def test_models_that_do_not_fit_in_memory_together_keep_their_own_times(machine, run):
    costs, notices = run(second="Crowding")
    assert costs == pytest.approx({"a": 500, "b": 100})
    assert "could not be timed in turns" in notices and "out of memory" in notices
