"""``run`` and ``attack`` take the metrics that their help names."""

import re

import pytest
import typer

from heterobust_select import InputError
from heterobust_select.commands.main import build_app
from heterobust_select.tasks import of_every_task


def metrics_in_help(command):
    parameters = typer.main.get_command(build_app([command])).commands[command].params
    (text,) = (parameter.help for parameter in parameters if parameter.name == "metric")
    return set(
        re.findall(r"\b(?:coco|voc\d+|(?:ap|f)[\d@][\d@.:]*(?<!\.)|[a-z-]*(?:accuracy|loss|-f1))", text)
    )


def accepted(names, attempt):
    for name in names:
        try:
            attempt(name)
        except InputError:
            continue
        yield name


def test_run_names_just_the_metrics_that_it_takes(scenes, tmp_path):
    every = metrics_in_help("search")
    assert {"f1", "log-loss", "ap@0.5:0.75:0.05"} <= every
    taken = {name for runner in of_every_task("runner") for name in accepted(every, runner.check_metric)}
    assert taken == metrics_in_help("run")


def test_attack_names_just_the_metrics_that_it_takes(cli, scenes):
    pytest.importorskip("torch")
    assert cli("import", "--pool", scenes.pool, "--truth", scenes.truth).code == 0
    # The metric is checked first, so only one that is taken gets as far as the victim.
    taken = {
        name
        for name in metrics_in_help("search")
        if "'nobody'" in cli(*scenes.attack_arguments("nobody", "vanishing", "--metric", name)).err
    }
    assert taken == metrics_in_help("attack")


def test_an_unknown_metric_is_answered_with_those_that_are_taken(cli, scenes):
    offered = cli(*scenes.run_arguments("a=plain", "--metric", "best")).err.partition("Choose from: ")[2]
    assert set(offered.strip(".\n").split(", ")) == metrics_in_help("run") - {"accuracy"}
