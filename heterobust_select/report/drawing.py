"""Boxes and their labels, drawn on an image."""

import colorsys
from collections.abc import Sequence
from functools import cache
from importlib import resources

import numpy as np
from PIL import Image, ImageDraw, ImageFont

Rectangle = tuple[float, float, float, float]
Colour = tuple[int, ...]

#: The height of the text and the width of the lines: their share of the image's longer side, and at least.
_TEXT_SHARE, _SMALLEST_TEXT, _LINE_SHARE, _THINNEST_LINE = 1 / 60, 12, 1 / 450, 2
#: Steps of the golden angle give neighbouring labels very different hues.
_HUE_STEP = 0.381966
#: Light enough for black text at every hue.
_LIGHTNESS = 0.7


def draw_boxes(
    pixels: np.ndarray, boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, names: Sequence[str]
) -> Image.Image:
    """Boxes come strongest first. A label that would cover a stronger box's label is left out."""
    image = Image.fromarray(pixels)
    canvas, longer = ImageDraw.Draw(image), max(image.size)
    font = _font(max(round(longer * _TEXT_SHARE), _SMALLEST_TEXT))
    line = max(round(longer * _LINE_SHARE), _THINNEST_LINE)
    corners = np.sort(boxes.reshape(-1, 2, 2).clip(0, np.subtract(image.size, 1)), axis=1).reshape(-1, 4)
    colours = list(map(_colour, labels.tolist()))
    for box, colour in zip(corners[::-1].tolist(), colours[::-1], strict=True):
        canvas.rectangle(box, outline=colour, width=line)

    taken: list[Rectangle] = []
    for box, colour, name, score in zip(corners.tolist(), colours, names, scores.tolist(), strict=True):
        text = f"{' '.join(name.split())} {score:.2f}"
        size = font.getlength(text) + 2 * line, sum(font.getmetrics())
        if place := _free_place(box, size, image.size, taken):
            taken.append(place)
            canvas.rectangle(place, fill=colour)
            canvas.text((place[0] + line, place[1]), text, "black", font)
    return image


def _free_place(
    box: Rectangle, size: tuple[float, float], frame: tuple[int, int], taken: list[Rectangle]
) -> Rectangle | None:
    """Along the box's top edge or else its bottom edge, outside or inside, and within the frame."""
    width, height = size
    for top in (box[1] - height, box[1], box[3], box[3] - height):
        for start in (box[0], box[2] - width):
            x, y = max(min(start, frame[0] - width), 0), max(min(top, frame[1] - height), 0)
            if not any(x < x2 and x1 < x + width and y < y2 and y1 < y + height for x1, y1, x2, y2 in taken):
                return x, y, x + width, y + height
    return None


def _colour(label: int) -> Colour:
    return tuple(round(255 * part) for part in colorsys.hls_to_rgb(label * _HUE_STEP % 1, _LIGHTNESS, 1))


@cache
def _font(size: int) -> ImageFont.FreeTypeFont:
    """Matplotlib's, which has far more alphabets than Pillow's own."""
    return ImageFont.truetype(str(resources.files("matplotlib") / "mpl-data/fonts/ttf/DejaVuSans.ttf"), size)
