"""Teams of detectors made by hand, what they are given, and what their results are compared with."""

import json

import numpy as np

from heterobust_select import Team
from heterobust_select.detection.team.teamfile import DetectorRecord, DetectorTeamRecord
from heterobust_select.teams.teamfile import ClassRecord
from tests.helpers import cases, naive

NAMES = ["cat", "dog"]


def team_of(fusion, weights, iou=None, quorum=1, **member_fields):
    members = [
        DetectorRecord(name=f"m{i:02d}", weight=float(w), **{k: v[i] for k, v in member_fields.items()})
        for i, w in enumerate(weights)
    ]
    classes = [ClassRecord(i, name) for i, name in enumerate(NAMES)]
    return Team(DetectorTeamRecord(fusion=fusion, iou=iou, quorum=quorum, members=members, classes=classes))


def outputs_of(random, members, boxes, objects=6, span=200, classes=2):
    corners = random.uniform(20, span, (objects, 2))
    centres = np.hstack([corners, corners + random.uniform(40, 90, (objects, 2))])
    sizes = [boxes] * members if boxes > 100 else random.integers(0, boxes, members)
    return [
        (
            centres[random.integers(0, objects, n)] + random.uniform(-12, 12, (n, 4)),
            random.uniform(0.01, 1, n),
            np.array(NAMES)[random.integers(0, classes, n)],
        )
        for n in sizes
    ]


def in_order(rows):
    rows = np.reshape(rows, (-1, 6))
    return rows[np.lexsort(rows.round(7).T[::-1])]


def twin(fusion, outputs, weights, *settings):
    rows = []
    for label, name in enumerate(NAMES):
        entries = [
            (member, box.tolist(), score)
            for member, output in enumerate(outputs)
            for box, score, own in zip(*output, strict=True)
            if own == name
        ]
        rows += [
            [label, score, *box] for box, score in naive.FUSIONS[fusion](entries, list(weights), *settings)
        ]
    return in_order(rows)


def on_image(rows, image_id):
    rows = [row for row in rows if row["image_id"] == image_id]
    boxes = np.array([row["bbox"] for row in rows]).reshape(-1, 4)
    boxes[:, 2:] += boxes[:, :2]
    return boxes, np.array([row["score"] for row in rows]), np.array([row["category_id"] for row in rows])


def assert_same(first, second):
    for a, b in zip(first, second, strict=True):
        np.testing.assert_array_equal(a, b)


def shifted(rows, share):
    """A habit that no fixed rule can undo: every box lies a share of its width too far right."""
    return [{**row, "bbox": [row["bbox"][0] + share * row["bbox"][2], *row["bbox"][1:]]} for row in rows]


def outputs_on(models, names, image):
    rows = {name: [row for row in models[name] if row["image_id"] == image] for name in names}
    corners = {
        name: [[x, y, x + w, y + h] for x, y, w, h in (r["bbox"] for r in own)] for name, own in rows.items()
    }
    return {
        name: (corners[name], [r["score"] for r in own], [r["category_id"] for r in own])
        for name, own in rows.items()
    }


def official_map(cli, world, team_file, image_ids):
    """pycocotools' figure for what ``fuse`` writes."""
    files = [
        cases.write_json(team_file.with_name(f"{name}.json"), world.models[name])
        for name in Team.load(team_file).members
    ]
    assert cli("fuse", "--team", team_file, "--out", "fused.json", *files).code == 0
    with open("fused.json") as fused:
        return naive.coco_map(naive.pycocotools(world.truth, json.load(fused), map(int, image_ids)))
