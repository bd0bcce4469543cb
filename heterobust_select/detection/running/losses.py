"""The one detection loss of the built-in adapters, over a detector's predictions before any cut or NMS."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor
from torch.nn.functional import cross_entropy, softplus
from torchvision.ops import box_iou

#: DETR's training weights: for distance and overlap when matching, and for "no object".
L1_WEIGHT, IOU_WEIGHT, BACKGROUND_WEIGHT = 5.0, 2.0, 0.1
#: Only the most confident unmatched predictions count, since 100,000 easy anchors would outweigh them.
HARDEST_NEGATIVES = 1000
#: From this IoU on, an anchor or a proposal is matched to an object.
MATCH_IOU = 0.5


@dataclass(frozen=True)
class RawPredictions:
    """P predictions on one image.

    Attributes:
        boxes: (P, 4) x1, y1, x2, y2 as shares of the image's size.
        logits: (P, labels)
        background: A softmax head's "no object" column. None for a sigmoid head.
        queries: An object is matched to one prediction, as in DETR, and not to all that overlap it.
        proposals: An earlier stage's predictions, with one objectness logit each.
    """

    boxes: Tensor
    logits: Tensor
    background: int | None
    queries: bool
    proposals: "RawPredictions | None" = None


class Attackable(ABC):
    """Gives ``loss`` and ``class_scores`` to an adapter that has ``raw_predictions``."""

    @abstractmethod
    def raw_predictions(self, image: Tensor) -> RawPredictions: ...

    def loss(self, image: Tensor, boxes: Tensor, labels: Tensor) -> Tensor:
        return detection_loss(self.raw_predictions(image), _normalized(boxes, image), labels)

    def class_scores(self, image: Tensor, boxes: Tensor) -> Tensor:
        found = self.raw_predictions(image)
        if not len(found.boxes):
            return found.logits.new_zeros(len(boxes), found.logits.shape[1])
        return found.logits[box_iou(_normalized(boxes, image), found.boxes).nan_to_num().argmax(1)]


def detection_loss(found: RawPredictions, boxes: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy of each prediction to the class of the object that it matches, or to the background.

    Boxes enter through the matching alone. An attack starts at the minimum of a box term, whose
    gradient there only flips back and forth, and outweighs that of the classes.
    """
    rows, objects = _match(found, boxes)
    logits, wanted = found.logits, labels[objects]
    if found.background is None:
        positive = softplus(-logits[rows, wanted])
        negative = softplus(logits).index_put((rows, wanted), logits.new_zeros(()))
    else:
        positive = cross_entropy(logits[rows], wanted, reduction="none")
        negative = -logits.log_softmax(1)[:, found.background].index_fill(0, rows, 0)
    hardest = negative.flatten().topk(min(HARDEST_NEGATIVES, negative.numel())).values
    loss = (positive.sum() + BACKGROUND_WEIGHT * hardest.sum()) / max(len(rows), 1)
    if found.proposals is not None:
        loss = loss + detection_loss(found.proposals, boxes, torch.zeros_like(labels))
    return loss


@torch.no_grad()
def _match(found: RawPredictions, boxes: Tensor) -> tuple[Tensor, Tensor]:
    """The matched predictions, and the object of each. Boxes alone decide, since labels may be false."""
    if not len(boxes) or not len(found.boxes):
        nothing = boxes.new_zeros(0, dtype=torch.int64)
        return nothing, nothing
    overlap = box_iou(found.boxes, boxes).nan_to_num()
    if found.queries:
        cost = L1_WEIGHT * torch.cdist(found.boxes, boxes, p=1) - IOU_WEIGHT * overlap
        rows, objects = linear_sum_assignment(cost.nan_to_num().cpu().numpy())
        return torch.as_tensor(rows, device=boxes.device), torch.as_tensor(objects, device=boxes.device)
    best, objects = overlap.max(1)
    matched = best >= MATCH_IOU
    # An object that nothing overlaps enough still gets its closest prediction.
    closest = overlap.argmax(0)
    matched[closest] = True
    objects[closest] = torch.arange(len(boxes), device=boxes.device)
    return matched.nonzero()[:, 0], objects[matched]


def _normalized(boxes: Tensor, image: Tensor) -> Tensor:
    height, width = image.shape[-2:]
    return boxes / boxes.new_tensor([width, height, width, height])
