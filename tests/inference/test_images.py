import json
import shutil

import numpy as np
import pytest
from PIL import Image

from heterobust_select.inference.images import ImageFile, decode_image
from heterobust_select.pool.stored import StoredPool

#: How a camera stores an upright scene under each EXIF orientation.
STORED = {
    2: np.fliplr,
    3: lambda pixels: np.rot90(pixels, 2),
    4: np.flipud,
    5: lambda pixels: pixels.swapaxes(0, 1),
    6: np.rot90,
    7: lambda pixels: np.rot90(pixels, 2).swapaxes(0, 1),
    8: lambda pixels: np.rot90(pixels, -1),
}


def tag(scenes, number, orientation, turned, suffix=".png"):
    path, exif = scenes.images / f"{number:04}.png", Image.Exif()
    pixels = scenes.pixels(path.name).astype(np.uint8)
    exif[0x0112] = orientation
    path.unlink()
    image = Image.fromarray(STORED[orientation](pixels) if turned else pixels)
    image.save(
        path.with_suffix(suffix), exif=exif, quality=100, **{"subsampling": 0} if suffix == ".jpg" else {}
    )


@pytest.mark.parametrize("suffix", [".png", ".jpg"])
@pytest.mark.parametrize("turned", [True, False], ids=["truth is upright", "truth ignores the tag"])
def test_exif_follows_the_truth(cli, scenes, turned, suffix):
    for orientation in STORED:
        tag(scenes, orientation, orientation, turned, suffix)
    result = cli(*scenes.run_arguments("a=plain", "--json"))
    assert result.json["models"][0]["map"] == pytest.approx(100)
    assert "EXIF orientation of 3 images" in result.err and "resized" not in result.err
    # The images that settle the question lie past the limit.
    assert cli(*scenes.run_arguments("b=plain", "--limit", 4, "--json")).json["models"][0][
        "map"
    ] == pytest.approx(100)


def test_exif_can_be_ignored(cli, scenes):
    tag(scenes, 1, 3, turned=False)
    applied = cli(*scenes.run_arguments("a=plain", "--json"))
    assert applied.json["models"][0]["map"] < 99 and "--exif ignore" in applied.err
    ignored = cli(*scenes.run_arguments("b=plain", "--exif", "ignore", "--json"))
    assert ignored.json["models"][0]["map"] == pytest.approx(100)
    assert cli(*scenes.run_arguments("b=plain", "--condition", "later")).code == 0
    assert scenes.rows("b", "later") == scenes.rows("b")


@pytest.mark.parametrize(
    ("mode", "colour", "suffix", "expected"),
    [
        ("L", 77, "jpg", [77] * 3),
        ("1", 1, "png", [255] * 3),
        ("LA", (77, 200), "png", [77] * 3),
        ("I;16", 77 * 257, "png", [77] * 3),
        ("F", 0.2, "tif", [51] * 3),
        ("P", (200, 30, 10), "gif", [200, 30, 10]),
        ("RGBA", (200, 30, 10, 255), "png", [200, 30, 10]),
        ("CMYK", (55, 225, 245, 0), "jpg", [200, 30, 10]),
    ],
)
def test_every_mode_becomes_rgb(tmp_path, mode, colour, suffix, expected):
    path = tmp_path / f"image.{suffix}"
    Image.new(mode, (12, 8), colour).save(path)
    pixels = decode_image(ImageFile("1", path.name, str(path)))
    assert (pixels.shape, pixels.dtype) == ((8, 12, 3), np.uint8)
    assert np.abs(pixels - np.array(expected)).max() <= 1


def test_unreadable_images_are_named_and_not_covered(cli, scenes):
    (scenes.images / "0001.png").write_text("<html>")
    (scenes.images / "0002.png").write_bytes((scenes.images / "0002.png").read_bytes()[:70])
    (scenes.images / "0003.png").unlink()
    (scenes.images / "0003.png").symlink_to("nowhere")
    result = cli(*scenes.run_arguments("a=plain", "--json"))
    assert result.json["models"][0]["map"] == pytest.approx(100)
    assert all(f"Skipped {scenes.images / f'000{number}.png'}" in result.err for number in (1, 2, 3))
    assert StoredPool.open(scenes.pool).coverage("a") == [str(number) for number in range(4, 21)]
    result = cli(*scenes.run_arguments("b=plain", "--limit", 2))
    assert result.code == 2 and "No image can be read" in result.err


def test_an_image_of_another_size_is_brought_to_the_truths(cli, scenes):
    doubled = scenes.pixels("0001.png").repeat(2, 0).repeat(2, 1)
    Image.fromarray(doubled.astype(np.uint8)).save(scenes.images / "0001.png")
    result = cli(*scenes.run_arguments("a=plain", "--json"))
    assert result.json["models"][0]["map"] == pytest.approx(100)
    assert "0001.png" in result.err and "resized" in result.err


def test_subfolders_are_searched_and_twins_refused(cli, scenes):
    (scenes.images / "day").mkdir()
    (scenes.images / "day" / "loop").symlink_to(scenes.images)
    shutil.copy(scenes.images / "0001.png", scenes.images / "day")
    assert "both image 1" in cli(*scenes.run_arguments("a=plain")).err
    (scenes.images / "0001.png").unlink()
    assert cli(*scenes.run_arguments("a=plain", "--json")).json["models"][0]["images"] == 20


def test_a_folder_of_other_images_is_refused(cli, scenes):
    truth = json.loads(scenes.truth.read_text())
    for image in truth["images"]:
        (scenes.images / image["file_name"]).rename(scenes.images / f"x{image['file_name']}")
    result = cli(*scenes.run_arguments("a=plain"))
    assert result.code == 2 and "x0001.png" in result.err and "the truth has 0001.png" in result.err
