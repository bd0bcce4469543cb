"""Instance masks, as runs of pixels. A bitmap is made only to be drawn or handed over."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from pycocotools import mask as coco_mask

from ...data.arrays import as_array
from ...data.errors import InputError
from ._polygons import crosses_itself
from ._runs import Runs, copy_edges, measure, parse_counts, shared_pixels, vote
from .outlines import Outlines, Placement, RawOutline

if TYPE_CHECKING:
    import pyarrow as pa

#: Pixels are numbered in 32 bits.
_MOST_PIXELS = 2**31 - 1
#: pycocotools walks along every side, so a point may lie only this many image sizes from the origin.
_FARTHEST = 10
_BROKEN = "its RLE is broken: the counts must add up to its height times its width. Export it again."


@dataclass(eq=False)
class Masks(Outlines):
    """``sizes`` is (N, 2), each one's width and height in all. Rows that are taken share their edges."""

    shape, plural, field, coco_iou_type = "masks", "masks", "masks", "segm"
    bulk = 30
    runs: Runs
    sizes: np.ndarray
    boxes: np.ndarray
    areas: np.ndarray

    @classmethod
    def of(cls, runs: Runs, sizes: np.ndarray) -> "Masks":
        boxes, areas = np.empty((len(sizes), 4)), np.empty(len(sizes))
        measure(runs, sizes[:, 1].copy(), boxes, areas)
        return cls(runs, sizes, boxes, areas)

    def take(self, rows: np.ndarray) -> "Masks":
        runs = Runs(self.runs.edges, self.runs.starts[rows], self.runs.ends[rows])
        return Masks(runs, self.sizes[rows], self.boxes[rows], self.areas[rows])

    @classmethod
    def join(cls, parts: Sequence["Masks"]) -> "Masks":
        if not parts:
            return cls.of(_new_runs(0, 0), np.empty((0, 2), np.int64))
        starts, ends = np.concatenate([part.runs[1:] for part in parts], axis=1)
        runs = Runs(parts[0].runs.edges, starts, ends)
        if any(part.runs.edges is not runs.edges for part in parts):
            runs = _packed([part.runs for part in parts])
        columns = zip(*((part.sizes, part.boxes, part.areas) for part in parts), strict=True)
        return cls(runs, *map(np.concatenate, columns))

    def shared_areas(self, rows: np.ndarray, others: "Masks", other_rows: np.ndarray) -> np.ndarray:
        out = np.empty(len(rows))
        rows, other_rows = np.ascontiguousarray(rows, np.int64), np.ascontiguousarray(other_rows, np.int64)
        shared_pixels(self.runs, rows, others.runs, other_rows, out)
        return out

    def merged(self, group: np.ndarray, weights: np.ndarray, leaders: np.ndarray) -> "Masks":
        """A vote: a group gets the pixels that have at least half of its weight."""
        order = np.argsort(group, kind="stable")
        runs = self.take(order).runs
        bounds = np.searchsorted(group[order], np.arange(len(leaders) + 1))
        out = _new_runs(int((runs.ends - runs.starts).sum()), len(leaders))
        vote(runs, weights[order], bounds, np.argsort(order)[leaders], np.empty(len(order), np.int64), out)
        return Masks.of(out, self.sizes[leaders])

    def check_sizes(self, image_sizes: np.ndarray, where: Callable[[int], str]) -> None:
        if len(
            odd := np.flatnonzero((self.sizes != image_sizes.round()).any(axis=1) & image_sizes.all(axis=1))
        ):
            raise InputError(
                f"{where(odd[0])}: its mask has {_size(self.sizes[odd[0]])} pixels, but its image has "
                f"{_size(image_sizes[odd[0]])}. Give masks at the size of the original image. In RLE, "
                "'size' is the height and then the width."
            )

    def check_images(self, image: np.ndarray) -> None:
        _, first, which = np.unique(image, return_index=True, return_inverse=True)
        usual = self.sizes[first[which]]
        if len(odd := np.flatnonzero((self.sizes != usual).any(axis=1))):
            raise InputError(
                f"One image has masks of {_size(usual[odd[0]])} and of {_size(self.sizes[odd[0]])} pixels. "
                "Give every model's masks at the size of the original image."
            )

    def transformed(self, matrix: np.ndarray, size: tuple[int, int]) -> "Masks":
        """Pixel by pixel, since the new image may be far larger than any mask."""
        width, height = size

        def moved(row: int) -> dict[str, Any]:
            left, top, right, bottom = self.boxes[row].astype(int)
            centres = np.argwhere(self.bitmap(row)[top:bottom, left:right].T) + np.add([left, top], 0.5)
            x, y = np.floor(centres @ matrix[:, :2].T + matrix[:, 2]).astype(np.int64).T
            pixels = np.sort((x * height + y)[(x >= 0) & (x < width) & (y >= 0) & (y < height)])
            edges = np.setxor1d(pixels, pixels + 1, assume_unique=True)
            counts = np.diff(edges, prepend=0, append=width * height)
            return _compressed({"size": [height, width], "counts": counts.tolist()}, str, row)

        return self._from_rles(list(map(moved, range(len(self.areas)))), str)

    @classmethod
    def from_raw(
        cls, raw: Sequence[RawOutline], placement: Placement, notice: Callable[[str], None]
    ) -> "Masks":
        rles, crossed = [], []
        for row, outline in enumerate(raw):
            if isinstance(outline, dict):
                rles.append(_compressed(outline, placement.where, row))
                continue
            polygons = [points * placement.scale[row] + placement.shift[row] for points in outline]
            rles.append(_filled(polygons, placement, row))
            if any(crosses_itself(points, np.array([0, len(points)]))[0] for points in polygons):
                crossed.append(row)
        masks = cls._from_rles(rles, placement.where)
        masks.check_sizes(placement.image_sizes, placement.where)
        if crossed:
            notice(
                f"{len(crossed):,} of its polygons cross themselves, as in {placement.where(crossed[0])}. "
                "They are filled as pycocotools fills them: what is enclosed twice is outside."
            )
        return masks

    @classmethod
    def _from_rles(cls, rles: Sequence[dict[str, Any]], where: Callable[[int], str]) -> "Masks":
        texts = [rle["counts"] for rle in rles]
        sizes = np.array([rle["size"][::-1] for rle in rles], np.int64).reshape(-1, 2)
        bounds = np.cumsum([0, *map(len, texts)])
        runs = _new_runs(bounds[-1], len(rles))
        broken = parse_counts(np.frombuffer(b"".join(texts), np.uint8), bounds, sizes.prod(axis=1), runs)
        if broken >= 0:
            raise InputError(f"{where(broken)}: {_BROKEN}")
        return cls.of(runs, sizes)

    @classmethod
    def from_array(cls, values: Any) -> "Masks":
        """Booleans, or chances of which those above a half count. torchvision gives (N, 1, H, W)."""
        rles = []
        for given in values:  # one at a time, since all may be large
            mask = as_array(given)
            mask = mask[0] if mask.ndim == 3 and len(mask) == 1 else mask
            if mask.ndim != 2 or not mask.size or mask.dtype.kind not in "buif":
                raise ValueError(
                    f"masks must be (N, height, width) numbers, and one of these is {mask.shape}"
                )
            if mask.dtype.kind == "f" and not 0 <= mask.min() <= mask.max() <= 1:
                raise ValueError("masks must be booleans or chances in 0-1, and not logits or coordinates")
            rles.append(_encoded(mask > 0.5))
        return cls._from_rles(rles, str)

    def as_array(self) -> np.ndarray:
        width, height = self.sizes[0] if len(self.sizes) else (0, 0)
        bitmaps = np.empty((len(self.sizes), height, width), bool)
        for row in range(len(bitmaps)):
            bitmaps[row] = self.bitmap(row)
        return bitmaps

    def bitmap(self, row: int) -> np.ndarray:
        """(height, width)"""
        counts = self._counts(row)
        return np.repeat(np.arange(len(counts)) % 2 == 1, counts).reshape(self.sizes[row]).T

    def _counts(self, row: int) -> np.ndarray:
        """The lengths of the gaps and the runs, in turns."""
        edges = self.runs.edges[self.runs.starts[row] : self.runs.ends[row]]
        counts = np.diff(np.concatenate([[0], edges, [self.sizes[row].prod()]]))
        return counts if counts[-1] else counts[:-1]

    @classmethod
    def from_table(cls, table: "pa.Table") -> "Masks":
        from ...files.arrow import to_numpy

        lists = table["mask_counts"].combine_chunks()
        bounds, edges = to_numpy(lists.offsets, np.int64), to_numpy(lists.values, np.int32)
        starts = bounds[:-1][np.diff(bounds) > 0]
        if len(starts):  # One running sum serves all masks, if each begins by taking back the one before.
            edges[starts[1:]] -= np.add.reduceat(edges, starts, dtype=np.int32)[:-1]
        runs = Runs(np.cumsum(edges, out=edges), bounds[:-1], bounds[1:])
        sizes = [to_numpy(table[name], np.int64) for name in ("mask_width", "mask_height")]
        return cls.of(runs, np.column_stack(sizes))

    def columns(self) -> dict[str, object]:
        """``mask_counts`` are COCO's uncompressed counts, without the gap after the last run."""
        from ...files.arrow import lists_of

        edges, starts, ends = _packed([self.runs])
        counts, first = np.diff(edges, prepend=np.int32(0)), starts[ends > starts]
        counts[first] = edges[first]
        lists = lists_of(counts, np.append(starts, len(edges)))
        return {"mask_width": self.sizes[:, 0], "mask_height": self.sizes[:, 1], "mask_counts": lists}

    def segmentations(self) -> list[Any]:
        rles = []
        for row, (width, height) in enumerate(self.sizes.tolist()):
            rle = coco_mask.frPyObjects({"size": [height, width], "counts": self._counts(row)}, height, width)
            rles.append({"size": [height, width], "counts": rle["counts"].decode()})
        return rles

    def table_columns(self) -> dict[str, np.ndarray]:
        raise InputError("A table cannot hold masks. Write COCO results, to a file that ends in .json.")

    def polygons(self, row: int) -> list[np.ndarray]:
        from contourpy import contour_generator

        left, top, right, bottom = self.boxes[row].astype(int)
        crop = np.pad(self.bitmap(row)[top:bottom, left:right], 1).astype(np.float64)
        lines = contour_generator(z=crop, line_type="Separate").lines(0.5)
        origin = np.array([left, top]) - 0.5
        return [_without_straight_points(np.array(line)[:-1]) + origin for line in lines]


def _size(size: np.ndarray) -> str:
    return f"{size[0]:.0f} x {size[1]:.0f}"


def _new_runs(edges: int, masks: int) -> Runs:
    """Memory is only taken up once it is written to."""
    return Runs(np.empty(edges, np.int32), np.empty(masks, np.int64), np.empty(masks, np.int64))


def _packed(parts: Sequence[Runs]) -> Runs:
    """The masks of all parts, with their edges end to end."""
    lengths = np.concatenate([part.ends - part.starts for part in parts])
    ends = np.cumsum(lengths)
    edges, at = np.empty(lengths.sum(), np.int32), 0
    for part in parts:
        copy_edges(part, edges[at:])
        at += (part.ends - part.starts).sum()
    return Runs(edges, ends - lengths, ends)


def _encoded(bitmap: np.ndarray) -> dict[str, Any]:
    return coco_mask.encode(np.asfortranarray(bitmap, np.uint8))


def _compressed(rle: dict[str, Any], where: Callable[[int], str], row: int) -> dict[str, Any]:
    """A file's RLE, with its counts as bytes."""
    size, counts = rle.get("size"), rle.get("counts")
    is_sized = isinstance(size, list) and len(size) == 2 and all(type(n) is int and n > 0 for n in size)
    if not (size and is_sized and size[0] * size[1] <= _MOST_PIXELS):
        raise InputError(
            f"{where(row)}: its RLE has the size {size}. Give [height, width], of up to "
            f"{_MOST_PIXELS:,} pixels."
        )
    if isinstance(counts, str | bytes):
        return {"size": size, "counts": counts.encode() if isinstance(counts, str) else counts}
    if isinstance(counts, list) and counts and all(type(n) is int and 0 <= n <= _MOST_PIXELS for n in counts):
        return coco_mask.frPyObjects(rle, *size)
    raise InputError(f"{where(row)}: {_BROKEN}")


def _filled(polygons: list[np.ndarray], placement: Placement, row: int) -> dict[str, Any]:
    width, height = map(round, placement.image_sizes[row].tolist())
    if not 1 < width * height <= _MOST_PIXELS:
        raise InputError(
            f"{placement.where(row)}: a polygon becomes a mask only on an image whose size is known, of up "
            f"to {_MOST_PIXELS:,} pixels. Pass --sizes with the folder of images, a COCO file or a table."
        )
    if any(np.abs(points).max(initial=0) > _FARTHEST * max(width, height) for points in polygons):
        raise InputError(
            f"{placement.where(row)}: its polygon lies far outside its image of {width} x {height} pixels. "
            "Mend or remove it."
        )
    # pycocotools would take a polygon of two points for a box.
    solid = [points.ravel().tolist() for points in polygons if len(points) > 2]
    nothing = [{"size": [height, width], "counts": [width * height]}]
    return coco_mask.merge(coco_mask.frPyObjects(solid or nothing, height, width))


def _without_straight_points(line: np.ndarray) -> np.ndarray:
    before, after = line - np.roll(line, 1, axis=0), np.roll(line, -1, axis=0) - line
    return line[before[:, 0] * after[:, 1] != before[:, 1] * after[:, 0]]
