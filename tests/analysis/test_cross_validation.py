"""The gain of the whole choice, on images that it did not see."""

import numpy as np
import pytest

from heterobust_select import InputError, import_files, score_team, select_team
from heterobust_select.data.options import ComparisonOptions, FusionOptions, SplitOptions
from heterobust_select.detection.scoring.task import DetectionTask
from heterobust_select.pool.stored import StoredPool
from heterobust_select.scoring.candidate import Candidate
from heterobust_select.scoring.comparison import compare
from heterobust_select.scoring.split import deal_folds, split_images
from tests.helpers import cases, zoo

QUICK = {"budget": 6, "tune": False}


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    truth = cases.coco_truth(3, images=40)
    return cases.make_pool(tmp_path_factory.mktemp("cv") / "p", truth, cases.zoo(truth, "abcde"))


def test_it_is_on_under_200_images_and_otherwise_on_request(small, world):
    cv = select_team(small, **QUICK).details.cv
    assert cv.folds == 5 and 0 < cv.gain_low < cv.gain < cv.gain_high
    assert select_team(small, cv=0, **QUICK).details.cv is None
    assert select_team(world.pool, **QUICK).details.cv is None
    assert select_team(world.pool, cv=2, **QUICK).details.cv.folds == 2
    with pytest.raises(InputError, match="cv is 1"):
        select_team(small, cv=1)


def test_it_is_what_separate_searches_gain_on_their_folds(tmp_path):
    outputs = {name: zoo.probabilities(i, skill=2) for i, name in enumerate("abcde")}
    import_files(tmp_path / "p", zoo.truth(), outputs)
    pool = StoredPool.open(tmp_path / "p")
    fold = deal_folds(split_images(pool.truth, np.ones(zoo.IMAGES, bool), SplitOptions(holdout=0), 0), 3)
    gain = 0
    for number in range(3):
        ids = pool.truth.ids_of(fold == number)
        result = select_team(pool, holdout_ids=ids, max_size=3)
        teams = result.team, result.baselines["best_single"].members
        ours, single = (score_team(pool, team, only=ids).value for team in teams)
        gain += (ours - single) * len(ids) / zoo.IMAGES
    assert gain > 1
    assert select_team(pool, holdout=0, cv=3, max_size=3).details.cv.gain == pytest.approx(gain)


@pytest.mark.parametrize("metric", ["coco", "f1"])
def test_a_team_that_is_never_chosen_gains_nothing(tmp_path, metric):
    truth = cases.coco_truth(3, images=40)
    junk = cases.coco_results(truth, 2, recall=0, alarms=9)
    pool = cases.make_pool(tmp_path / "p", truth, {"good": cases.coco_results(truth, 1), "junk": junk})
    cv = select_team(pool, metric=metric, calibrate=False, fusion="nms").details.cv
    assert (cv.gain, cv.gain_low, cv.gain_high) == (0, 0, 0)


def test_folds_are_whole_groups_and_too_few_say_so(small):
    ids = small.truth.image_ids
    three = select_team(small, groups={image: i % 3 for i, image in enumerate(ids)}, **QUICK).details
    assert (three.cv.folds, three.cv.gain_low) == (3, None)
    one = select_team(small, groups=dict.fromkeys(ids, "video"), **QUICK).details
    assert one.cv is None and any("a single group" in text for text in one.warnings)


def test_too_few_held_out_groups_name_the_way_to_an_interval(world):
    groups = {image: i % 8 for i, image in enumerate(world.pool.truth.image_ids)}
    assert "--cv 5 --holdout 0" in " ".join(select_team(world.pool, groups=groups, **QUICK).details.verdict)
    assert select_team(world.pool, groups=groups, cv=5, holdout=0, **QUICK).details.cv.gain_low > 0


def test_a_folds_models_are_calibrated_as_a_search_of_its_own_would(small):
    comparison = compare(small, ComparisonOptions(), ())
    first, second = (
        split_images(small.truth, comparison.images, SplitOptions(holdout=0.5), seed) for seed in (0, 1)
    )
    before, fresh = (DetectionTask(comparison, split, FusionOptions()) for split in (first, second))
    team = Candidate((0, 2, 4), fresh.fusion, calibrated=True)
    moved, wanted, old = (
        task.match(team, comparison.images).scores for task in (before.on_split(second, 1), fresh, before)
    )
    assert np.array_equal(moved, wanted) and not np.array_equal(moved, old)
