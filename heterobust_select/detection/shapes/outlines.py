"""What a shape supplies: overlap, merging, storage and drawing. All else sees only overlaps and scores."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple, Self

import numpy as np

from ...data.errors import InputError
from ...data.options import Shape

# Only pools need Arrow, and a deployed team is spared loading it.
if TYPE_CHECKING:
    import pyarrow as pa

#: One outline as a file has it: COCO's RLE, or the (points, 2) polygons that it consists of.
RawOutline = dict[str, Any] | Sequence[np.ndarray]


class Placement(NamedTuple):
    """Where N raw outlines lie. A polygon's point is at ``point * scale + shift``, in pixels.

    Attributes:
        scale, shift: (N, 2)
        image_sizes: (N, 2) width and height, 0 where unknown.
        where: Names a row in a message.
    """

    scale: np.ndarray
    shift: np.ndarray
    image_sizes: np.ndarray
    where: Callable[[int], str]


class Outlines(ABC):
    """A column of N masks or rotated boxes, in pixels. Where boxes are upright, None takes its place.

    Attributes:
        boxes: (N, 4) x1, y1, x2, y2 of the upright box around each.
        areas: (N,)
    """

    shape: ClassVar[Shape]
    #: What they are called in messages.
    plural: ClassVar[str]
    #: The name of ``as_array`` in a model's output, and in a fused one.
    field: ClassVar[str]
    #: pycocotools' name for their IoU, if it has one.
    coco_iou_type: ClassVar[str | None] = None
    #: While it is fused, one takes about as much memory as so many upright boxes.
    bulk: ClassVar[int] = 2
    boxes: np.ndarray
    areas: np.ndarray

    @abstractmethod
    def take(self, rows: np.ndarray) -> Self:
        """The rows that a mask or a list of positions selects."""

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """The rows of all parts, in order. No parts give no rows."""

    @abstractmethod
    def shared_areas(self, rows: np.ndarray, others: Self, other_rows: np.ndarray) -> np.ndarray:
        """The intersection of each of ``rows`` with its counterpart among ``other_rows``."""

    def ious(self, rows: np.ndarray, others: Self, other_rows: np.ndarray) -> np.ndarray:
        shared = self.shared_areas(rows, others, other_rows)
        union = self.areas[rows] + others.areas[other_rows] - shared
        return np.divide(shared, union, out=np.zeros(len(shared)), where=shared > 0)

    @abstractmethod
    def merged(self, group: np.ndarray, weights: np.ndarray, leaders: np.ndarray) -> Self:
        """One outline for each group. ``group`` has each row's, and ``leaders`` each group's strongest row.

        A group of one, or one without any weight, keeps the outline of its leader.
        """

    def check_sizes(self, image_sizes: np.ndarray, where: Callable[[int], str]) -> None:
        """Refuse rows that cannot be on images of these (N, 2) sizes, which are 0 where unknown."""

    def check_images(self, image: np.ndarray) -> None:
        """Refuse rows that have the same entry in ``image``, but cannot be on one image."""

    @abstractmethod
    def transformed(self, matrix: np.ndarray, size: tuple[int, int]) -> Self:
        """With each point at ``matrix @ (x, y, 1)``, on an image of this width and height.

        ``matrix`` is (2, 3), and may mirror, shift by whole pixels, and turn by quarters.
        """

    def scaled(self, factors: np.ndarray) -> Self:
        """By (N, 2) or (1, 2) factors for x and y, between pixels and 0-1."""
        raise InputError(
            f"{self.plural.capitalize()} are always in pixels. Remove 'in_shares' from the team file."
        )

    @classmethod
    @abstractmethod
    def from_raw(cls, raw: Sequence[RawOutline], placement: Placement, notice: Callable[[str], None]) -> Self:
        """From a file."""

    @classmethod
    @abstractmethod
    def from_array(cls, values: Any) -> Self:
        """From the array or tensor that a library gives. Raises ValueError, with what was expected."""

    @abstractmethod
    def as_array(self) -> np.ndarray: ...

    @classmethod
    @abstractmethod
    def from_table(cls, table: "pa.Table") -> Self:
        """From a pool's table that has the ``columns``."""

    @abstractmethod
    def columns(self) -> dict[str, object]: ...

    @abstractmethod
    def segmentations(self) -> list[Any]:
        """Each one's ``segmentation`` in a COCO file."""

    @abstractmethod
    def table_columns(self) -> dict[str, np.ndarray]:
        """What stands for a box's four columns in a user's table. Raises InputError if nothing can."""

    @abstractmethod
    def polygons(self, row: int) -> list[np.ndarray]:
        """The closed (points, 2) lines that draw one. A line within another is a hole."""


def join_outlines(parts: Iterable[Outlines | None]) -> Outlines | None:
    """A part without rows need not have outlines."""
    present = [part for part in parts if part]
    return present[0].join(present) if present else None


def check_size(outlines: Outlines | None, size: Sequence[float], who: str) -> None:
    """Refuse those that cannot be on one image of this width and height."""
    if outlines:
        outlines.check_sizes(np.tile(size, (len(outlines.areas), 1)), lambda _: who)
