"""A cascade under ``predict``: its second stage really runs only on the images that go on."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from heterobust_select import InputError, predict_files, select_team
from heterobust_select.inference.sources import Picture
from heterobust_select.inference.team_runner import LoadedMember, Members
from tests.helpers import cases
from tests.helpers import classifier_cascades as classifiers
from tests.helpers.detector_cascades import COSTS, OPTIONS, held_out_map, images_going_on, zoo_of
from tests.helpers.detector_teams import outputs_on


def write_numbered_images(numbers):
    """Each image holds its own number, so that a member can look up what it has to say about it."""
    Path("images").mkdir()
    for number in numbers:
        Image.new("RGB", (300, 300), (*divmod(number, 256), 0)).save(f"images/{number}.png")


def counting(calls, name, answer):
    def member(image):
        calls[name] += 1
        return answer(name, 256 * int(image[0, 0, 0]) + int(image[0, 0, 1]))

    return member


@pytest.mark.slow
@pytest.mark.parametrize("batch_size", [1, 4])
def test_each_detector_runs_on_just_the_images_that_need_it(cli, tmp_path, batch_size):
    truth = cases.coco_truth(3, images=240, objects=2.5)
    models, calls = zoo_of(truth), Counter()
    result = select_team(cases.make_pool(tmp_path / "p", truth, models, COSTS), **OPTIONS, tune=False)
    team, held_out = result.team, result.details.holdout_ids
    write_numbered_images(map(int, held_out))

    def boxes(name, image):
        return outputs_on(models, [name], image)[name]

    members = {name: counting(calls, name, boxes) for name in team.members}
    done = predict_files(team, "images", "out.json", models=members, threshold=0, batch_size=batch_size)
    going_on = len(images_going_on(team, models, truth) & set(held_out))
    expected = dict.fromkeys(team.stages[0], len(held_out)) | dict.fromkeys(team.stages[1], going_on)
    assert calls == done.calls == expected and 0 < going_on < len(held_out)
    assert f"{going_on} of the images went on" in done.summary()
    rows = json.loads(Path("out.json").read_text())
    assert held_out_map(truth, rows, result) == pytest.approx(result.recommended.holdout_map, abs=1e-3)

    calls.clear()
    assert len(team.with_models(members).predict("images")) == len(held_out) and calls == expected


def test_each_classifier_runs_on_just_the_images_that_need_it(cli, tmp_path):
    team, calls = select_team(classifiers.make_pool(tmp_path / "p"), **classifiers.OPTIONS).team, Counter()
    write_numbered_images(range(40))
    members = {
        name: counting(calls, name, lambda n, row: classifiers.OUTPUTS[n][row]) for name in team.members
    }
    done = predict_files(team, "images", "out.csv", models=members)
    going_on = int(team.goes_on(classifiers.given(team.stages[0], slice(40))).sum())
    assert calls == done.calls == dict.fromkeys(team.stages[0], 40) | dict.fromkeys(team.stages[1], going_on)
    assert done.images == 40 and 0 < going_on < 40


def run_numbers(count, goes_on, fail_at=None):
    """What ``Members`` yields for numbered pictures, and the second stage's batches."""
    batches, seen, held = [], [], []

    def pictures():
        for number in range(count):
            if number == fail_at:
                raise InputError("damaged")
            held.append(number - len(seen))
            yield Picture(id=str(number), location="here", pixels=np.array(number))

    def second(images, _):
        batches.append(len(images))
        return images

    def needs(outputs):
        if "first" not in outputs:
            return ["first"]
        return ["second"] if goes_on(int(outputs["first"])) and "second" not in outputs else []

    members = Members({"first": LoadedMember(lambda images, _: images), "second": LoadedMember(second)})
    try:
        for picture, outputs in members.run(pictures(), needs, 4):
            assert ("second" in outputs) == goes_on(int(picture.id))
            seen.append(int(picture.id))
    except InputError:
        assert fail_at
    return seen, batches, max(held)


def test_the_images_that_go_on_fill_whole_batches_and_keep_their_order():
    seen, batches, _ = run_numbers(50, lambda number: number % 3 == 0)
    assert seen == list(range(50)) and batches == [4, 4, 4, 4, 1]


def test_an_image_does_not_wait_for_ever_for_a_full_batch():
    seen, batches, most_held = run_numbers(400, lambda number: number % 100 == 0)
    assert seen == list(range(400)) and batches == [1] * 4 and most_held <= 40


def test_waiting_images_are_finished_before_an_error_is_raised():
    assert run_numbers(50, lambda number: number % 3 == 0, fail_at=22)[0] == list(range(22))
