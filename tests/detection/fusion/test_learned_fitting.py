"""Fitting a learned fusion: what it gains, what it may look at, and when it declines."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from heterobust_select.detection.fusion.learned import apply as candidates
from heterobust_select.detection.fusion.learned import fitting
from heterobust_select.detection.fusion.learned.apply import LearnedFusion
from heterobust_select.detection.fusion.learned.fitting import FOLDS, CrossValidation, Stopped, learn
from heterobust_select.detection.fusion.learned.record import LearnedRecord
from heterobust_select.detection.fusion.methods import CellBoxes
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_metric
from tests.helpers import cases

IMAGES, CLASSES = 400, len(cases.CLASSES)
SELECTION = np.arange(IMAGES) < 250
WEIGHTS, FLOORS = np.full((CLASSES, 3), 1 / 3), np.full(3, -np.inf)
DOCUMENT = cases.coco_truth(0, IMAGES)
TRUTH = cases.as_truth(DOCUMENT)
EVALUATOR = Evaluator(TRUTH, get_metric("coco"))


def member(seed, shift=0.0, **options):
    """``shift`` moves every box to the right by that share of its width."""
    found = cases.as_detections(cases.coco_results(DOCUMENT, seed, **options))
    image, label = TRUTH.locate(found)
    boxes = found.boxes + shift * found.sizes[:, :1] * [1, 0, 1, 0]
    return CellBoxes(image.astype(np.int64) * CLASSES + label, boxes, found.scores, found.scores)


@cache
def team(shift=0.1):
    """The third member finds nothing, and raises false alarms that the fixed rule believes."""
    return (
        member(1, shift, noise=0.03),
        member(2, shift, noise=0.06),
        member(3, recall=0, alarms=8, power=0.1),
    )


def fit(*conditions, evaluator=EVALUATOR, selection=SELECTION, folds=None, seed=0, should_stop=lambda: False):
    folds = np.arange(IMAGES) % FOLDS if folds is None else folds
    conditions = conditions or [team()]
    return learn(CrossValidation(conditions, WEIGHTS, FLOORS, evaluator, selection, folds, should_stop), seed)


def matched(record, members, images, evaluator=EVALUATOR):
    fused = LearnedFusion(record).fuse(members, WEIGHTS, FLOORS)
    return evaluator.match(fused.as_detections(TRUTH.image_ids, TRUTH.class_names))[0].on(images)


@pytest.fixture(scope="module", autouse=True)
def short_training():
    with pytest.MonkeyPatch.context() as patch:
        for name in ("REFINEMENT", "RESCORING"):
            patch.setattr(fitting, name, getattr(fitting, name)._replace(most_steps=600))
        yield


@pytest.fixture(scope="module")
def learned():
    return fit()


def test_each_step_gains_on_held_out_images(learned):
    records = LearnedRecord(members=3), LearnedRecord(members=3, refinement=learned.record.refinement)
    plain, refined, whole = (matched(r, team(), ~SELECTION).map() for r in (*records, learned.record))
    assert refined > plain + 5 and whole > refined + 5
    assert learned.out_of_fold[0].map() == pytest.approx(whole, abs=4)


def test_scores_are_calibrated_on_held_out_images(learned):
    matches = matched(learned.record, team(), ~SELECTION)
    scores, hit = (values[matches.ignored == 0] for values in (matches.scores, matches.hit))
    errors = np.bincount((scores * 5).astype(int), scores - np.bitwise_count(hit) / 10)
    assert np.abs(errors).sum() < 0.08 * scores.sum()


@pytest.mark.slow
def test_the_figure_is_out_of_fold():
    """Objects lie to the left of the boxes in one fold, and to the right in the other."""
    folds = np.arange(IMAGES) % 2
    members = [
        left._replace(boxes=np.where(folds[left.cell // CLASSES, None] == 0, left.boxes, right.boxes))
        for left, right in zip(team(-0.1), team(0.1), strict=True)
    ]
    assert fit(members, folds=folds).record.refinement is None


def test_objects_outside_the_selection_have_no_effect(learned):
    held_out = ~SELECTION[TRUTH.image]
    scrambled = replace(
        TRUTH, label=np.where(held_out, 0, TRUTH.label), boxes=TRUTH.boxes + 9 * held_out[:, None]
    )
    again = fit(evaluator=Evaluator(scrambled, EVALUATOR.metric))
    assert again.record == learned.record != fit(seed=1).record
    np.testing.assert_array_equal(again.out_of_fold[0].scores, learned.out_of_fold[0].scores)


def test_classes_that_do_not_count_have_no_effect():
    evaluator = Evaluator(TRUTH, EVALUATOR.metric, np.array([True, False, True]))
    without = [CellBoxes(*(values[own.cell % CLASSES != 1] for values in own)) for own in team()]
    assert fit(evaluator=evaluator).record == fit(without, evaluator=evaluator).record


def test_a_step_that_harms_one_condition_is_dropped():
    shifted, exact = team(), [member(1, noise=0.01), member(2, noise=0.01), team()[2]]
    learned = fit(shifted, shifted, shifted, exact)
    assert learned.record.refinement is None and learned.record.rescoring is not None
    for members, matches in zip([shifted] * 3 + [exact], learned.out_of_fold, strict=True):
        assert matches.map() > matched(LearnedRecord(members=3), members, SELECTION).map()


@pytest.mark.parametrize("thresholds", [[0.75], [0.4], np.linspace(0.2, 0.95, 16)])
def test_it_gains_under_other_thresholds(thresholds):
    evaluator = Evaluator(TRUTH, replace(EVALUATOR.metric, thresholds=np.array(thresholds)))
    records = LearnedRecord(members=3), fit(evaluator=evaluator).record
    before, after = (matched(record, team(), ~SELECTION, evaluator).map() for record in records)
    assert after > before + 5


def test_with_too_few_objects_the_matches_are_those_of_the_fixed_rule(monkeypatch):
    monkeypatch.setattr(candidates, "BLOCK_BOXES", 300)
    learned = fit(folds=np.zeros(IMAGES, int))
    expected = matched(LearnedRecord(members=3), team(), SELECTION)
    assert learned.record == LearnedRecord(members=3)
    for name in ("offsets", "image", "scores", "hit", "ignored", "object_image", "object_label"):
        np.testing.assert_array_equal(getattr(learned.out_of_fold[0], name), getattr(expected, name))


@pytest.mark.parametrize("images", [0, 1, 5])
def test_a_few_images_change_nothing(images):
    assert fit(selection=np.arange(IMAGES) < images).record == LearnedRecord(members=3)


def test_members_without_boxes():
    empty = CellBoxes(*(values[:0] for values in team()[0]))
    assert fit([empty] * 3).record == LearnedRecord(members=3)
    assert fit([team()[0], empty, empty]).record.refinement is not None


def test_it_stops_when_asked():
    answers = iter([False] * 10 + [True])
    with pytest.raises(Stopped):
        fit(should_stop=lambda: next(answers))
