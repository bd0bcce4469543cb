"""What the matplotlib figures of ``plots`` share: colours, type and margins."""

import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib as mpl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties
from matplotlib.textpath import text_to_path

from .svg import shortened

# Okabe and Ito's palette, which colour-blind readers can tell apart. Shape repeats what colour says.
BLUE, ORANGE, VERMILION, GREY, INK = "#0072B2", "#E69F00", "#D55E00", "#9AA3AB", "#1F2933"
#: In inches.
WIDTH, ROW = 4.8, 0.19
FONT = 9
_LONGEST_LABEL = 26

_STYLE: dict[Any, Any] = {
    "font.size": FONT,
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "text.parse_math": False,  # a model called $x$ keeps its name
    "text.usetex": False,
    "text.color": INK,
    "axes.titlesize": FONT,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "legend.handletextpad": 0.3,
    "legend.columnspacing": 1.0,
    "legend.handlelength": 1.4,
    "svg.fonttype": "none",
    "svg.hashsalt": "select-team",
}


@contextmanager
def styled() -> Iterator[None]:
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings(
            "ignore", "Glyph .* missing"
        )  # the browser draws the text, with its own fonts
        yield


def labels(names: Sequence[str]) -> tuple[list[str], float]:
    """Names short enough for an axis, and the margin in inches that they need."""
    texts = [shortened(name, _LONGEST_LABEL) for name in names]
    font = FontProperties(size=FONT)
    widths = [text_to_path.get_text_width_height_descent(text, font, False)[0] for text in texts]
    return texts, max(widths, default=0) / 72 + 0.2


def panel(figure: Figure, left: float, bottom: float, width: float, height: float) -> Axes:
    """Axes placed in inches. A layout engine would draw every plot several times."""
    w, h = figure.get_size_inches()
    axes = figure.add_axes((left / w, bottom / h, width / w, height / h))
    axes.locator_params(nbins=5)
    axes.set_title("", y=1.0)  # a fixed place spares a search for one
    return axes


def single(height: float, left: float = 0.65, top: float = 0.15, bottom: float = 0.5) -> tuple[Figure, Axes]:
    """A figure with one set of axes of this height."""
    figure = Figure((WIDTH, bottom + height + top))
    return figure, panel(figure, left, bottom, WIDTH - left - 0.2, height)


def legend_above(figure: Figure, axes: Axes, columns: int) -> None:
    figure.legend(*axes.get_legend_handles_labels(), loc="upper center", ncols=columns, borderaxespad=0.1)
