"""A zoo of detectors in which a cascade pays."""

from tests.helpers import cases, naive
from tests.helpers.detector_teams import outputs_on, shifted

COSTS = {"a": 100, "b": 90, "c": 20, "d": 10}
OPTIONS = {"cascade": True, "max_cost": 70, "budget": 12, "max_size": 3}


def zoo_of(truth):
    """The cheap models are far worse than the costly ones, and all lie a little too far right."""
    skill = {"a": (0.95, 0.03), "b": (0.9, 0.04), "c": (0.7, 0.065), "d": (0.65, 0.07)}
    return {
        name: shifted(cases.coco_results(truth, seed, *own, alarms=1, power=1 + seed / 2), 0.05)
        for seed, (name, own) in enumerate(skill.items())
    }


def held_out_map(truth, rows, result):
    held_out = set(map(int, result.details.holdout_ids))
    truth = truth | {
        "images": [image for image in truth["images"] if image["id"] in held_out],
        "annotations": [row for row in truth["annotations"] if row["image_id"] in held_out],
    }
    return naive.coco_map(naive.pycocotools(truth, [row for row in rows if row["image_id"] in held_out]))


def images_going_on(team, models, truth):
    ids = [image["id"] for image in truth["images"]]
    return {str(i) for i in ids if team.needs(outputs_on(models, team.stages[0], i))}
