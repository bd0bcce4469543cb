"""The Python functions, against the commands that call them."""

import inspect
from dataclasses import asdict
from pkgutil import resolve_name

import numpy as np
import pytest

import heterobust_select
from heterobust_select import InputError, Pool, attack_model, measure_vulnerability, run_model
from heterobust_select.commands.main import COMMANDS


@pytest.mark.parametrize(
    ("command", "function", "renamed"),
    [
        ("run", "run_model", {"models"}),
        ("run", "run_models", set()),
        ("predict", "predict_files", set()),
        ("attack", "attack_model", {"epsilon"}),
        ("vulnerability", "measure_vulnerability", set()),
        ("fuse", "fuse_files", set()),
    ],
)
def test_every_option_is_a_keyword_with_the_same_default(command, function, renamed):
    options = inspect.signature(resolve_name(f"heterobust_select.commands.{COMMANDS[command]}")).parameters
    keywords = inspect.signature(getattr(heterobust_select, function)).parameters
    for name in options.keys() - renamed - {"as_json"}:
        assert options[name].default == keywords[name].default, name


def test_running_gives_what_the_command_gives(cli, scenes):
    spec = f"{scenes.code}:plain"
    result = run_model(scenes.pool, "<a>", spec, images=scenes.images, truth=scenes.truth, limit=np.int64(12))
    (row,) = cli(*scenes.run_arguments("b=plain", "--limit", 12, "--json")).json["models"]
    assert (result.images, result.detections, result.map) == (12, row["detections"], row["map"])
    assert scenes.rows("<a>") == scenes.rows("b")
    assert "<td>&lt;a&gt;</td>" in result._repr_html_()

    with pytest.raises(InputError, match="pass trust_code"):
        run_model(scenes.pool, "b", images=scenes.images, corrupt="blur:1")
    again = run_model(Pool.open(scenes.pool), "b", images=scenes.images, corrupt="blur:1", trust_code=True)
    assert again.condition == "blur-1" and Pool.open(scenes.pool).conditions == ["clean", "blur-1"]


@pytest.mark.parametrize(
    ("keywords", "cause"),
    [
        ({"limit": 0}, "limit is 0"),
        ({"batch_size": "8"}, "batch_size is '8'"),
        ({"images": 3}, "images is 3"),
        ({"weigths": "w.pt"}, "Did you mean 'weights'"),
        ({"seed": -1}, "seed is -1"),
        ({"spec": "yolo"}, "hf:ID"),
        ({"truth": None}, "Add truth"),
    ],
)
def test_a_bad_keyword_is_refused(scenes, keywords, cause):
    good = {"spec": f"{scenes.code}:plain", "images": scenes.images, "truth": scenes.truth}
    with pytest.raises(InputError, match=cause):
        run_model(scenes.pool, "a", **good | keywords)
    assert not scenes.pool.exists()


@pytest.mark.torch
def test_attack_and_vulnerability_give_what_the_commands_give(cli, scenes):
    spec = f"{scenes.code}:attackable"
    run_model(scenes.pool, "a", spec, images=scenes.images, truth=scenes.truth)
    shared = {"images": scenes.images, "limit": 3, "models": {"a": spec}}

    attacked = attack_model(scenes.pool, "a", kind="vanishing", epsilon=np.array([4, 16]), **shared)
    flags = ["--epsilon", "4,16/255", "--limit", 3, "--trust-code", "--replace", "--json"]
    printed = cli(*scenes.attack_arguments("a", "vanishing", *flags)).json
    assert asdict(attacked)["conditions"] == printed["conditions"]
    assert [condition.epsilon for condition in attacked.conditions] == [4, 16]
    assert "vanishing-16-a" in attacked._repr_html_()
    with pytest.raises(InputError, match="whole 8-bit levels"):
        attack_model(scenes.pool, "a", kind="vanishing", epsilon=8 / 255, **shared)

    measured = measure_vulnerability(scenes.pool, ["a", "a"], **shared)
    flags = ["--pool", scenes.pool, "--images", scenes.images, "--limit", 3, "--trust-code", "--json"]
    assert asdict(measured) == cli("vulnerability", "--team", "a,a", *flags).json
    assert "Theorem 1" in measured._repr_html_()


def test_a_pool_runs_a_model_and_is_up_to_date(scenes):
    pool = Pool.create(None, scenes.truth)
    result = pool.run("a", f"{scenes.code}:plain", images=scenes.images, class_names=["red", "green", "blue"])
    assert result.map == pytest.approx(100) and pool.models == ["a"]
    swapped = pool.run(
        "b", f"{scenes.code}:plain", images=scenes.images, class_names=["green", "red", "blue"]
    )
    assert swapped.map == pytest.approx(100 / 3)
    ours, theirs = (inspect.signature(function).parameters for function in (Pool.run, run_model))
    assert theirs.keys() - ours.keys() == {"pool", "truth", "shape"}
    assert all(
        ours[name].default == theirs[name].default for name in ours.keys() - {"self", "name", "images"}
    )
