"""Deciding the unit and direction of rotated boxes' angles, by which reading fits the truth."""

from itertools import product
from typing import get_args

import numpy as np

from ...data.errors import InputError
from ...data.options import BoxFormat
from ..formats.layouts import LAYOUT_WORDS
from ..formats.outlined import ANGLES, ASK_FOR_ANGLE
from .agreement import Context, TruthSample, sign_test
from .infer_boxes import BoxReading

#: A reading wins a box if its IoU with the truth is higher by this much, and reaches the second number.
_MARGIN, _ON_AN_OBJECT = 0.03, 0.5
#: Two readings whose boxes have this mean IoU with each other are as good as one.
_SAME = 0.99
_FULL_TURN = 2 * np.pi + 0.01


def infer_angles(read: BoxReading, context: Context) -> BoxReading:
    """``read`` with its angle and layout. Unless an angle is named, the truth must rule out the others."""
    truth, options, _, prior, notice = context
    rows = read.rows
    if rows.outlines is None or rows.outlines.angles is None or truth.outlines is None:
        return read
    said = options.angle or (prior.angle if prior and prior.angle else None)
    may_be_radians = np.abs(rows.outlines.angles).max(initial=0) <= _FULL_TURN
    angles = [name for name in ANGLES if may_be_radians or name.startswith("degrees") or name == said]
    layouts = dict.fromkeys([read.layout, *(() if options.box_format else get_args(BoxFormat))])
    readings = [read._replace(layout=layout, angle=angle) for layout, angle in product(layouts, angles)]

    truth_sample, image = TruthSample(truth), read.found[rows.image]
    sample = truth_sample.sample(rows.scores, image)
    box, objects = truth_sample.pairs(image[sample])
    turned = [reading.rotated(sample) for reading in readings]
    fits = np.zeros((len(readings), len(sample)))
    for own, fit in zip(turned, fits, strict=True):
        np.maximum.at(fit, box, truth.outlines.ious(objects, own, box))

    def beats(new: int, old: int) -> bool:
        on_objects = np.maximum(fits[new], fits[old]) >= _ON_AN_OBJECT
        differ = on_objects & (np.abs(fits[new] - fits[old]) > _MARGIN)
        wins = (fits[new] > fits[old])[differ]
        return bool(differ.any()) and sign_test(wins, ~wins, 0.0) == "better"

    def differs(a: int, b: int) -> bool:
        each = np.arange(len(sample))
        return turned[a].ious(each, turned[b], each).sum() < _SAME * len(sample)

    best = int(fits.sum(axis=1).argmax())
    allowed = [i for i, reading in enumerate(readings) if said in (None, reading.angle)]
    chosen = max(allowed, key=lambda i: fits[i].sum())
    unsure = not len(sample) or any(differs(chosen, i) and not beats(chosen, i) for i in allowed)
    if said is None and unsure and rows.outlines.angles.any():
        raise InputError(
            f"{rows.location}: the truth does not show how its angles are meant. {ASK_FOR_ANGLE}"
        )
    if not beats(chosen, allowed[0]) and readings[chosen].layout != read.layout:
        chosen = allowed[0]
    result = readings[chosen]
    if said is None:
        notice(f"its angles are read as {result.angle}, as the truth shows. --angle overrides this.")
    elif beats(best, chosen):
        notice(
            f"its angles are read as {said}, but fit the truth better with --angle {readings[best].angle}."
        )
    if result.layout != read.layout:
        notice(
            f"boxes are read as {LAYOUT_WORDS[result.layout]}, as the truth shows. --box-format "
            "overrides this."
        )
    return result
