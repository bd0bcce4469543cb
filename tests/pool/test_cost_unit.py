"""A pool knows the unit of its costs, and says when units get mixed."""

import numpy as np
import pytest

from heterobust_select import InputError, Pool, import_files
from heterobust_select.pool.stored import stored_pool
from tests.helpers import cases

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def about_costs(imported):
    return " ".join(notice for notice in imported.notices if "cost" in notice)


def test_the_unit_stays_until_another_is_given(cli, tmp_path):
    truth = cases.coco_truth(0, images=10)
    path = cases.make_pool(tmp_path / "p", truth, cases.zoo(truth, "ab"), {"a": 1, "b": 2}).path
    assert stored_pool(path).cost_unit is None and "cost_unit" not in (path / "manifest.json").read_text()
    assert cli("import", "--pool", path, "--cost-unit", "µs").code == 0
    assert not about_costs(import_files(path, cases.write_json(tmp_path / "t.json", truth), costs={"a": 1}))
    assert "taken to be in µs" in about_costs(import_files(path, costs={"a": 5}))
    assert "of b were in µs" in about_costs(import_files(path, costs={"a": 5}, cost_unit="W"))
    with pytest.raises(InputError, match="cannot name a cost unit"):
        import_files(path, cost_unit="\x1b[31m")
    assert stored_pool(path).cost_unit == "W"
    import_files(path, cost_unit="")
    assert stored_pool(path).cost_unit is None


def test_classifiers_and_the_bundled_pool_have_a_unit():
    pool = Pool.create(None, np.array([0, 1, 1]))
    pool.add("m", np.array([0, 1, 1]), cost=3, cost_unit="GFLOPs")
    assert (stored_pool(pool).cost_unit, stored_pool("coco").cost_unit) == ("GFLOPs", "ms")


def test_run_records_milliseconds_unless_the_pool_has_another_unit(cli, scenes):
    assert cli(*scenes.run_arguments("a=plain")).code == 0
    assert stored_pool(scenes.pool).cost_unit == "ms"
    import_files(scenes.pool, costs={"a": 2}, cost_unit="W")
    assert "b is in ms, but the pool's costs are in W" in cli(*scenes.run_arguments("b=plain")).err
    assert stored_pool(scenes.pool).cost_unit == "W"
