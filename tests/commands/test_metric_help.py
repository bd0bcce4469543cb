"""Which metrics ``run`` and ``attack`` take, and that their help and their refusals offer just those."""

import pytest

from heterobust_select.data.errors import InputError
from heterobust_select.tasks import TASKS

AP = ["coco", "voc07", "voc12", "ap50", "ap75", "ap@0.4", "ap@0.5:0.75:0.05"]
F_SCORES = ["f1", "f2@0.3:0.8:0.05"]
OTHERS_OF_CLASSIFIERS = ["balanced-accuracy", "macro-f1", "log-loss"]
EVERY = [*AP, *F_SCORES, "accuracy", *OTHERS_OF_CLASSIFIERS]


@pytest.mark.parametrize("metric", AP)
def test_run_shows_the_figure_that_score_gives(cli, scenes, metric):
    (shown,) = cli(*scenes.run_arguments("a=Shaky", "--metric", metric, "--json")).json["models"]
    scored = cli("score", "--pool", scenes.pool, "--team", "a", "--metric", metric, "--json").json["map"]
    assert shown["map"] == pytest.approx(scored)


@pytest.mark.parametrize("metric", [name for name in EVERY if name not in AP])
def test_run_refuses_any_other_metric_before_a_detector_runs(cli, scenes, metric):
    result = cli(*scenes.run_arguments("a=plain", "--metric", metric))
    assert result.code == 2 and metric in result.err
    assert not (scenes.pool / "manifest.json").exists()


def test_run_takes_only_accuracy_for_classifiers():
    check_metric = TASKS["classification"].load("runner").check_metric
    check_metric("accuracy")
    for metric in (name for name in EVERY if name != "accuracy"):
        with pytest.raises(InputError, match="accuracy"):
            check_metric(metric)


@pytest.mark.torch
def test_attack_takes_only_ap_metrics(cli, scenes):
    assert cli("import", "--pool", scenes.pool, "--truth", scenes.truth).code == 0
    # The metric is checked first, so only one that is taken gets as far as the victim.
    taken = [
        name
        for name in EVERY
        if "'nobody'" in cli(*scenes.attack_arguments("nobody", "vanishing", "--metric", name)).err
    ]
    assert taken == AP


@pytest.mark.parametrize(
    ("command", "taken"), [("search", EVERY), ("run", [*AP, "accuracy"]), ("attack", AP)]
)
def test_the_help_names_just_the_metrics_that_are_taken(cli, command, taken):
    words = {word.strip(".,") for word in cli(command, "--help").out.replace("-\n", "-").split()}
    assert [name for name in EVERY if name in words] == taken


def test_an_unknown_metric_is_answered_with_those_that_are_taken(cli, scenes):
    offered = cli(*scenes.run_arguments("a=plain", "--metric", "best")).err.partition("Choose from: ")[2]
    assert set(offered.strip(".\n").split(", ")) == set(AP)
