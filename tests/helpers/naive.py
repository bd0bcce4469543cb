"""Slow, obvious twins of the kernels, written from the definitions. Nothing here imports the package."""

import contextlib
import io
import math
from itertools import combinations

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval


def iou(a, b, pad=0):
    width = min(a[2], b[2]) - max(a[0], b[0]) + pad
    height = min(a[3], b[3]) - max(a[1], b[1]) + pad
    if width <= 0 or height <= 0:
        return 0.0
    areas = [(box[2] - box[0] + pad) * (box[3] - box[1] + pad) for box in (a, b)]
    return width * height / (sum(areas) - width * height)


# The fusions take one image and class: a list of (member, box, score), and each member's weight.


def _mean_box(entries, weights):
    return np.average([box for _, box, _ in entries], axis=0, weights=[weights[m] * s for m, _, s in entries])


def consensus(entries, weights, threshold, quorum=1, as_printed=False):
    def overlap(i, j):
        return iou(entries[i][1], entries[j][1])

    edges = [
        (-overlap(i, j), j, i)
        for i, j in combinations(range(len(entries)), 2)
        if entries[i][0] != entries[j][0] and overlap(i, j) >= threshold
    ]
    group = [frozenset([i]) for i in range(len(entries))]
    for _, j, i in sorted(edges):
        if {entries[k][0] for k in group[i]} & {entries[k][0] for k in group[j]}:
            continue
        if as_printed and any(overlap(a, b) < threshold for a in group[i] for b in group[j]):
            continue
        for k in (merged := group[i] | group[j]):
            group[k] = merged
    result, scale = [], max(weights) if as_printed else sum(weights)
    for rows in set(group):
        if len(rows) < (len(weights) / 2 if as_printed else min(quorum, len(weights))):
            continue
        boxes = sorted((entries[k] for k in sorted(rows)), key=lambda e: -weights[e[0]] * e[2])
        fused, scores = _mean_box(boxes, weights), [weights[m] * s / scale for m, _, s in boxes]
        result.append((fused, scores[0] if as_printed else sum(scores)))
        result += [
            (box, s * (1 - iou(box, fused))) for (_, box, _), s in zip(boxes[1:], scores[1:], strict=True)
        ]
    return result


def wbf(entries, weights, threshold):
    clusters, means = [], []
    for entry in sorted(entries, key=lambda e: -weights[e[0]] * e[2]):
        overlaps = [iou(mean, entry[1]) for mean in means]
        if overlaps and max(overlaps) > threshold:
            best = int(np.argmax(overlaps))
            clusters[best].append(entry)
            means[best] = _mean_box(clusters[best], weights)
        else:
            clusters.append([entry])
            means.append(entry[1])
    return [
        (mean, np.mean([weights[m] * s for m, _, s in c]) * min(len(weights), len(c)) / sum(weights))
        for mean, c in zip(means, clusters, strict=True)
    ]


def nms(entries, weights, threshold):
    kept = []
    for member, box, score in sorted(entries, key=lambda e: -weights[e[0]] * e[2]):
        if all(iou(box, other) <= threshold for other, _ in kept):
            kept.append((box, weights[member] * score / max(weights)))
    return kept


def soft_nms(entries, weights, _threshold):
    left, kept = [(box, weights[m] * s / max(weights)) for m, box, s in entries], []
    while left := sorted((entry for entry in left if entry[1] > 0.001), key=lambda entry: -entry[1]):
        kept.append(left.pop(0))
        left = [(box, score * math.exp(-(iou(box, kept[-1][0]) ** 2) / 0.5)) for box, score in left]
    return kept


FUSIONS = {
    "consensus": consensus,
    "consensus-paper": lambda *arguments: consensus(*arguments, as_printed=True),
    "wbf": wbf,
    "nms": nms,
    "soft-nms": soft_nms,
}


def voc_ap(objects, detections, eleven_points):
    """One class. ``objects`` are (image, box, difficult), ``detections`` (image, box, score)."""
    taken, outcomes = set(), []
    for image, box, _ in sorted(detections, key=lambda d: (-d[2], d[0])):
        overlaps = [iou(box, other, pad=1) if where == image else 0 for where, other, _ in objects]
        best = int(np.argmax(overlaps))
        if overlaps[best] < 0.5:
            outcomes.append(0)
        elif not objects[best][2]:
            outcomes.append(int(best not in taken))
            taken.add(best)
    recall = np.cumsum(outcomes) / sum(not difficult for *_, difficult in objects)
    precision = np.cumsum(outcomes) / np.arange(1, len(outcomes) + 1)
    if eleven_points:
        return 100 * np.mean([precision[recall >= i / 10].max(initial=0) for i in range(11)])
    return 100 * sum(step * precision[i:].max() for i, step in enumerate(np.diff(recall, prepend=0)))


def pycocotools(truth, results, image_ids=None):
    """The finished COCOeval, for all areas and 100 boxes. ``truth`` is a COCO document."""
    with contextlib.redirect_stdout(io.StringIO()):
        index = COCO()
        index.dataset = {"info": {}, **truth}
        index.createIndex()
        run = COCOeval(index, index.loadRes([dict(row) for row in results]), "bbox")
        run.params.areaRng, run.params.areaRngLbl, run.params.maxDets = [[0, 1e10]], ["all"], [100]
        if image_ids is not None:
            run.params.imgIds = list(image_ids)
        run.evaluate()
        run.accumulate()
    return run


def coco_map(run, thresholds=slice(None)):
    precision = run.eval["precision"][thresholds]
    return 100 * precision[precision > -1].mean()


def coco_matches(run):
    """Object id -> the score of the detection that matched it at IoU 0.5. Crowds are left out."""
    return {
        object_id: run.cocoDt.anns[int(match)]["score"]
        for cell in filter(None, run.evalImgs)
        for object_id, match, ignored in zip(
            cell["gtIds"], cell["gtMatches"][0], cell["gtIgnore"], strict=True
        )
        if match and not ignored
    }


def focal_scores(correct, team, focal):
    """Eq. 15 and 16 as the paper writes them. None if the focal model misses nothing."""
    wrong, n = ~correct[list(team)][:, ~correct[focal]], len(team)
    if not wrong.size:
        return None
    pairwise = np.mean([np.mean(a != b) for a, b in combinations(wrong, 2)])
    shares = [np.mean(wrong.sum(axis=0) == i) for i in range(n + 1)]
    p1 = sum(i / n * p for i, p in enumerate(shares))
    p2 = sum(i / n * (i - 1) / (n - 1) * p for i, p in enumerate(shares))
    return pairwise, 1 - p2 / p1


def focal_diversity(correct, size, by_rank=False):
    """Team -> normalised pairwise and non-pairwise, then raw pairwise and non-pairwise (Eq. 17)."""
    teams = list(combinations(range(len(correct)), size))
    scores = {(team, f): s for team in teams for f in team if (s := focal_scores(correct, team, f))}

    def mean(team, values):
        right = correct[list(team)].sum(axis=1)
        ranks = [
            (right < correct[f].sum()).sum() + ((right == correct[f].sum()).sum() + 1) / 2 for f in values
        ]
        return np.average(list(values.values()), weights=ranks if by_rank else None) if values else np.nan

    result = {team: [np.nan] * 4 for team in teams}
    for measure in (0, 1):
        for team in teams:
            raw, scaled = {f: scores[team, f][measure] for f in team if (team, f) in scores}, {}
            for f, value in raw.items():
                group = [s[measure] for (_, other), s in scores.items() if other == f]
                if max(group) - min(group) > 1e-12:
                    scaled[f] = (value - min(group)) / (max(group) - min(group))
            result[team][measure], result[team][measure + 2] = mean(team, scaled), mean(team, raw)
    return result
