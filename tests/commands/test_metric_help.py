"""``run`` and ``attack`` take the metrics that their help names."""

import pytest

from heterobust_select import InputError
from heterobust_select.data.options import AP_METRICS
from heterobust_select.tasks import of_every_task

#: Those that only the search's help names, and accuracy.
OTHERS = ("f1", "f2", "f2@0.3:0.8:0.05", "accuracy", "balanced-accuracy", "macro-f1", "log-loss")


def accepted(attempt):
    for name in (*AP_METRICS, *OTHERS):
        try:
            attempt(name)
        except InputError:
            continue
        yield name


def test_run_names_just_the_metrics_that_it_takes():
    taken = {name for runner in of_every_task("runner") for name in accepted(runner.check_metric)}
    assert taken == {*AP_METRICS, "accuracy"}


def test_attack_names_just_the_metrics_that_it_takes(cli, scenes):
    pytest.importorskip("torch")
    assert cli("import", "--pool", scenes.pool, "--truth", scenes.truth).code == 0
    # The metric is checked first, so only one that is taken gets as far as the victim.
    taken = {
        name
        for name in (*AP_METRICS, *OTHERS)
        if "'nobody'" in cli(*scenes.attack_arguments("nobody", "vanishing", "--metric", name)).err
    }
    assert taken == set(AP_METRICS)


def test_an_unknown_metric_is_answered_with_those_that_are_taken(cli, scenes):
    offered = cli(*scenes.run_arguments("a=plain", "--metric", "best")).err.partition("Choose from: ")[2]
    assert set(offered.strip(".\n").split(", ")) == set(AP_METRICS)
