"""A program that was written against a release keeps working."""

import pytest

from tests.helpers.surface import NEED_TORCH, released, surface, surface_with_torch


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
def test_no_released_name_flag_or_field_is_gone(tmp_path):
    expected = {line for line in released() if not line.startswith(NEED_TORCH)}
    assert len(expected) > 3000
    assert sorted(expected - surface(tmp_path)) == []


@pytest.mark.torch
@pytest.mark.filterwarnings("ignore")
def test_no_released_field_of_attacks_is_gone(tmp_path):
    expected = {line for line in released() if line.startswith(NEED_TORCH)}
    assert len(expected) > 30
    assert sorted(expected - surface_with_torch(tmp_path)) == []
