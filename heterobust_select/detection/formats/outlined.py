"""From the polygons, RLE or angles that a reader found to masks and rotated boxes in pixels."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError
from ..shapes.kinds import OUTLINES, plural
from ..shapes.masks import Masks
from ..shapes.outlines import Outlines, Placement, RawOutline
from ..shapes.rotated import RotatedBoxes

#: Each value of ``--angle``, and the factor that gives radians, clockwise as an image is shown.
ANGLES = {
    "degrees-clockwise": np.pi / 180,
    "degrees-counterclockwise": -np.pi / 180,
    "radians-clockwise": 1.0,
    "radians-counterclockwise": -1.0,
}
ASK_FOR_ANGLE = (
    f"Pass --angle with one of {', '.join(ANGLES)}, as the image is shown. Ultralytics and mmrotate give "
    "radians-clockwise, OpenCV and CVAT degrees-clockwise, and Detectron2 degrees-counterclockwise."
)

#: Turns a file's (N, 4) numbers, in a layout, into corners in pixels.
ToPixels = Callable[[np.ndarray, str], np.ndarray]


class RawOutlines(NamedTuple):
    """N outlines as a file has them: as ``items``, or as ``angles`` by which the rows' boxes are turned.

    Attributes:
        where: Names a row in a message.
    """

    shape: str
    where: Callable[[int], str]
    items: Sequence[RawOutline] = ()
    angles: np.ndarray | None = None

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """(N, 4) the upright boxes around the items, and (N, 2) the image sizes that RLE states."""
        boxes, sizes = np.zeros((len(self.items), 4)), np.zeros((len(self.items), 2))
        encoded = []
        for row, item in enumerate(self.items):
            if isinstance(item, dict):
                encoded.append(row)
            elif len(points := np.concatenate(item)):
                boxes[row, :2], boxes[row, 2:] = points.min(axis=0), points.max(axis=0)
        unknown = sizes[encoded]
        placement = Placement(unknown, unknown, unknown, lambda i: self.where(encoded[i]))
        masks = Masks.from_raw([self.items[row] for row in encoded], placement, lambda _: None)
        boxes[encoded], sizes[encoded] = masks.boxes, masks.sizes
        return boxes, sizes

    def in_pixels(
        self,
        boxes: np.ndarray,
        to_pixels: ToPixels,
        image_sizes: np.ndarray,
        angle: str | None,
        notice: Callable[[str], None],
    ) -> Outlines:
        """``boxes`` are the rows' own, in pixels, and ``image_sizes`` has a row for each."""
        if self.angles is not None:
            if angle is None and self.angles.any():
                raise InputError(
                    f"{self.where(int(self.angles.nonzero()[0][0]))}: the box has an angle, but this member "
                    "was imported from corners. Give its corners, x1, y1, ... x4, y4."
                )
            return RotatedBoxes.from_angles(boxes, self.angles * ANGLES.get(angle or "", 0.0))
        unit = to_pixels(np.tile([0.0, 0.0, 1.0, 1.0], (len(boxes), 1)), "xyxy")
        placement = Placement(unit[:, 2:] - unit[:, :2], unit[:, :2], image_sizes, self.where)
        return OUTLINES[self.shape].from_raw(self.items, placement, notice)


def lacks_outlines(where: str, shape: str) -> InputError:
    forms = {
        "masks": "COCO's 'segmentation' as polygons or RLE, or Ultralytics' segment lines",
        "rotated": "DOTA's files, Ultralytics' OBB lines, or a table with x1, y1, ... x4, y4 or an angle",
    }
    return InputError(
        f"{where} has no {plural(shape)}, and a pool or team has one shape throughout. Give {forms[shape]}. "
        "Upright boxes need a pool without --shape."
    )


def refuse_angles(where: str, shape: str) -> None:
    """Unless the shape has them."""
    if shape != RotatedBoxes.shape:
        raise InputError(f"{where} has rotated boxes, and no {plural(shape)}. Use a pool of --shape rotated.")
