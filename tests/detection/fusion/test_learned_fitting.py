"""Fitting a learned fusion: what it gains, what it may look at, and when it declines."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from heterobust_select.detection.fusion.learned import fitting
from heterobust_select.detection.fusion.learned.apply import Block, LearnedFusion
from heterobust_select.detection.fusion.learned.fitting import FOLDS, Labeller, Learning, Sample, Stopped
from heterobust_select.detection.fusion.learned.network import (
    Examples,
    Network,
    TeamExamples,
    Trainer,
    Training,
)
from heterobust_select.detection.fusion.learned.record import LearnedRecord
from heterobust_select.detection.fusion.methods import CellBoxes
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_metric
from tests.helpers import cases

IMAGES, CLASSES = 400, len(cases.CLASSES)
SELECTION = np.arange(IMAGES) < 250
FLOORS = np.full(3, -np.inf)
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


def samples_of(members, slots, folds):
    weights = np.full((CLASSES, len(slots)), 1 / len(slots))
    for fold in np.unique(folds[SELECTION]).tolist():
        images = SELECTION & (folds == fold)
        own = [members[slot].take(np.flatnonzero(images[members[slot].cell // CLASSES])) for slot in slots]
        yield Sample(np.array(slots), fold, Block(own, weights, FLOORS[: len(slots)]))


def fit(members=None, teams=((0, 1, 2),), evaluator=EVALUATOR, folds=None, groups=None, seed=0, stop=bool):
    folds = np.arange(IMAGES) % FOLDS if folds is None else folds
    groups = np.arange(IMAGES) if groups is None else groups
    samples = [sample for slots in teams for sample in samples_of(members or team(), slots, folds)]
    return Learning(samples, 3, Labeller(evaluator, SELECTION), groups, len(teams), seed, stop).fit()


def matched(record, members, images, evaluator=EVALUATOR):
    weights = np.full((CLASSES, len(members)), 1 / len(members))
    fused = LearnedFusion(record).fuse(members, weights, FLOORS[: len(members)])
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


def test_one_fit_serves_teams_that_it_never_saw():
    record = fit(teams=[(0, 1, 2), (0, 2), (0, 1)]).record
    for slots in ([0, 1, 2], [0, 2], [1, 2]):
        members = [team()[slot] for slot in slots]
        plain = matched(LearnedRecord(members=len(slots)), members, ~SELECTION).map()
        assert matched(record.of_members(slots), members, ~SELECTION).map() > plain + 5


@pytest.mark.parametrize("slots", [[0, 1, 2], [0, 2], [1, 2], [1]])
def test_a_teams_network_gives_what_the_shared_one_gave_in_training(slots):
    random, common, each = np.random.default_rng(0), 4, 3
    teams = []
    for own in ([0, 1], [0, 1, 2], [1, 2], slots):
        features = random.normal(2, 3, (300, common + each * len(own))).astype(np.float32)
        target = features[:, -1].astype(float) + len(own)
        teams.append(TeamExamples(np.array(own), Examples(features, np.zeros(300), target, np.ones(300))))
    trainer = Trainer(teams, 4, Training(common, False, 8, 300, 1.0), random)
    network = trainer.prepare(np.arange(1200))()
    record = trainer.record(network, 0.5)
    expected = 0.5 * trainer.outputs(network, np.arange(900, 1200))
    assert expected.std() > 0.2
    in_two_steps = record.of_members([0, 1, 2], common).of_members(slots, common)
    for own in (record.of_members(slots, common), in_two_steps):
        np.testing.assert_allclose(Network(own)(teams[-1].examples.features), expected, atol=0.005)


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
    assert again.without_fold == learned.without_fold


def test_a_gain_that_rests_on_one_group_does_not_earn_its_place():
    """Boxes are off on the first 120 images alone, which are one video or many photos."""
    is_off = np.arange(IMAGES) < 120
    members = [
        off._replace(boxes=np.where(is_off[off.cell // CLASSES, None], off.boxes, exact.boxes))
        for off, exact in zip(team(0.15), team(0.0), strict=True)
    ]
    assert fit(members).record.refinement is not None
    assert fit(members, groups=np.where(is_off, 0, 1 + np.arange(IMAGES) % 3)).record.refinement is None


@pytest.mark.parametrize("thresholds", [[0.75], [0.4], np.linspace(0.2, 0.95, 16)])
def test_it_gains_under_other_thresholds(thresholds):
    evaluator = Evaluator(TRUTH, replace(EVALUATOR.metric, thresholds=np.array(thresholds)))
    records = LearnedRecord(members=3), fit(evaluator=evaluator).record
    before, after = (matched(record, team(), ~SELECTION, evaluator).map() for record in records)
    assert after > before + 5


def test_members_without_boxes():
    empty = team()[0].take(np.arange(0))
    assert fit([empty] * 3).record == LearnedRecord(members=3)
    assert fit([team()[0], empty, empty]).record.refinement is not None


def test_it_stops_when_asked():
    answers = iter([False] * 10 + [True])
    with pytest.raises(Stopped):
        fit(stop=lambda: next(answers))
