"""The costs that come with an import."""

import pytest

from heterobust_select import InputError, import_files


def test_costs_that_name_no_model_are_refused_before_a_detector_is_read(world):
    with pytest.raises(InputError, match="names none of the pool's models"):
        import_files(world.path, models={"new": "unreadable.csv"}, costs={"nwe": 1})


def test_a_cost_that_is_no_number_is_named(world):
    with pytest.raises(InputError, match="costs has '3' for 'b'"):
        import_files(world.path, costs={"a": 1, "b": "3"})
