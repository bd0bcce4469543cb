import io

import numpy as np
import pytest
from PIL import Image

from heterobust_select import InputError
from heterobust_select.inference.corruptions import Corruption
from heterobust_select.pool.manifest import ConditionRecord
from heterobust_select.pool.stored import StoredPool

FLAT = np.full((200, 200, 3), 200, np.uint8)


def corrupt(text, image=FLAT, image_id="1", seed=0):
    changed = Corruption.parse(text, seed)(image, image_id)
    assert (changed.shape, changed.dtype) == (image.shape, np.uint8)
    return changed.astype(float)


def test_noise_is_uniform_within_its_level():
    change = corrupt("noise:8") - FLAT
    assert (change.min(), change.max()) == (-8, 8)
    assert change.std() == pytest.approx(8 / 3**0.5, rel=0.02)
    assert corrupt("noise:100").min() == 100  # Bright values are clipped, not wrapped round.


def test_blur_spreads_an_edge_by_its_level_within_each_channel():
    edge = np.zeros((4, 100, 3), np.uint8)
    edge[:, 50:, 0] = 255
    blurred = corrupt("blur:3", edge)
    spread = np.diff(blurred[0, :, 0]) / 255
    assert (spread @ (np.arange(99) - 49) ** 2) ** 0.5 == pytest.approx(3, rel=0.03)
    assert not blurred[..., 1:].any()


def test_low_light_halves_the_light_per_stop_and_adds_shot_noise():
    dim, dark = ((corrupt(f"low-light:{stops}") / 200) ** 2.2 for stops in (2, 6))
    assert (dim.mean(), dark.mean()) == pytest.approx((1 / 4, 1 / 64), rel=0.01)
    assert (dark.std() / dark.mean()) / (dim.std() / dim.mean()) == pytest.approx(4, rel=0.1)


def test_jpeg_is_a_round_trip_at_that_quality():
    image, buffer = np.random.default_rng(0).integers(0, 256, (32, 32, 3), np.uint8), io.BytesIO()
    Image.fromarray(image).save(buffer, "JPEG", quality=20)
    assert (corrupt("jpeg:20", image) == np.array(Image.open(buffer))).all()


@pytest.mark.parametrize("text", ["noise:8", "low_light:3"])
def test_pixels_depend_on_the_seed_and_the_image_alone(text):
    assert (corrupt(text) == corrupt(text)).all()
    assert (corrupt(text) != corrupt(text, image_id="2")).any()
    assert (corrupt(text) != corrupt(text, seed=1)).any()


@pytest.mark.parametrize(
    "text", ["", "fog:1", "noise", "noise:0", "noise:0.1", "blur:nan", "jpeg:101", "blur:-1"]
)
def test_bad_corruptions_are_refused(text):
    with pytest.raises(InputError, match=r"LEVEL|Choose from"):
        Corruption.parse(text, 0)


def test_every_model_sees_the_saved_pixels(cli, scenes, tmp_path):
    cli(*scenes.run_arguments("a=plain"))
    cost = StoredPool.open(scenes.pool).record("a").cost
    result = cli(
        *scenes.run_arguments("a=plain", "--corrupt", "noise:40", "--save-images", "saved", "--json")
    )
    assert result.json["condition"] == "noise-40"
    cli(*scenes.run_arguments("b=attackable", "--corrupt", "noise:40", "--batch-size", 11))
    cli(*scenes.run_arguments("c=plain", "--condition", "noise-40", "--images", "saved"))
    assert scenes.rows("a", "noise-40") == scenes.rows("b", "noise-40") == scenes.rows("c", "noise-40")
    assert scenes.rows("a", "noise-40") != scenes.rows("a")
    pool = StoredPool.open(scenes.pool)
    assert pool.manifest.conditions == {"noise-40": ConditionRecord(kind="noise", level=40, seed=0)}
    assert (pool.record("a").cost, pool.record("b").cost) == (cost, None)
    result = cli(*scenes.run_arguments("d=plain", "--corrupt", "noise:40", "--seed", 1))
    assert result.code == 2 and "--seed 0" in result.err


@pytest.mark.parametrize(
    ("folder", "words"),
    [
        ("images", "within"),
        ("images/out", "within"),
        ("truth.json/x", "not a writable"),
        ("old", "--replace"),
    ],
)
def test_saving_loses_no_file(cli, scenes, tmp_path, folder, words):
    (tmp_path / "old").mkdir()
    (tmp_path / "old" / "0003.png").write_text("mine")
    result = cli(*scenes.run_arguments("a=plain", "--corrupt", "blur:1", "--save-images", folder))
    assert result.code == 2 and words in result.err
    assert (tmp_path / "old" / "0003.png").read_text() == "mine"
