"""Signs that a member's new output is not what the team was chosen with. No truth is needed.

Each message continues a member's name: "a: its scores ...".
"""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple, get_args

import numpy as np

from ...data.options import BoxFormat
from ..data import box_iou
from ..formats.layouts import LAYOUT_WORDS, to_boxes
from .members import DetectorMember

#: Scores count as cut if the lowest is well above the lowest that the team was chosen with: by the wide
#: margin, or, given many boxes on many images, by the narrow one plus that score. A few images can lack low
#: scores by chance, and a cut that is only a little higher costs next to nothing.
_WIDE_MARGIN, _NARROW_MARGIN, _FEWEST_FOR_CUT = 0.18, 0.04, 10
MANY_BOXES, MANY_IMAGES = 500, 100
#: Scores from 0 up to a highest one in this range are percentages. Margins and logits stay below it.
_PERCENT = (20, 100)
#: The share of a member's confident boxes that may be inverted, or reach well past the image's edge.
#: "Well past" is a tenth of the image's size. In the real zoos, at most 3% of all boxes do that.
_MOST_MISPLACED, _OVERHANG, _FEWEST_MISPLACED = 0.2, 0.1, 3
#: Corners that are read as x, y, width and height give a width above x and a height above y, every time.
_FEWEST_FOR_CORNERS = 100
#: Members disagree if they share less than this of their confident boxes, or of those boxes' classes.
_LEAST_SHARED, _FEWEST_COMPARED = 0.25, 20
#: Another layout is to blame if it doubles the shared boxes, adds at least this many, and shares most.
_FEWEST_GAINED, _MOST = 4, 0.5
#: A box is confident from this score on, after any calibration.
CONFIDENT = 0.3
#: On each image, a member's best few boxes are looked for among the other's best many.
_SOUGHT, _KEPT = 5, 20
#: At this IoU, real models share 63% or more of their top boxes. Misread ones share 21% or less.
_SAME_OBJECT = 0.7
#: Boxes count as one piece of evidence if they differ by less than this share of the largest coordinate,
#: as one object does over the frames of a video.
_SAME_PLACE = 0.05


class MemberSample(NamedTuple):
    """One member's detections of the team's classes on some images.

    Attributes:
        image, label: (N,) positions among the images and among the team's classes.
        scores: (N,) divided by the member's score scale, but not calibrated.
        layout: How the four numbers of each box were read.
        sizes: (N, 2) the width and height of each box's image, 0 where unknown.
    """

    member: DetectorMember
    image: np.ndarray
    label: np.ndarray
    boxes: np.ndarray
    scores: np.ndarray
    layout: str = "xyxy"
    sizes: np.ndarray | None = None


class TopBoxes(NamedTuple):
    """The strongest boxes of one member on each of I images, strongest first.

    Attributes:
        output: The position of its sample among those that are checked.
        boxes: (I, K, 4), padded with zeros.
        labels: (I, K), padded with -1.
        confident: (I, K)
    """

    output: int
    sample: MemberSample
    boxes: np.ndarray
    labels: np.ndarray
    confident: np.ndarray

    @classmethod
    def of(cls, output: int, sample: MemberSample, confidence: np.ndarray, images: int) -> "TopBoxes":
        order = np.lexsort((-confidence, sample.image))
        image = sample.image[order]
        rank = np.arange(len(order)) - np.searchsorted(image, image)
        kept = rank < _KEPT
        rows, places = order[kept], (image[kept], rank[kept])
        shape = images, _KEPT
        top = cls(output, sample, np.zeros((*shape, 4)), np.full(shape, -1), np.zeros(shape, bool))
        top.boxes[places] = sample.boxes[rows]
        top.labels[places] = sample.label[rows]
        top.confident[places] = confidence[rows] >= CONFIDENT
        return top


class Misreading(NamedTuple):
    """``output`` is a position among the outputs that were checked. ``kind`` is scores, boxes or labels."""

    output: int
    kind: str
    text: str


def truncated_scores_warning(member: DetectorMember, lowest: float, boxes: int, images: int) -> str | None:
    """Whether the scores of so many boxes, down to ``lowest``, were cut higher than at import."""
    chosen_with = member.reading.min_score
    if chosen_with is None or chosen_with < 0 or member.reading.from_masks or boxes < _FEWEST_FOR_CUT:
        return None
    many = boxes >= MANY_BOXES and images >= MANY_IMAGES
    margin = min(_NARROW_MARGIN + chosen_with, _WIDE_MARGIN) if many else _WIDE_MARGIN
    if lowest <= max(chosen_with + margin, member.floor + _NARROW_MARGIN):
        return None
    return (
        f"its scores seem to be cut at {lowest:.2f}, but the team was chosen with scores down to "
        f"{chosen_with:.3g}. That costs accuracy: lower the model's threshold, and cut after fusing."
    )


def score_range_warning(member: DetectorMember) -> str:
    """What to say of scores outside ``member.score_range``."""
    knots, scale = member.record.calibration, member.reading.score_scale
    known = f" from {knots.scores[0] * scale:.3g} to {knots.scores[-1] * scale:.3g}" if knots else ""
    return (
        f"its scores are on another scale than those{known} that the team was chosen with. If they are "
        "percentages or logits now, convert them to the scale that it was imported with."
    )


def misreadings(outputs: Sequence[MemberSample], images: int, *, complete: bool) -> list[Misreading]:
    """At most one for each output. ``complete`` says that no more of these images are to come."""
    confidence = [output.member.calibrated(output.scores) for output in outputs]
    settled = complete or any(scores.max(initial=0) >= CONFIDENT for scores in confidence)
    found, sound = [], []
    for i, (output, scores) in enumerate(zip(outputs, confidence, strict=True)):
        if text := _scale_problem(output, settled):
            found.append(Misreading(i, "scores", text))
        elif text := _shape_problem(output, scores >= CONFIDENT):
            found.append(Misreading(i, "boxes", text))
        elif len(scores):
            sound.append(TopBoxes.of(i, output, scores, images))
    found += _disagreements(sound)
    for top in sound:
        if _all_corners(top.sample) and all(problem.output != top.output for problem in found):
            text = (
                "its boxes are read as x, y, width, height, but look like corners: every width exceeds x and "
                "every height y. If they are corners, convert them."
            )
            found.append(Misreading(top.output, "boxes", text))
    return found


def _scale_problem(output: MemberSample, settled: bool) -> str | None:
    """``settled`` rules out that the scores are low only because the images so far were empty."""
    if not len(output.scores):
        return None
    member = output.member
    lowest = output.scores.min()
    highest = output.scores.max()
    scale = member.reading.score_scale
    if settled and highest * scale <= 1 < scale:
        return (
            f"its scores reach only {highest * scale:.3g}, but it was imported with scores in 0-{scale:g}, "
            "and they are divided by that. Give them on the same scale."
        )
    percent = member.record.calibration is None and lowest >= 0 and _PERCENT[0] < highest <= _PERCENT[1]
    if percent or lowest < member.score_range[0] or highest > member.score_range[1]:
        return score_range_warning(member)
    return None


def _shape_problem(output: MemberSample, confident: np.ndarray) -> str | None:
    boxes, read_as = output.boxes[confident], LAYOUT_WORDS[output.layout]
    most = max(_MOST_MISPLACED * len(boxes), _FEWEST_MISPLACED)
    if (inverted := np.count_nonzero((boxes[:, 2:] < boxes[:, :2]).any(axis=1))) >= most:
        return (
            f"read as {read_as}, {inverted:,} of its {len(boxes):,} confident boxes have a negative width "
            f"or height, and cannot be fused. Give them as {read_as}."
        )
    if output.sizes is None:
        return None
    sizes = output.sizes[confident]
    past = (boxes[:, 2:] > (1 + _OVERHANG) * sizes) | (boxes[:, :2] < -_OVERHANG * sizes)
    sized = sizes.all(axis=1)
    outside = np.count_nonzero(past.any(axis=1) & sized)
    if outside >= max(_MOST_MISPLACED * sized.sum(), _FEWEST_MISPLACED):
        cause = "They look like corners. " if _all_corners(output, _FEWEST_MISPLACED) else ""
        return (
            f"read as {read_as}, {outside:,} of its {sized.sum():,} confident boxes do not fit their image. "
            f"{cause}Give them as {read_as}, in the pixels of the original image."
        )
    return None


def _all_corners(output: MemberSample, fewest: int = _FEWEST_FOR_CORNERS) -> bool:
    if output.layout != "xywh" or len(output.boxes) < fewest:
        return False
    values = _as_given(output.boxes, output.layout)
    return bool((values[:, 2:] >= values[:, :2]).all())


def _disagreements(tops: Sequence[TopBoxes]) -> Iterator[Misreading]:
    """Compares each output with one reference, which is to blame if the others agree only with each other."""
    if len(tops) < 2:
        return
    reference = max(tops, key=lambda top: (top.sample.member.knows.sum(), top.confident[:, 0].sum()))
    others = [top for top in tops if top is not reference]
    found = [problem for top in others if (problem := _compare(top, reference))]
    if len(found) == len(others) > 1 and not _compare(others[0], others[1]):
        found = list(filter(None, [_compare(reference, others[0])]))
    yield from {problem.output: problem for problem in found}.values()


def _compare(own: TopBoxes, other: TopBoxes) -> Misreading | None:
    shared, name = agreement(own, other), other.sample.member.name
    # Corners come first: if one member gave corners for x, y, width, height, the other's corners would fit
    # it just as well when read as x, y, width, height.
    suspicions = product(get_args(BoxFormat), [(own, other), (other, own)]) if shared.share < _MOST else ()
    for layout, (suspect, partner) in suspicions:
        if _fits_better(suspect, layout, partner, shared.found):
            text = (
                f"its boxes are read as {LAYOUT_WORDS[suspect.sample.layout]}, but they fit those of "
                f"'{partner.sample.member.name}' far better as {LAYOUT_WORDS[layout]}. Check the box layout "
                "of both."
            )
            return Misreading(suspect.output, "boxes", text)
    # Members that give different classes are expected to find different objects.
    classes = [set(top.labels[top.confident].tolist()) for top in (own, other)]
    if 2 * len(classes[0] & classes[1]) < min(map(len, classes)) and shared.share < _MOST:
        return None
    # Adding about one standard error keeps a small sample from raising the alarm by chance.
    if shared.sought >= _FEWEST_COMPARED and shared.share + 0.5 / shared.sought**0.5 < _LEAST_SHARED:
        text = (
            f"its boxes do not fit those of '{name}': only {shared.found:,} of {shared.sought:,} confident "
            "ones coincide. Check that both are in the pixels of the original image, not of a resized one, "
            "and that they are of the same images."
        )
        return Misreading(own.output, "boxes", text)
    if shared.found >= _FEWEST_COMPARED and shared.same_class < _LEAST_SHARED * shared.found:
        text = (
            f"its labels do not fit those of '{name}': only {shared.same_class:,} of {shared.found:,} boxes "
            "that coincide have the same class. Check that both number their labels as when they were "
            f"imported ({own.sample.member.reading.numbering})."
        )
        return Misreading(own.output, "labels", text)
    return None


def _fits_better(own: TopBoxes, layout: str, other: TopBoxes, found: int) -> bool:
    """Whether, in another layout, far more boxes coincide than the ``found`` ones."""
    if layout == own.sample.layout:
        return False
    boxes, _ = to_boxes(_as_given(own.boxes.reshape(-1, 4), own.sample.layout), layout)
    shared = agreement(own._replace(boxes=boxes.reshape(own.boxes.shape)), other)
    return shared.share >= _MOST and shared.found >= max(2 * found, found + _FEWEST_GAINED)


def _as_given(boxes: np.ndarray, layout: str) -> np.ndarray:
    """The four numbers that gave these corners when they were read in ``layout``."""
    start, size = boxes[:, :2], boxes[:, 2:] - boxes[:, :2]
    if layout.endswith("wh"):
        return np.hstack([start + size / 2 if layout == "cxcywh" else start, size])
    return boxes[:, [1, 0, 3, 2]] if layout == "yxyx" else boxes


class Agreement(NamedTuple):
    """Of one member's ``sought`` boxes, how many the other has too, and how many with the same class."""

    sought: int
    found: int
    same_class: int

    @property
    def share(self) -> float:
        return self.found / max(self.sought, 1)


def agreement(first: TopBoxes, second: TopBoxes) -> Agreement:
    """On the images where both are confident. The better direction counts: one may find far fewer objects."""
    both = first.confident[:, :1] & second.confident[:, :1]
    directions = _look_for(first, second, both), _look_for(second, first, both)
    return max(directions, key=lambda found: (found.share, found.sought))


def _look_for(own: TopBoxes, other: TopBoxes, images: np.ndarray) -> Agreement:
    image, rank = np.nonzero(own.confident[:, :_SOUGHT] & images)
    if not len(image):
        return Agreement(0, 0, 0)
    boxes = own.boxes[image, rank]
    cells = np.rint(boxes / (_SAME_PLACE * np.abs(boxes).max() or 1.0)).astype(np.int8)
    distinct = np.unique(cells.view(np.int32), return_index=True)[1]
    image, rank = image[distinct], rank[distinct]
    meets = box_iou(boxes[distinct, None], other.boxes[image]) >= _SAME_OBJECT
    same_class = meets & (other.labels[image] == own.labels[image, rank, None])
    return Agreement(len(image), int(meets.any(axis=1).sum()), int(same_class.any(axis=1).sum()))
