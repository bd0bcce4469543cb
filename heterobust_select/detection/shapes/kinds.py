"""The table of shapes."""

from typing import cast

from ...data.errors import unknown
from ...data.options import BOXES, Shape
from .masks import Masks
from .outlines import Outlines
from .rotated import RotatedBoxes

#: Upright boxes have no outlines.
OUTLINES: dict[str, type[Outlines]] = {kind.shape: kind for kind in (Masks, RotatedBoxes)}


def checked_shape(name: str) -> Shape:
    if name != BOXES and name not in OUTLINES:
        raise unknown("--shape", name, [BOXES, *OUTLINES])
    return cast(Shape, name)


def plural(shape: str) -> str:
    return OUTLINES[shape].plural if shape in OUTLINES else "upright boxes"


def bulk(shape: str | None) -> int:
    return OUTLINES[shape].bulk if shape in OUTLINES else 1


def no_outlines(shape: str) -> Outlines | None:
    """A column without rows."""
    return OUTLINES[shape].join([]) if shape in OUTLINES else None
