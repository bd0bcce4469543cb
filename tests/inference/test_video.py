"""``predict`` on video."""

import json
import struct
import tracemalloc
from fractions import Fraction
from importlib import metadata
from pathlib import Path

import numpy as np
import pytest

from heterobust_select import InputError, Team, predict_files
from heterobust_select.data.progress import Progress
from heterobust_select.inference.sources import VideoFrames
from tests.helpers.detector_teams import assert_same
from tests.helpers.running import file_size_limit, predict, written

av = pytest.importorskip("av")

RED = np.full((48, 64, 3), (200, 40, 60))


def write_video(
    path, frames, codec="ffv1", pixel_format="bgr0", times=None, sound=0, aspect=1, matrix=None, **options
):
    """Lossless by default, at 10 frames a second. ``times`` are in tenths, and ``sound`` is in seconds.

    ``matrix`` is the a, b, c, d of a MOV file's track header.
    """
    with av.open(str(Path(path).absolute()), "w", options=options) as container:
        stream = container.add_stream(codec, 10)
        stream.height, stream.width, stream.pix_fmt = *frames[0].shape[:2], pixel_format
        stream.codec_context.sample_aspect_ratio = Fraction(aspect)
        audio = container.add_stream("aac", 8000, layout="mono") if sound else None
        for pixels, time in zip(frames, times or range(len(frames)), strict=True):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(pixels, np.uint8), "rgb24")
            frame.pts, frame.time_base = time, Fraction(1, 10)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
        if audio:
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
    if matrix:
        content = bytearray(Path(path).read_bytes())
        a, b, c, d = (65536 * value for value in matrix)
        struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, a, b, 0, c, d)
        Path(path).write_bytes(content)
    return path


def read(path):
    return list(VideoFrames(Path(path)).pictures(Progress()))


@pytest.fixture
def frames(scenes):
    return [scenes.pixels(f"{number:04}.png") for number in range(1, 21)]


@pytest.mark.parametrize("drawn", ["drawn.mp4", "drawn.mkv"])
def test_a_video_that_a_full_disk_cut_short_is_not_said_to_be_kept(team_file, drawn):
    write_video("clip.mkv", np.random.default_rng(0).integers(256, size=(60, 96, 160, 3)))
    team = Team.load(team_file, models={"a": lambda image: ([], [], [])})
    with file_size_limit(20_000), pytest.raises(InputError, match=rf"Cannot write {drawn}.* are in b.csv\.$"):
        predict_files(team, "clip.mkv", "b.csv", draw=drawn)


def test_a_lossless_video_gives_the_boxes_of_its_images(cli, scenes, team_file, frames):
    assert predict(cli, scenes.images, "--trust-code", "--threshold", 0).code == 0
    images = written()
    clip = write_video("12:30.mkv", frames, sound=4)
    result = predict(cli, clip, "--trust-code", "--threshold", 0, "--batch-size", 8, "--json").json
    assert result["images"] == 20 and len(images) == result["detections"] > 60
    for image, frame in zip(images, written(), strict=True):
        assert (frame["image_id"] + 1, frame["time"]) == (image["image_id"], frame["image_id"] / 10)
        assert all(frame[field] == image[field] for field in ("bbox", "score", "category_id"))


def test_a_phones_turned_video_is_set_upright(scenes, team_file, frames):
    team = Team.load(team_file, trust_code=True)
    clip = write_video("phone.mov", [np.rot90(frames[0])], "png", "rgb24", matrix=(0, 1, -1, 0))
    assert_same(team.predict(clip)[0], team.predict(scenes.images / "0001.png"))


@pytest.mark.parametrize(
    ("matrix", "shown"),
    [
        ((1, 0, 0, 1), lambda stored: stored),
        ((-1, 0, 0, 1), np.fliplr),
        ((1, 0, 0, -1), np.flipud),
        ((-1, 0, 0, -1), lambda stored: np.rot90(stored, 2)),
        ((0, 1, -1, 0), lambda stored: np.rot90(stored, -1)),
        ((0, -1, 1, 0), np.rot90),
        ((0, 1, 1, 0), lambda stored: np.fliplr(np.rot90(stored, -1))),
        ((0, -1, -1, 0), lambda stored: np.fliplr(np.rot90(stored))),
    ],
)
def test_every_display_matrix_is_followed(tmp_path, matrix, shown):
    stored = np.random.default_rng(0).integers(0, 256, (6, 10, 3))
    clip = write_video(tmp_path / "clip.mov", [stored] * 2, "png", "rgb24", aspect=2, matrix=matrix)
    for picture in read(clip):
        np.testing.assert_array_equal(picture.pixels, shown(stored))
        assert picture.pixel_aspect == (2 if matrix[0] else Fraction(1, 2))


@pytest.mark.parametrize("suffix", [".avi", ".wmv", ".mp4", ".mkv", ".ts"])
def test_frames_that_are_stored_out_of_order_get_their_times(tmp_path, suffix):
    clip = write_video(tmp_path / f"clip{suffix}", [RED] * 12, "libx264", "yuv420p")
    with av.open(str(clip)) as container:
        assert container.streams.video[0].codec_context.has_b_frames
    assert [picture.place for picture in read(clip)] == [number / 10 for number in range(12)]


def test_time_goes_on_where_recordings_were_joined(tmp_path):
    clip = write_video(tmp_path / "clip.ts", [RED] * 5, "libx264", "yuv420p")
    clip.write_bytes(clip.read_bytes() * 2)
    assert [picture.place for picture in read(clip)] == [number / 10 for number in range(10)]


@pytest.mark.parametrize(
    ("colorspace", "color_range", "yuv"),
    [(1, 1, (81, 120, 198)), (1, 2, (75, 120, 207)), (6, 1, (93, 113, 197))],
)
def test_the_stated_colour_matrix_and_range_are_followed(tmp_path, colorspace, color_range, yuv):
    """``yuv`` is RED in BT.709, in its full range, and in BT.601."""
    with av.open(str(tmp_path / "clip.mkv"), "w") as container:
        stream = container.add_stream("libx264", 10, {"qp": "0"}, width=16, height=16, pix_fmt="yuv444p")
        stream.codec_context.colorspace, stream.codec_context.color_range = colorspace, color_range
        planes = np.tile(np.uint8(yuv)[:, None, None], (1, 16, 16))
        container.mux([*stream.encode(av.VideoFrame.from_ndarray(planes, "yuv444p")), *stream.encode()])
    assert read(tmp_path / "clip.mkv")[0].pixels[8, 8] == pytest.approx(RED[0, 0], abs=2)


def test_an_av_that_ignores_the_colour_matrix_is_refused(cli, team_file, monkeypatch):
    monkeypatch.setattr(metadata, "version", lambda name: "16.1.0")
    refused = predict(cli, write_video("clip.mkv", [RED]), "--trust-code")
    assert refused.code == 2 and "needs av 18.1.1 or later" in refused.err


@pytest.mark.parametrize("suffix", [".mp4", ".mov", ".mkv", ".webm"])
def test_the_drawn_video_keeps_its_shape_and_states_its_colours(cli, team_file, suffix):
    clip = write_video("clip.mov", [np.tile(RED, (4, 4, 1))] * 2, "png", "rgb24", aspect=2)
    done = predict(cli, clip, "--trust-code", "--draw", f"drawn{suffix}", "--threshold", 2)
    assert done.code == 0 and "2 times as wide as high" in done.err
    with av.open(f"drawn{suffix}") as container:
        frame = next(container.decode(video=0))
        assert (frame.width * container.streams.video[0].sample_aspect_ratio, frame.height) == (512, 192)
    assert (frame.colorspace, frame.color_primaries, frame.color_trc, frame.color_range) == (1, 1, 1, 1)
    assert frame.to_ndarray()[100, 100] == pytest.approx(81, abs=1)  # BT.601's luma would be 93


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".webm"])
def test_the_drawn_video_has_every_frame_at_its_time(team_file, frames, suffix):
    times = [0, 1, 2, 5, 9]
    clip = write_video(
        "odd.mkv", [np.pad(f, ((0, 1), (0, 1), (0, 0)), "edge") for f in frames[:5]], times=times
    )
    predict_files(team_file, clip, "boxes.json", draw=f"drawn{suffix}", trust_code=True)
    with av.open(f"drawn{suffix}") as container:
        drawn = list(container.decode(video=0))
    assert [frame.time for frame in drawn] == pytest.approx(np.divide(times, 10))
    assert all(np.ptp(frame.to_ndarray(format="rgb24"), axis=2).max() > 80 for frame in drawn)  # colour
    assert len(Team.load(team_file, trust_code=True).predict(f"drawn{suffix}")) == 5


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("clip.mkv", {}),
        ("clip.avi", {}),
        ("clip.mp4", {"codec": "mpeg4", "pixel_format": "yuv420p", "movflags": "faststart"}),
    ],
)
def test_a_video_that_is_cut_short_is_an_error_that_keeps_all_output(cli, team_file, frames, name, settings):
    noise = np.random.default_rng(0).integers(-4, 5, (20, *frames[0].shape))
    content = Path(write_video(name, list(frames + noise) * 3, **settings)).read_bytes()
    assert predict(cli, name, "--trust-code", "--draw", "drawn.mp4", "--json").json["images"] == 60
    earlier = {path: Path(path).read_bytes() for path in ("boxes.json", "drawn.mp4")}
    Path(name).write_bytes(content[: len(content) * 2 // 3])
    failed = predict(cli, name, "--trust-code", "--draw", "drawn.mp4", "--batch-size", 7)
    assert (
        failed.code == 2 and f"{name} is damaged after" in failed.err and "boxes.partial.json" in failed.err
    )
    assert all(Path(path).read_bytes() == before for path, before in earlier.items())
    with av.open("drawn.partial.mp4") as container:
        kept = len(list(container.decode(video=0)))
    assert 20 < kept < 45 and f"after {kept} frames" in failed.err
    assert written("boxes.partial.json")[:20] == json.loads(earlier["boxes.json"])[:20]


def test_damage_that_ffmpeg_passes_over_is_told(cli, team_file):
    noise = list(np.random.default_rng(0).integers(0, 256, (40, 48, 64, 3)))
    content = Path(write_video("clip.mkv", noise, cluster_size_limit="1")).read_bytes()
    with av.open("clip.mkv") as container:
        start = [packet.pos for packet in container.demux()][20]

    def zeroed(first, last):
        Path("clip.mkv").write_bytes(content[:first] + bytes(last - first) + content[last:])
        return predict(cli, "clip.mkv", "--trust-code")

    in_pixels, in_structure = zeroed(start + 900, start + 910), zeroed(start - 20, start + 10)
    assert in_pixels.code == 0 and "painted over" in in_pixels.err
    assert in_structure.code == 2 and "may lack frames" in in_structure.err


def test_a_file_that_is_no_video_is_refused(cli, team_file):
    Path("clip.mp4").write_bytes(bytes(range(256)) * 9)
    refused = predict(cli, "clip.mp4", "--trust-code")
    assert refused.code == 2 and "clip.mp4 is damaged, or is not a video" in refused.err
    assert not Path("boxes.json").exists()


@pytest.mark.slow
def test_ten_times_the_frames_need_no_more_memory(team_file, frames):
    team, peaks = Team.load(team_file, trust_code=True), []
    for times in (2, 1, 10):  # The first loads the members, and fills the sample that fusing checks.
        clip = write_video("clip.mkv", [np.tile(frame, (4, 3, 1)) for frame in frames] * times)
        tracemalloc.start()
        predict_files(team, clip, "boxes.json", threshold=0)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] < 1.5 * peaks[1]


def test_a_step_thins_the_frames_and_a_training_set_gets_those(cli, team_file, frames):
    write_video("clip.mkv", frames)
    assert predict(cli, "clip.mkv", "--trust-code").code == 0
    every = written("boxes.json")
    assert predict(cli, "clip.mkv", "--trust-code", "--step", 7, "--json").json["images"] == 3
    assert written("boxes.json") == [row for row in every if row["image_id"] % 7 == 0] != []
    assert "at least 1" in predict(cli, "clip.mkv", "--trust-code", "--step", 0).err
    arguments = ("predict", "--team", team_file, "clip.mkv", "--trust-code", "--step", 7, "--format")
    for form, out, folder in (("yolo", "set", "set/images"), ("coco-dataset", "set.json", "set-frames")):
        assert cli(*arguments, form, "--out", out).code == 0
        assert sorted(path.name for path in Path(folder).iterdir()) == [
            "000000.jpg",
            "000007.jpg",
            "000014.jpg",
        ]
