"""A program that was written against a release keeps working."""

import pytest

from .surface import RUN_MODELS, released, surface


@pytest.mark.filterwarnings("ignore")
def test_no_released_name_flag_or_field_is_gone():
    expected = {line for line in released() if not line.startswith(RUN_MODELS)}
    assert len(expected) > 800
    assert sorted(expected - set(surface())) == []
