import numpy as np
import pytest
from ensemble_boxes import weighted_boxes_fusion

from heterobust_select.detection.fusion.calibration import Calibration
from heterobust_select.detection.fusion.methods import METHODS, box_fusion
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_metric
from heterobust_select.detection.metrics.overlap import CROWDED
from tests.helpers import cases
from tests.helpers.detector_teams import in_order, outputs_of, team_of, twin


def fused(team, outputs):
    """Rows of label, score and box, in one order."""
    boxes, scores, labels = team.fuse({f"m{i:02d}": output for i, output in enumerate(outputs)})
    assert (np.diff(scores) <= 0).all()
    return in_order(np.column_stack([labels, scores, boxes]))


@pytest.mark.parametrize("fusion", METHODS)
@pytest.mark.parametrize("seed", range(12))
def test_each_fusion_equals_its_twin(fusion, seed):
    random = np.random.default_rng(seed)
    weights, iou = random.uniform(0.2, 3, random.integers(2, 8)), random.uniform(0.1, 0.8)
    outputs = outputs_of(random, len(weights), 30)
    assert fused(team_of(fusion, weights, iou), outputs) == pytest.approx(twin(fusion, outputs, weights, iou))


@pytest.mark.slow
@pytest.mark.parametrize("fusion", METHODS)
@pytest.mark.parametrize("iou", [0.2, 0.6])
def test_crowded_images_equal_the_twin(fusion, iou):
    outputs = outputs_of(np.random.default_rng(0), 3, CROWDED // 3 + 10, objects=150, span=900, classes=1)
    assert fused(team_of(fusion, [1, 2, 3], iou), outputs) == pytest.approx(
        twin(fusion, outputs, [1, 2, 3], iou)
    )


@pytest.mark.parametrize(("members", "boxes"), [(2, 150), (64, 4)])
def test_consensus_on_a_heap_of_boxes_and_with_the_largest_team(members, boxes):
    outputs, weights = (
        outputs_of(np.random.default_rng(1), members, boxes, objects=1, classes=1),
        [1] * members,
    )
    assert fused(team_of("consensus", weights), outputs) == pytest.approx(
        twin("consensus", outputs, weights, 0.5)
    )


@pytest.mark.parametrize("quorum", [2, 3, 9])
def test_a_quorum_drops_small_groups(quorum):
    outputs, weights = outputs_of(np.random.default_rng(quorum), 4, 30), [1, 1, 2, 1]
    result = fused(team_of("consensus", weights, quorum=quorum), outputs)
    assert result == pytest.approx(twin("consensus", outputs, weights, 0.5, quorum))
    assert len(result) < sum(len(output[1]) for output in outputs)


@pytest.mark.parametrize("seed", range(20))
def test_wbf_equals_ensemble_boxes(seed):
    random = np.random.default_rng(seed)
    weights = random.uniform(0.2, 3, 4)
    outputs = [(boxes / 400, scores, labels) for boxes, scores, labels in outputs_of(random, 4, 40)]
    boxes, scores, labels = zip(*outputs, strict=True)
    boxes, scores, labels = weighted_boxes_fusion(boxes, scores, [own == "dog" for own in labels], weights)
    expected = in_order(np.column_stack([labels, scores, boxes]))
    assert fused(team_of("wbf", weights), outputs) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("fusion", METHODS)
def test_scale_of_weights_order_of_members_and_members_of_weight_zero_change_nothing(fusion):
    outputs = outputs_of(np.random.default_rng(3), 4, 30)
    expected = fused(team_of(fusion, [1, 2, 3]), outputs[:3])
    assert fused(team_of(fusion, [7, 14, 21]), outputs[:3]) == pytest.approx(expected)
    assert fused(team_of(fusion, [3, 2, 1]), outputs[2::-1]) == pytest.approx(expected)
    assert fused(team_of(fusion, [1, 2, 3, 0]), outputs) == pytest.approx(expected)


@pytest.mark.parametrize("fusion", METHODS)
def test_a_member_abstains_on_classes_it_does_not_know(fusion):
    outputs = outputs_of(np.random.default_rng(4), 3, 30)
    result = fused(team_of(fusion, [1, 1, 2], classes=[None, None, ["cat"]]), outputs)
    all_three, first_two = (
        fused(team_of(fusion, [1, 1, 2]), outputs),
        fused(team_of(fusion, [1, 1]), outputs[:2]),
    )
    assert result == pytest.approx(
        np.vstack([all_three[all_three[:, 0] == 0], first_two[first_two[:, 0] == 1]])
    )


@pytest.mark.parametrize("fusion", METHODS)
def test_floors_and_inverted_boxes_keep_boxes_out(fusion):
    outputs = outputs_of(np.random.default_rng(6), 2, 40)
    outputs[1][0][::3] = outputs[1][0][::3, [2, 1, 0, 3]]
    kept = [outputs[0][1] >= 0.5, np.arange(len(outputs[1][1])) % 3 > 0]
    cleaned = [[column[rows] for column in output] for output, rows in zip(outputs, kept, strict=True)]
    result = fused(team_of(fusion, [1, 1], floor=[0.5, None]), outputs)
    assert result == pytest.approx(twin(fusion, cleaned, [1, 1], box_fusion(fusion).iou))


def test_the_papers_worked_example():
    outputs = [([[10, 10, 50, 50]], [score], ["cat"]) for score in (0.420, 0.328, 0.993)]
    assert fused(team_of("consensus", [1, 1, 1]), outputs)[-1, 1] == pytest.approx(0.580, abs=5e-4)


@pytest.mark.parametrize("fusion", ["consensus", "wbf"])
def test_scores_of_zero_give_finite_boxes(fusion):
    result = fused(team_of(fusion, [1, 1]), [([[0, 0, 10, 10]], [0.0], ["cat"])] * 2)
    assert result[0].tolist() == [0, 0, 0, 0, 10, 10]


def pooled_means(values):
    """Isotonic regression by its min-max formula."""
    n = len(values)
    return [max(min(np.mean(values[j : k + 1]) for k in range(i, n)) for j in range(i + 1)) for i in range(n)]


def matches_of(seed, change=lambda score: score, **options):
    truth = cases.coco_truth(seed, images=6, crowds=0)
    rows = [{**row, "score": change(row["score"])} for row in cases.coco_results(truth, seed, **options)]
    return Evaluator(cases.as_truth(truth), get_metric("coco")).match(cases.as_detections(rows))[0]


@pytest.mark.parametrize("seed", range(3))
def test_calibration_passes_through_the_isotonic_levels(seed):
    matches = matches_of(seed, score_digits=12)
    order = np.argsort(matches.scores)
    levels = np.round(pooled_means([bin(bits).count("1") / 10 for bits in matches.hit[order]]), 9)
    centres = [matches.scores[order][levels == level].mean() for level in np.unique(levels)]
    assert Calibration.fit(matches)(np.array(centres)) == pytest.approx(np.unique(levels), abs=2e-3)


@pytest.mark.parametrize("change", [lambda s: s, lambda s: 40 * s - 20, lambda s: 0.5, lambda s: -s])
def test_calibration_adds_no_ties_even_beyond_the_scores_it_saw(change):
    values = Calibration.fit(matches_of(0, change))(np.linspace(-50, 50, 20001))
    assert (np.diff(values) > 0).all()
    assert 0 < values[0] < values[-1] < 1
