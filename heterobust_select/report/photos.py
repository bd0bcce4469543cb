"""The gallery's pictures: one crop per example, with boxes as shares of the crop."""

import base64
import io
from pathlib import Path
from typing import NamedTuple

from PIL import Image

from ..analysis.result import Example, Gallery
from ..data.progress import Progress
from ..data.truth import Truth
from ..files.images import UnreadableImageError
from ..inference.images import ImageFolder, decode_image

# A crop's side is this many times its object's, at least so many pixels of the image, and is shown this wide.
_SURROUNDINGS, _SMALLEST_CROP, _PIXELS = 1.8, 64, 440

#: A box's left, top, width and height, in percent of the crop.
Outline = dict[str, float]


class Crop(NamedTuple):
    example: Example
    url: str
    ratio: str
    box: Outline
    panels: list[list[Outline]]  # the boxes of each of the example's panels
    found_by: list[Outline | None]
    view_box: str  # in the image's pixels, for SVG


#: The pictures of the ``rescued`` and of the ``lost`` objects.
Crops = dict[str, list[Crop]]


class Photos:
    def __init__(self, folder: Path, truth: Truth, progress: Progress) -> None:
        self._folder, self._progress = ImageFolder(folder, truth), progress
        self._files = {file.id: file for file in self._folder.with_truth}
        self.ids = list(self._files)

    def pictures(self, gallery: Gallery) -> Crops:
        kinds = {"rescued": gallery.rescued, "lost": gallery.lost}
        return {kind: list(filter(None, map(self._picture, examples))) for kind, examples in kinds.items()}

    def _picture(self, example: Example) -> Crop | None:
        """The example with its crop, or None if its image cannot be read."""
        (file,) = self._folder.inspect([self._files[example.image_id]], self._progress)
        try:
            image = Image.fromarray(decode_image(file))
        except UnreadableImageError as error:
            self._progress.notice(f"The gallery leaves out {file.path}: {error.cause}")
            return None
        x1, y1, x2, y2 = example.box
        reach = max(_SURROUNDINGS * max(x2 - x1, y2 - y1), _SMALLEST_CROP)
        width, height = min(reach, image.width), min(reach, image.height)
        left = min(max((x1 + x2 - width) / 2, 0), image.width - width)
        top = min(max((y1 + y2 - height) / 2, 0), image.height - height)
        size = [max(1, round(_PIXELS * side / max(width, height))) for side in (width, height)]
        area = (left, top, min(left + width, image.width), min(top + height, image.height))
        jpeg = io.BytesIO()
        image.resize((size[0], size[1]), Image.Resampling.LANCZOS, area).save(jpeg, "JPEG", quality=80)

        def outline(box: list[float]) -> Outline:
            return {
                "left": 100 * (box[0] - left) / width,
                "top": 100 * (box[1] - top) / height,
                "width": 100 * (box[2] - box[0]) / width,
                "height": 100 * (box[3] - box[1]) / height,
            }

        url = "data:image/jpeg;base64," + base64.b64encode(jpeg.getvalue()).decode()
        panels = [list(map(outline, panel.boxes)) for panel in example.panels]
        found_by = [outline(panel.found_by) if panel.found_by else None for panel in example.panels]
        view_box = f"{left:g} {top:g} {width:g} {height:g}"
        return Crop(example, url, f"{size[0]} / {size[1]}", outline(example.box), panels, found_by, view_box)
