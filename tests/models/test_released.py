import pytest

from ..surface import NEED_TORCH, released, surface_with_torch

pytest.importorskip("torch")


@pytest.mark.filterwarnings("ignore")
def test_no_released_field_of_attacks_is_gone(tmp_path):
    expected = {line for line in released() if line.startswith(NEED_TORCH)}
    assert len(expected) > 30
    assert sorted(expected - surface_with_torch(tmp_path)) == []
