"""A slow twin of learned fusion, for one image, written from the definition. It imports nothing from the
package, and takes the record as it stands in the team file."""

from math import exp, log, sqrt
from typing import NamedTuple

import numpy as np

from tests.helpers.naive import iou


class Input(NamedTuple):
    member: int
    label: int
    box: tuple
    raw: float
    score: float
    weight: float


class Candidate(NamedTuple):
    label: int
    box: np.ndarray
    score: float
    group: list
    own: Input | None  # None for the fused box


def network(record, features):
    x = np.clip((np.array(features) - record["centre"]) * record["scale"], -6, 6)
    values = [np.dot(unit[:-2], x) + unit[-2] for unit in record["units"]]
    values[1:] = [max(value, 0) for value in values[1:]]
    return np.dot(values, [unit[-1] for unit in record["units"]])


def group_score(group):
    return sum(entry.weight * entry.score for entry in group)


def mean_box(group):
    return np.average([entry.box for entry in group], axis=0, weights=[e.weight * e.score for e in group])


def groups_of(inputs):
    free, groups = sorted(inputs, key=lambda entry: (entry.label, -entry.weight * entry.score)), []
    while free:
        group = [free[0]]
        for entry in free[1:]:
            new_member = all(entry.member != other.member for other in group)
            if new_member and entry.label == group[0].label and iou(entry.box, group[0].box) >= 0.5:
                group.append(entry)
        free = [entry for entry in free if all(entry is not other for other in group)]
        groups.append(sorted(group, key=lambda entry: entry.member))
    return groups


def edge_features(group, edge, members, inputs):
    box = mean_box(group)
    length, breadth = np.roll(box[2:] - box[:2], edge % 2)
    outwards = -1 if edge < 2 else 1
    border = 0 if edge < 2 else max(entry.box[edge] for entry in inputs)
    offsets = np.array([(entry.box[edge] - box[edge]) * outwards / length for entry in group])
    shares = np.array([entry.weight * entry.score / group_score(group) for entry in group])
    agreeing = np.array([sum(shares / (1 + ((offsets - offset) / 0.05) ** 2)) for offset in offsets])
    per_member = np.zeros((members, 3))
    for entry, share, offset in zip(group, shares, offsets, strict=True):
        per_member[entry.member] = share, share * offset, share * offset * log(length * breadth / 64**2)
    return [
        *np.eye(4)[edge],
        log(length / 64),
        log(breadth / 64),
        np.clip((border - box[edge]) * outwards / length, 0, 0.2),
        sum(shares * abs(offsets)),
        np.median(offsets),
        np.average(offsets, weights=shares * agreeing),
        *per_member.ravel(),
    ]


def refined_box(record, group, inputs):
    box = mean_box(group)
    if record["refinement"] is None or group_score(group) < 0.002:
        return box
    features = [edge_features(group, edge, record["members"], inputs) for edge in range(4)]
    shifts = np.clip([0.05 * network(record["refinement"], x) for x in features], -0.3, 0.3)
    return box + shifts * [-1, -1, 1, 1] * np.tile(box[2:] - box[:2], 2)


def area(box):
    return (box[2] - box[0]) * (box[3] - box[1])


def share_inside(box, other):
    return area([*np.maximum(box[:2], other[:2]), *np.minimum(box[2:], other[2:])]) / area(box)


def candidate_features(place, candidates, members):
    this = candidates[place]
    (x1, y1, x2, y2), total = this.box, group_score(this.group)
    near = [(k, c, iou(c.box, this.box)) for k, c in enumerate(candidates) if iou(c.box, this.box) >= 0.3]
    same = [(k, c, overlap) for k, c, overlap in near if c.label == this.label]
    ahead = [c for k, c, _ in same if (c.score, -k) > (this.score, -place)]
    stronger = [(c.score, iou(c.box, this.box)) for c in ahead]
    weaker = [(c.score, overlap) for k, c, overlap in same if (c.score, -k) < (this.score, -place)]
    rivals = [(c.score, overlap) for _, c, overlap in near if c.label != this.label]
    support = [(c.own.weight * c.own.score, overlap) for _, c, overlap in same if c.own]

    def best(pairs, power):
        return sqrt(max((score * overlap**power for score, overlap in pairs), default=0))

    def summed(pairs, power):
        return sqrt(sum(score * overlap**power for score, overlap in pairs))

    per_member = np.zeros((members, 6))
    for entry in [] if this.own else this.group:
        signed_root = np.sign(entry.raw) * sqrt(abs(entry.raw))
        per_member[entry.member, :3] = sqrt(entry.score), signed_root, iou(entry.box, this.box) ** 4
    for member in range(members):
        own = [(c.label, c.own.score, overlap) for _, c, overlap in near if c.own and c.own.member == member]
        agreeing = [(score, overlap) for label, score, overlap in own if label == this.label]
        differing = [(score, overlap) for label, score, overlap in own if label != this.label]
        per_member[member, 3:] = best(agreeing, 2), best(agreeing, 8), best(differing, 4)

    fused = [c for c in candidates if c.label == this.label and not c.own]
    top = max(c.score for c in fused)
    right, bottom = np.max([c.box[2:] for c in candidates], axis=0)
    return [
        *(sqrt(this.score), log(this.score), 0 if this.own else 1, sqrt(total)),
        sum(entry.weight for entry in this.group),
        sum(iou(entry.box, this.box) * entry.weight * entry.score / total for entry in this.group),
        iou(this.box, mean_box(this.group)),
        *(summed(support, 2), summed(support, 8), best(stronger, 2), best(stronger, 8)),
        *(summed(stronger, 2), summed(weaker, 2)),
        best([(c.score, share_inside(this.box, c.box)) for c in ahead], 2),
        best([(c.score, share_inside(c.box, this.box)) for c in ahead], 2),
        summed([(c.score * max(1 - overlap, 0), share_inside(c.box, this.box)) for _, c, overlap in same], 2),
        *(best(rivals, 1), summed(rivals, 4)),
        summed(rivals, 4) ** 2 / (summed(rivals, 4) ** 2 + this.score),
        *(sqrt(top), this.score / top, log(sum(c.score for c in fused) + 0.01)),
        log(sum(c.score for c in candidates) + 0.01),
        abs(sum(c.score**2 * log(area(c.box) / area(this.box)) for c in fused))
        / (sum(c.score**2 for c in fused) + 0.01),
        *(log(area(this.box)), log((x2 - x1) / (y2 - y1)), sqrt(area(this.box) / (right * bottom))),
        np.clip(min(x1 / right, y1 / bottom, 1 - x2 / right, 1 - y2 / bottom), 0, 0.03),
        *((x1 + x2) / 2, (y1 + y2) / 2),
        *per_member.ravel(),
    ]


def fuse(record, inputs):
    """A list of ``Candidate`` with their final scores."""
    candidates, result = [], []
    for group in groups_of(inputs):
        label, box = group[0].label, refined_box(record, group, inputs)
        candidates.append(Candidate(label, box, group_score(group), group, None))
        for entry in group if group_score(group) >= 0.002 else []:
            faded = entry.weight * entry.score * (1 - iou(entry.box, box))
            candidates.append(Candidate(label, np.array(entry.box), faded, group, entry))
    for place, candidate in enumerate(candidates):
        if candidate.own and candidate.score < 0.002:
            continue
        odds = log(candidate.score / (1 - candidate.score))
        if record["rescoring"] is not None and candidate.score >= 0.002:
            odds += network(record["rescoring"], candidate_features(place, candidates, record["members"]))
        result.append(candidate._replace(score=1 / (1 + exp(-record["slope"] * odds - record["bias"]))))
    return result
