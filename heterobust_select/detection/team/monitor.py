"""Checking the input of ``Team.fuse``, which comes one image at a time."""

import threading
from collections.abc import Iterable, Iterator, Mapping
from itertools import count

import numpy as np

from ...data.errors import warn
from ..data import ImageBoxes
from .checks import (
    MANY_BOXES,
    MANY_IMAGES,
    MemberSample,
    misreadings,
    score_range_warning,
    truncated_scores_warning,
)
from .members import DetectorMember
from .outputs import INVERTED_BOX

#: A box is in 0-1 if it ends below the first number, and in pixels if it ends above the second.
_UNIT_END, _PIXEL_END = 2.0, 10.0
#: The checks that need several images run on the first calls of each period, when so many are collected.
_SAMPLE_SIZES, _PERIOD = (1, 8, 32), 4096
#: A member's lowest score is judged from this many boxes and images on, until there have been many.
_BOXES_FOR_CUT, _IMAGES_FOR_CUT = 200, 20

#: A member, what is wrong with its output (scores, boxes, labels or cut), and what to say of that.
Finding = tuple[DetectorMember, str, str]


class Monitor:
    """Warns of output that does not fit a team. Safe to share between threads.

    A few checks look at each image's strongest boxes. The costlier ones look at a sample of the images,
    and warn once for each member.
    """

    def __init__(self, members: Iterable[DetectorMember]) -> None:
        self._lock, self._calls = threading.Lock(), count()
        self._sample: list[Mapping[DetectorMember, ImageBoxes]] = []
        self._said: set[tuple[DetectorMember, str]] = set()
        #: Boxes, images and the lowest score so far, for the members that have not been judged yet.
        self._lowest = dict.fromkeys(members, (0, 0, np.inf))

    def inspect(self, parts: Mapping[DetectorMember, ImageBoxes]) -> None:
        found = _on_one_image(parts)
        sampled = next(self._calls) % _PERIOD < _SAMPLE_SIZES[-1]
        if sampled or self._lowest:
            with self._lock:
                self._said.update((member, kind) for member, kind, _ in found)
                found += self._cuts(parts)
                found += self._on_the_sample(parts) if sampled else ()
        for member, _, text in found:
            warn(f"Member '{member.name}': {text}")

    def _cuts(self, parts: Mapping[DetectorMember, ImageBoxes]) -> Iterator[Finding]:
        for member, (_, scores, _, _) in parts.items():
            if member not in self._lowest or not len(scores):
                continue
            boxes, images, lowest = self._lowest.pop(member)
            boxes = boxes + len(scores)
            images = images + 1
            lowest = min(lowest, scores[scores.argmin()])
            enough = boxes >= _BOXES_FOR_CUT and images >= _IMAGES_FOR_CUT
            if enough and (text := truncated_scores_warning(member, lowest, boxes, images)):
                if (member, "scores") not in self._said:
                    yield member, "cut", text
            elif boxes < MANY_BOXES or images < MANY_IMAGES:
                self._lowest[member] = boxes, images, lowest

    def _on_the_sample(self, parts: Mapping[DetectorMember, ImageBoxes]) -> Iterator[Finding]:
        self._sample.append(parts)
        sample, complete = self._sample, len(self._sample) == _SAMPLE_SIZES[-1]
        if len(sample) not in _SAMPLE_SIZES:
            return
        if complete:
            self._sample = []
        outputs = []
        # A member that is known to be wrong would make the others seem so.
        faulty = {member for member, _ in self._said}
        for member in (member for member in parts if member not in faulty):
            given = {i: image[member] for i, image in enumerate(sample) if member in image}
            image = np.repeat(list(given), [len(found.scores) for found in given.values()])
            boxes, scores, label = map(np.concatenate, zip(*(one[:3] for one in given.values()), strict=True))
            outputs.append(MemberSample(member, image, label, boxes, scores))
        for problem in misreadings(outputs, len(sample), complete=complete):
            member = outputs[problem.output].member
            self._said.add((member, problem.kind))
            yield member, problem.kind, problem.text


def _on_one_image(parts: Mapping[DetectorMember, ImageBoxes]) -> list[Finding]:
    """The texts hold no figures of the image, so that Python shows each warning only once."""
    found, in_units, in_pixels = [], [], None
    for member, (boxes, scores, _, _) in parts.items():
        if not len(scores):
            continue
        # On a few dozen values, argmax takes a fifth of the time that max does.
        best, (low, high) = scores.argmax(), member.score_range
        if scores[best] > high or scores[scores.argmin()] < low:
            found.append((member, "scores", score_range_warning(member)))
        x1, y1, x2, y2 = boxes[best].tolist()
        if x2 < x1 or y2 < y1:
            found.append((member, "boxes", INVERTED_BOX))
        elif x2 > _PIXEL_END or y2 > _PIXEL_END:
            in_pixels = member
        elif x2 <= _UNIT_END and y2 <= _UNIT_END:
            in_units.append(member)
    if in_pixels:
        text = f"its boxes are in 0-1, but those of '{in_pixels.name}' are in pixels. Give all in pixels."
        found += [(member, "boxes", text) for member in in_units]
    return found
