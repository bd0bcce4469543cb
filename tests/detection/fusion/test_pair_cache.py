"""A team fused from cached pairs of members gets the very same matches as one fused directly."""

import pickle
from concurrent.futures import ThreadPoolExecutor
from itertools import combinations

import numpy as np
import pytest

from heterobust_select.detection.fusion import pair_cache
from heterobust_select.detection.fusion.gather import Stack
from heterobust_select.detection.fusion.methods import box_fusion
from heterobust_select.detection.metrics.evaluator import Evaluator
from heterobust_select.detection.metrics.metric import get_metric
from heterobust_select.detection.scoring import packed
from heterobust_select.scoring.candidate import Candidate
from tests.helpers import cases

MODELS = 7


@pytest.fixture
def cached_calls(monkeypatch):
    """Counts the teams that are fused from the cache."""
    calls, real = [], packed.fuse_and_match
    monkeypatch.setattr(packed, "fuse_and_match", lambda *arguments: calls.append(real(*arguments)))
    return calls


def packed_zoo(monkeypatch, seed, cached, metric="coco"):
    """Boxes on a coarse grid around the objects, with few distinct scores: IoUs and scores often tie."""
    monkeypatch.setattr(pair_cache, "FEWEST_BOXES", 0 if cached else np.inf)
    random, truth = np.random.default_rng(seed), cases.as_truth(cases.coco_truth(seed, images=40))
    evaluator = Evaluator(truth, get_metric(metric, max_dets=12))
    cells = np.arange(len(truth.class_names) * evaluator.images)
    labels, image = np.divmod(cells, evaluator.images)
    centres = np.tile([0.0, 0.0, 40.0, 40.0], (len(cells), 1))
    centres[truth.label * evaluator.images + truth.image] = truth.boxes.round()
    counts = random.integers(0, 7, (MODELS, len(cells))) * (random.random((MODELS, len(cells))) < 0.7)
    run = np.arange(counts.size).repeat(counts.ravel())
    boxes = (
        centres[run % len(cells)] + 3 * random.integers(0, 3, (len(run), 4)) * [-1, -1, 1, 1] + [0, 0, 1, 1]
    )
    raw = random.integers(0, 9, len(run)) / 8
    raw = raw[np.lexsort((-raw, run))]
    stack = Stack(boxes, raw, np.sqrt(raw), np.append(0, counts.cumsum()), labels)
    knows, floors = random.random((len(truth.class_names), MODELS)) < 0.8, np.full(MODELS, -np.inf)
    floors[2] = 0.3
    return packed.PackedDetections(
        evaluator, stack, image.astype(np.int32), evaluator.spans(cells), knows, floors
    )


def candidates(random):
    for size in range(2, MODELS + 1):
        for members in list(combinations(range(MODELS), size))[::4]:
            weights = (*random.integers(0, 3, size - 1).tolist(), 1) if random.random() < 0.5 else None
            iou = random.choice([0.1, 0.2, 0.45, 0.5, 0.6, 0.75, 1.0])
            yield Candidate(members, box_fusion("consensus", iou), random.random() < 0.5, weights)


def outcome(zoo, candidate, images):
    matches = zoo.match(candidate, images)
    return [
        x.tolist() for x in (matches.offsets, matches.image, matches.scores, matches.hit, matches.ignored)
    ]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "metric"), [(0, "coco"), (1, "coco"), (2, "voc07")])
def test_cached_pairs_change_nothing_on_any_images_or_threads(monkeypatch, cached_calls, seed, metric):
    direct, cached = (packed_zoo(monkeypatch, seed, each, metric) for each in (False, True))
    random = np.random.default_rng(seed)
    jobs = [(team, random.random(40) < share) for share in (1, 0.5) for team in candidates(random)]
    expected = [outcome(direct, *job) for job in jobs]
    assert not cached_calls
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(lambda job: outcome(cached, *job), jobs)) == expected
    assert len(cached_calls) > len(jobs) / 2


def test_a_full_cache_leaves_the_other_teams_to_be_fused_directly(monkeypatch, cached_calls):
    monkeypatch.setattr(pair_cache, "MOST_BYTES", 40_000)
    direct, cached = (packed_zoo(monkeypatch, 0, each) for each in (False, True))
    teams = [Candidate(team, box_fusion("consensus"), True) for team in combinations(range(MODELS), 3)] * 2
    images = np.ones(40, bool)
    assert [outcome(cached, team, images) for team in teams] == [
        outcome(direct, team, images) for team in teams
    ]
    assert 0 < len(cached_calls) < len(teams) / 2


def test_a_cluster_is_sent_the_boxes_without_the_cache(monkeypatch):
    zoo, images = packed_zoo(monkeypatch, 0, cached=True), np.ones(40, bool)
    team = Candidate((0, 1, 2), box_fusion("consensus"), True)
    expected, sent = outcome(zoo, team, images), pickle.dumps(zoo)
    assert len(sent) < 2 * sum(column.nbytes for column in zoo.stack)
    assert outcome(pickle.loads(sent), team, images) == expected
