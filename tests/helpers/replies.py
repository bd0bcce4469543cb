"""What the import command answered."""

import pytest

from tests.helpers import scene


def only_map(result):
    (model,) = result.json["models"]
    return model["map"]


def right(result):
    """Whether the one model has the mAP that pycocotools gives the scene."""
    return only_map(result) == pytest.approx(scene.expected(), abs=1e-6)


def said(result, *words):
    """Whether one notice has all these words."""
    return any(all(word in notice for word in words) for notice in result.json["notices"])


def refused(result, *words):
    assert result.code == 2, result.out + result.err
    message = " ".join(result.err.split())
    assert all(word in message for word in words), message
