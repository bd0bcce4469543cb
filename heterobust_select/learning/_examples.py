"""Turning a block of labelled images into examples for the refinement and the re-scoring."""

import numpy as np

from ..data.boxes import from_xyxy
from ..data.detections import Detections
from ..metrics.evaluator import Evaluator
from ..metrics.matches import Matches
from ..metrics.metric import get_metric
from ._groups import LOWEST_SCORE
from ._network import Examples
from .candidates import SHIFT_UNIT, Block
from .log_odds import hit_shares, log_odds
from .network import Network

#: Wrong candidates with a lower starting score are many and alike, so only a sample is learned from.
_THINNED_BELOW = 0.2
#: Added to a class's number of objects, so that a class with one or two does not outweigh the rest.
_FEW_OBJECTS = 5
_OUTWARDS = np.array([-1.0, -1.0, 1.0, 1.0])


class Labeller:
    """Compares boxes on the ``selection`` images with the truth."""

    def __init__(self, evaluator: Evaluator, selection: np.ndarray) -> None:
        self._evaluator, self._truth = evaluator, evaluator.truth
        # A box shows where an object's edges are even if the metric asks for a closer fit.
        self._loose = Evaluator(evaluator.truth, get_metric("ap50"), evaluator.classes)
        labels = evaluator.object_label[selection[evaluator.object_image]]
        # mAP is a mean over classes, so the objects of a rare class count for more.
        weights = (np.bincount(labels, minlength=len(evaluator.classes)) + _FEW_OBJECTS) ** -0.5
        self._class_weights = weights / weights[labels].mean() if len(labels) else weights

    def match(self, cell: np.ndarray, boxes: np.ndarray, scores: np.ndarray) -> Matches:
        image, label = np.divmod(cell, len(self._truth.class_names))
        return self._evaluator.match(self._detections(image, label, boxes, scores))[0]

    def edge_examples(self, block: Block, most: float, random: np.random.Generator) -> Examples:
        """About ``most`` edges at most, of fused boxes that match an object. The target is how far the
        object's edge lies outside."""
        groups, truth = block.groups, self._truth
        ranking = np.argsort(-groups.scores, kind="stable")[: np.count_nonzero(groups.scores >= LOWEST_SCORE)]
        leaders = groups.leader[ranking]
        # Matching tells each object the score of its box. With minus the rank as score, that names the box.
        ranked = self._detections(
            block.inputs.image[leaders], block.inputs.label[leaders], groups.boxes[ranking],
            -np.arange(len(ranking), dtype=np.float64),
        )  # fmt: skip
        minus_rank = self._loose.match(ranked)[1].score
        objects = np.flatnonzero(~np.isnan(minus_rank) & truth.counted)
        rate = min(most / max(4 * len(objects), 1), 1.0)
        objects = objects[random.random(len(objects)) < rate]
        chosen = ranking[-minus_rank[objects].astype(np.int64)]
        objects, chosen = objects[np.argsort(chosen)], np.sort(chosen)

        boxes = groups.boxes[chosen]
        sides = np.tile(boxes[:, 2:] - boxes[:, :2], 2)
        target = ((truth.boxes[objects] - boxes) * _OUTWARDS / sides).ravel() / SHIFT_UNIT
        weight = np.sqrt(groups.scores[chosen]) * self._class_weights[truth.label[objects]] / rate
        return Examples(block.edge_features(chosen), np.zeros(len(target)), target, weight.repeat(4))

    def score_examples(
        self, block: Block, refinement: Network | None, most: float, random: np.random.Generator
    ) -> Examples:
        """About ``most`` candidates at most. The target is the share of the metric's IoU thresholds at
        which each is a true positive when candidates rank by their starting scores."""
        candidates = block.candidates(refinement)
        strong = np.flatnonzero(candidates.scores >= LOWEST_SCORE)
        label, scores = candidates.label[strong], candidates.scores[strong]
        detections = self._detections(candidates.image[strong], label, candidates.boxes[strong], scores)
        ranked = self._evaluator.rank(detections)
        target, counted = np.zeros((2, len(strong)))
        target[ranked.rows], counted[ranked.rows] = hit_shares(self._evaluator.match(detections, ranked)[0])

        rate = np.where(target > 0, 1.0, np.sqrt(np.minimum(scores / _THINNED_BELOW, 1.0)))
        rate *= min(most / max(rate.sum(), 1.0), 1.0)
        kept = (random.random(len(rate)) < rate) & (counted > 0)
        weight = counted * self._class_weights[label] / rate
        features = block.candidate_features(candidates, strong[kept])
        return Examples(features, log_odds(scores[kept]), target[kept], weight[kept])

    def _detections(
        self, image: np.ndarray, label: np.ndarray, boxes: np.ndarray, scores: np.ndarray
    ) -> Detections:
        present, position = np.unique(image, return_inverse=True)
        image_ids = [self._truth.image_ids[i] for i in present.tolist()]
        return Detections(image_ids, self._truth.class_names, position, label, *from_xyxy(boxes), scores)
