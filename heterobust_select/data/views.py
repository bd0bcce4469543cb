"""Views: ways to show a model an image, each with the way back from what the model saw to the image."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from .errors import InputError, unknown
from .limits import TILES

AUTO, FLIP = "auto", "flip"
#: Up to this, the N of ``tiles:N`` is that of an N x N grid. Above, it is a tile's side in pixels.
LARGEST_GRID = 16
#: The share of its side that a tile has in common with the next. A smaller object is whole in some tile.
_GRID_OVERLAP, _SIDE_OVERLAP = 0.4, 0.25
#: Many tiles of a smaller side than this were meant as a grid.
_SMALLEST_USUAL_SIDE = 64
_LEAST_ZOOM, _MOST_ZOOM = 0.25, 4.0
#: What the YOLO family pads its input with.
_GREY = 114
_STEPS = (FLIP, "turn", "zoom", "tiles")
_STEP = re.compile(r"flip|turn|zoom:[0-9]{0,9}\.?[0-9]{1,9}|tiles:[0-9]{1,9}")
_FORMS = "flip, turn, zoom:0.75, tiles:2 or tiles:640, or several joined by +"

#: Width and height.
Size = tuple[int, int]
#: x1, y1, x2, y2 in whole pixels.
Window = tuple[int, int, int, int]


@dataclass(frozen=True)
class Pass:
    """One picture that a view shows the model.

    Attributes:
        shown: The part of the image that it holds.
        window: That part with any grey padding, in the image's coordinates.
        moves: The flips and turns that are then made, in order.
    """

    image_size: Size
    shown: Window
    window: Window
    moves: tuple[str, ...]

    def pixels(self, image: np.ndarray) -> np.ndarray:
        """Not a copy, unless it is padded."""
        x1, y1, x2, y2 = self.shown
        pixels = image[y1:y2, x1:x2]
        if self.shown != self.window:
            left, top, right, bottom = self.window
            padded = np.full((bottom - top, right - left, *image.shape[2:]), _GREY, image.dtype)
            padded[y1 - top : y2 - top, x1 - left : x2 - left] = pixels
            pixels = padded
        for move in self.moves:
            pixels = pixels[:, ::-1] if move == FLIP else np.rot90(pixels)
        return pixels

    @property
    def matrix(self) -> np.ndarray:
        """(2, 3). A point of ``pixels`` lies at ``matrix @ (x, y, 1)`` in the image."""
        left, top, right, bottom = self.window
        width, height = right - left, bottom - top
        matrix = np.array([[1.0, 0, left], [0, 1, top]])
        for move in self.moves:
            if move == FLIP:
                matrix = matrix @ [[-1, 0, width], [0, 1, 0], [0, 0, 1]]
            else:
                matrix = matrix @ [[0, -1, width], [1, 0, 0], [0, 0, 1]]
                width, height = height, width
        return matrix

    def in_image(self, points: np.ndarray) -> np.ndarray:
        """Where these (..., 2) points of ``pixels`` lie in the image."""
        matrix = self.matrix
        return points @ matrix[:, :2].T + matrix[:, 2]


@dataclass(frozen=True)
class View:
    """The image is cut into ``tiles``, each of those is zoomed, and then come the ``moves``.

    Attributes:
        text: As it is typed, such as ``flip+zoom:0.75``. Empty for the plain view.
        zoom: How large objects look to a model that fits each picture to its input. Under 1 the picture is
            padded, and above 1 cropped, so no pixel is ever resampled.
    """

    text: str = ""
    tiles: int | None = None
    zoom: float = 1.0
    moves: tuple[str, ...] = ()

    @classmethod
    def parse(cls, text: str | None) -> "View":
        if text is None:
            return cls()
        steps = [step.strip() for step in text.lower().split("+")]
        for step in steps:
            if (kind := step.partition(":")[0]) not in _STEPS:
                raise InputError(f"{unknown('view', kind, _STEPS)} Write {_FORMS}.")
            if not _STEP.fullmatch(step):
                raise InputError(f"'{step}' is no view. Write {_FORMS}.")
        kinds = [step.partition(":")[0] for step in steps]
        if any(kinds.count(kind) > (3 if kind == "turn" else 1) for kind in kinds):
            raise InputError(f"The view '{text}' repeats a step. Give each once, and turn up to three times.")
        numbers = {kind: float(step.partition(":")[2] or 0) for kind, step in zip(kinds, steps, strict=True)}
        zoom, tiles = numbers.get("zoom"), numbers.get("tiles")
        if zoom is not None and (zoom == 1 or not _LEAST_ZOOM <= zoom <= _MOST_ZOOM):
            raise InputError(
                f"The view '{text}' needs a zoom from {_LEAST_ZOOM} to {_MOST_ZOOM:g}, but not 1."
            )
        if tiles is not None and tiles < 2:
            raise InputError(f"The view '{text}' has too few tiles. The smallest grid is tiles:2.")
        spelt = "+".join(f"{kind}:{numbers[kind]:.10g}" if numbers[kind] else kind for kind in kinds)
        moves = tuple(kind for kind in kinds if not numbers[kind])
        return cls(spelt, None if tiles is None else int(tiles), zoom or 1.0, moves)

    @property
    def suffix(self) -> str:
        """What it adds to its model's name."""
        return f"-{self.text.replace(':', '')}" if self.text else ""

    def count(self, size: Size) -> int:
        """The passes that it makes over an image of this size."""
        return math.prod(len(self._spans(length)) for length in size)

    def check_size(self, size: Size) -> None:
        """Refuse an image that would take an absurd number of tiles."""
        tiles = self.count(size)
        needs = f"{self.text} needs {tiles:,} tiles for an image of {size[0]:,} x {size[1]:,}"
        if tiles > LARGEST_GRID**2 and (self.tiles or 0) < _SMALLEST_USUAL_SIDE:
            raise InputError(
                f"{needs}. Above {LARGEST_GRID}, the number is a tile's side in pixels. Give a grid such as "
                "tiles:2, or a side such as tiles:640."
            )
        TILES.check(tiles, f"{needs}, so take larger tiles")

    def passes(self, size: Size) -> list[Pass]:
        self.check_size(size)
        across, down = map(self._spans, size)
        return [self._pass(size, x, y) for y in down for x in across]

    def _pass(self, size: Size, across: tuple[int, int], down: tuple[int, int]) -> Pass:
        (x1, x2), (y1, y2) = self._zoomed(*across), self._zoomed(*down)
        window = (x1, y1, x2, y2)
        shown = window if self.zoom > 1 else (across[0], down[0], across[1], down[1])
        return Pass(size, shown, window, self.moves)

    def _spans(self, length: int) -> list[tuple[int, int]]:
        """Where the tiles start and end along one side. They are of one size, so that they batch."""
        if self.tiles is None or (self.tiles > LARGEST_GRID and self.tiles >= length):
            return [(0, length)]
        if self.tiles <= LARGEST_GRID:
            number = self.tiles
            side = math.ceil(length / (number - (number - 1) * _GRID_OVERLAP))
        else:
            side = self.tiles
            number = 1 + math.ceil((length - side) / (side * (1 - _SIDE_OVERLAP)))
        starts = dict.fromkeys(i * (length - side) // (number - 1) for i in range(number))
        return [(start, start + side) for start in starts]

    def _zoomed(self, start: int, end: int) -> tuple[int, int]:
        length = max(round((end - start) / self.zoom), 1)
        start -= (length - (end - start)) // 2
        return start, start + length


PLAIN = View()


class ViewOf(NamedTuple):
    """A model that is a ``view``, such as ``tiles:2``, of the model named ``base``."""

    base: str
    view: str


def stored_view(runner: Mapping[str, Any] | None) -> str | None:
    """That of a model's ``runner``. A flip alone has a field of its own, which every release reads."""
    runner = runner or {}
    return str(runner["view"]) if runner.get("view") else FLIP if runner.get(FLIP) else None


def views_among(runners: Mapping[str, Mapping[str, Any] | None]) -> dict[str, ViewOf]:
    """Those of these models that are views. A base that is not among them is named as ``run`` named it."""

    def checkpoint(name: str) -> frozenset[tuple[str, Any]]:
        items = (runners[name] or {}).items()
        return frozenset(item for item in items if item[0] not in ("view", FLIP, "digest"))

    views = {name: view for name in sorted(runners) if (view := stored_view(runners[name]))}
    plain = {name: checkpoint(name) for name in sorted(runners) if name not in views}
    bases = {own: name for name, own in reversed(plain.items())}
    found = {}
    for name, view in views.items():
        own = checkpoint(name)
        stem = name.removesuffix(View(view).suffix)
        if plain.get(stem) == own:
            found[name] = ViewOf(stem, view)
        else:
            # The name of another checkpoint must not come to stand for this one.
            is_taken = stem in plain or stem in bases.values()
            found[name] = ViewOf(bases.setdefault(own, name if is_taken else stem), view)
    return found
