import pytest

from ..surface import RUN_MODELS, fields, released

pytest.importorskip("torch")


def test_no_released_json_field_of_the_commands_that_run_models_is_gone(cli, scenes):
    few = ("--trust-code", "--limit", 2, "--json")
    outputs = {
        "run": cli(*scenes.run_arguments("v=attackable", "--json")).json,
        "attack": cli(*scenes.attack_arguments("v", "vanishing", *few)).json,
        "vulnerability": cli(
            "vulnerability", "--pool", scenes.pool, "--images", scenes.images, "--team", "v", *few
        ).json,
    }
    present = {line for name, output in outputs.items() for line in fields(output, f"json {name}")}
    assert {line for line in released() if line.startswith(RUN_MODELS)} <= present
