"""The headings under which tables hold boxes and scores. They also show that a table holds no classes."""

from typing import NamedTuple

from ..data.options import BoxFormat

_CORNERS = ("x0 y0 x1 y1", "x1 y1 x2 y2", "xmin ymin xmax ymax", "minx miny maxx maxy")
_ORIGINS = ("x y", "x1 y1", "xmin ymin", "left top", "x0 y0")
_CENTRES = ("cx cy", "xc yc", "xcenter ycenter", "centerx centery", "xcentre ycentre")
_LAYOUTS: list[tuple[BoxFormat, str]] = [
    *(("xyxy", names) for names in ("x0 y0 x1 y1 x2 y2 x3 y3", "x1 y1 x2 y2 x3 y3 x4 y4")),
    *(("xyxy", names) for names in (*_CORNERS, "left top right bottom", "xtl ytl xbr ybr")),
    *(("cxcywh", f"{centre} {size}") for size in ("w h", "width height") for centre in _CENTRES),
    *(("xywh", f"{origin} {size}") for size in ("w h", "width height") for origin in _ORIGINS),
]  # fmt: skip
#: Columns with all of a box's numbers in one cell.
_PACKED: dict[str, BoxFormat] = {
    **dict.fromkeys(("bbox", "box", "boxes", "bboxes"), "xywh"),
    **dict.fromkeys(("poly", "polygon"), "xyxy"),
    **dict.fromkeys(("rbox", "obb", "xywhr"), "cxcywh"),
}
SCORE = ("score", "confidence", "conf", "scores", "probability", "prob", "confidencescore")


class BoxColumns(NamedTuple):
    """``keys`` are four columns, eight for the corners of a rotated box, or one with a list in each cell."""

    layout: BoxFormat
    keys: list[str]


_CHOICES = [
    *(
        BoxColumns(layout, [prefix + name for name in names.split()])
        for prefix in ("bbox", "box", "bb", "")
        for layout, names in _LAYOUTS
    ),
    *(BoxColumns(layout, [key]) for key, layout in _PACKED.items()),
]


def box_columns(keys: list[str]) -> BoxColumns | None:
    present = set(keys)
    return next((columns for columns in _CHOICES if present.issuperset(columns.keys)), None)
