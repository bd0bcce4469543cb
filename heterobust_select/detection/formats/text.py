"""Detections and truth as lines of a word and some numbers: YOLO, per-image text and the VOC devkit's files.

After the class, a line of Ultralytics has a box or a polygon, then any key points, then the score if
``save_conf`` was on, and last the track id if there is one. Its coordinates are in 0-1.
"""

import re
from bisect import bisect
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import replace
from itertools import islice
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, count, some
from ...data.names import ClassIndex
from ...data.options import BoxFormat
from ...files.archives import File, Source, stem
from ...files.notes import Notes
from ...files.text import as_id, parse_numbers, whole_number
from ..data import is_solid
from .layouts import LARGEST_SHARE, LAYOUT_WORDS, UPRIGHT_HULL, looks_normalized, rotated_boxes
from .raw import RawBoxes, factorize, in_unit_range, unknown_format

NUMERIC_FIELD = re.compile(r"[-+\u2212]?([.,]?[0-9][-+0-9.,eE]*|nan|inf)", re.IGNORECASE)
NO_BOXES = "text files without boxes"
#: What often lies beside label files. An image or a class may have such a name too, so content decides.
_USUAL_OTHERS = ("classes", "labels", "names", "readme", "license", "log", "train", "val", "valid", "test")
_LINES_TO_JUDGE = 50
#: The share of lines or points that must fit a pattern.
_FITTING_SHARE = 0.7
#: Key points may lie this far from their box's centre, as a share of its size.
_REACH = 0.6
TASK1 = re.compile(r"task1_(.+)", re.IGNORECASE)
_DEVKIT_NAME = re.compile(r"(?:.*_)?det_[a-z]+[0-9]*_(.+)", re.IGNORECASE)
#: Corners are taken as such if this share of at least this many boxes has them in order.
_ORDERED_SHARE, _BOXES_TO_JUDGE = 0.98, 20
SAVE_CONF = "Ultralytics writes scores only with save_conf=True: export it again with that."
#: Boxes can be corners if this share of them has the second corner below and right of the first.
_SHARE_OF_CORNERS = 0.9


def can_be_corners(values: np.ndarray) -> bool:
    return not len(values) or bool(is_solid(values).mean() >= _SHARE_OF_CORNERS)


def split_lines(file: File) -> Iterator[tuple[int, list[str]]]:
    """The fields of each line that is neither empty nor a comment, with the line's number."""
    for number, line in enumerate(file.text.replace(";", " ").splitlines(), 1):
        fields = line.split()
        if len(fields) == 1 or (fields and fields[0].endswith(",")):
            fields = line.replace(",", " ").split()
        if fields and not fields[0].startswith("#"):
            yield number, fields


def _holds_boxes(file: File) -> bool:
    """Whether most of its first lines end in four numbers."""
    with suppress(InputError):
        lines = [fields[1:] for _, fields in islice(split_lines(file), _LINES_TO_JUDGE)]
        ends = [[field for field in fields if field != "difficult"][-4:] for fields in lines]
        return 2 * sum(len(end) == 4 and all(map(NUMERIC_FIELD.fullmatch, end)) for end in ends) > len(ends)
    return False


def box_files(source: Source) -> list[str]:
    """The text files that may hold boxes."""
    names = source.ending(".txt")
    doubtful = {name for name in names if stem(name).lower().partition(".")[0] in _USUAL_OTHERS}
    doubtful -= {file.name for file in source.read(doubtful, together=False) if _holds_boxes(file)}
    return [name for name in names if name not in doubtful]


def image_names(names: list[str]) -> list[str]:
    """The image that each file is for: its stem, with its folders only if stems repeat."""
    stems = [as_id(stem(name)) for name in names]
    if len(set(stems)) == len(stems):
        return stems
    return [as_id(f"{name.rpartition('/')[0]}/{stem(name)}".lstrip("/")) for name in names]


class Lines:
    """N lines, each of a word and some numbers. A file without such a line is passed over, with a notice.

    Attributes:
        names, locations: Those of the files, of which some may have no lines.
        file, line: (N,) the position of each line's file, and the line's number in it.
        numbers: Those of all lines, one after another.
        starts, widths: (N,) where a line's numbers start, and how many it has.
        difficult: The lines that end in that word.
    """

    def __init__(
        self,
        files: Iterable[File],
        notes: Notes,
        splitter: Callable[[File], Iterable[tuple[int, list[str]]]] = split_lines,
    ) -> None:
        self.names, self.locations = [], []
        self.line, self.difficult = [], []
        self.words: list[str] = []
        cells, counts, widths, others = [], [], [], []
        for file in files:
            split = list(splitter(file))
            if split and all(sum(map(bool, map(NUMERIC_FIELD.fullmatch, fields))) < 2 for _, fields in split):
                others.append(file.name)
                continue
            for number, fields in split:
                if fields[-1] == "difficult" and len(fields) > 1:
                    self.difficult.append(len(self.words))
                    fields.pop()
                first = 1  # a class name may have spaces in it
                while first < len(fields) - 4 and not NUMERIC_FIELD.fullmatch(fields[first]):
                    first += 1
                self.words.append(fields[0] if first == 1 else " ".join(fields[:first]))
                self.line.append(number)
                cells += fields[first:]
                widths.append(len(fields) - first)
            self.names.append(file.name)
            self.locations.append(file.location)
            counts.append(len(split))
        if others:
            notes.skip(NO_BOXES, others)
            notes.notices.append(f"no line of {some(others, 3)} holds a box, so that is passed over.")
        self.file = np.repeat(np.arange(len(self.names), dtype=np.int32), counts)
        self.widths = np.array(widths, np.int64)
        self.starts = np.cumsum(self.widths) - self.widths
        judged = [cells[self.starts[i] : self.starts[i] + n] for i, n in enumerate(widths[:_LINES_TO_JUDGE])]
        if sum(not all(map(NUMERIC_FIELD.fullmatch, fields)) for fields in judged) > max(1, len(judged) // 2):
            raise unknown_format(self.where(0), "words among the numbers")
        self.numbers = parse_numbers(cells, lambda i: self.where(bisect(self.starts, i) - 1))

    def where(self, row: int) -> str:
        return f"{self.locations[self.file[row]]}, line {self.line[row]}"

    def first(self, count: int) -> np.ndarray:
        """(N, count) the first numbers of each line."""
        return self.numbers[self.starts[:, None] + np.arange(count)]


def widths_without_track_ids(lines: Lines) -> np.ndarray:
    """How many numbers each line has before its track id. A box that is not yet tracked has no id."""
    last, before = (lines.numbers[np.maximum(lines.starts + lines.widths - back, 0)] for back in (1, 2))
    is_id = (last >= 1) & (last % 1 == 0) & (lines.widths > 4)
    # A score, a coordinate or a key point's visibility may be 1 or 2 as well.
    is_usual = is_id.mean() >= _FITTING_SHARE
    tracked = (last[is_id] > 2).any() or (is_usual and (lines.numbers == 2).sum() <= is_id.sum())
    tracked = tracked and (is_usual or (before[is_id] <= 1).all())
    return lines.widths - (is_id & tracked).astype(np.int64)


def _polygon_boxes(lines: Lines, widths: np.ndarray) -> np.ndarray:
    """(N, 4) centre and size of the box around the first ``widths`` numbers of each line, taken as points."""
    points = np.maximum(widths // 2, 1)
    first = np.cumsum(points) - points
    x = np.repeat(lines.starts - 2 * first, points) + 2 * np.arange(points.sum())
    xy = lines.numbers.take(np.column_stack([x, x + 1]), mode="clip")
    low, high = np.minimum.reduceat(xy, first), np.maximum.reduceat(xy, first)
    return np.hstack([(low + high) / 2, high - low])


class _Pose(NamedTuple):
    """Lines with key points. ``scored`` says that a score follows, and ``sure`` that they are no polygons."""

    scored: bool
    sure: bool


def _as_pose(lines: Lines, widths: np.ndarray) -> _Pose | None:
    """Whether all lines can be a box and key points, judged by how many of those lie in the box."""
    width = int(widths[0])
    if (widths != width).any() or width < 6:
        return None
    rows = lines.first(width)
    centre, size = rows[:, None, :2], rows[:, None, 2:4]
    fits = []
    for scored, end in ((True, width - 1), (False, width)):
        for numbers_per_point in (n for n in (3, 2) if end > 4 and (end - 4) % n == 0):
            points = rows[:, 4:end].reshape(len(rows), -1, numbers_per_point)[..., :2]
            placed = np.abs(points).sum(axis=2) > 0  # a point that is not visible is at 0, 0
            inside = (np.abs(points - centre) <= _REACH * size).all(axis=2)
            share = float(inside[placed].mean()) if placed.any() else 0.0
            fits.append((share, scored, np.where(placed[..., None], points, centre)))
    if not fits:
        return None
    share, scored, points = max(fits, key=lambda fit: fit[:2])
    # In a polygon, what would be the centre and the size are its first two points. The first lies on its
    # outline, and the second near the others.
    low, high = points.min(axis=1, keepdims=True), points.max(axis=1, keepdims=True)
    surrounded = (np.abs(centre - (low + high) / 2) < (high - low) / 4).all(axis=2)
    span = np.ptp(np.concatenate([points, centre], axis=1), axis=1).max(axis=1)
    near = np.abs(size - centre).max(axis=(1, 2)) <= 2 * span
    has_visibility = (rows[:, 6::3] == 2).any()  # 2 marks a visible key point
    sure = bool(near.mean() < _FITTING_SHARE or surrounded.mean() > _FITTING_SHARE or has_visibility)
    return _Pose(scored, sure) if share >= _FITTING_SHARE and (sure or points.shape[1] >= 3) else None


def _class_of(name: str, classes: ClassIndex, anywhere: bool) -> str | None:
    """The class that a devkit file is for: the longest at the end of its name, or ``anywhere`` in it."""
    if found := _DEVKIT_NAME.fullmatch(stem(name)):
        return found[1]
    parts = re.split(r"[\W_]+" if anywhere else "_", stem(name))
    ends = range(len(parts), 0, -1) if anywhere else [len(parts)]
    runs = sorted(("_".join(parts[start:end]) for end in ends for start in range(end)), key=len, reverse=True)
    return next((text for text in runs if whole_number(text) is None and classes.find(text) >= 0), None)


def _classes_of_files(lines: Lines, classes: ClassIndex, is_devkit: bool) -> list[str | None]:
    """An image may be called ``dog_12`` too, so a class amid a name counts only with further evidence."""
    at_end = [_class_of(name, classes, False) for name in lines.names]
    if not (is_devkit or _class_of(lines.names[0], classes, True)):
        return at_end
    amid = [end or _class_of(name, classes, True) for name, end in zip(lines.names, at_end, strict=True)]
    one_each = None not in amid and len(set(amid)) == len(amid)
    has_image_ids = any(whole_number(word) is None or len(word) > 3 for word in set(lines.words))
    in_pixels = np.abs(lines.numbers).max(initial=0) > LARGEST_SHARE
    return amid if is_devkit or (one_each and in_pixels and (len(amid) > 1 or has_image_ids)) else at_end


def read_text(files: Iterable[File], location: str, forced: str | None, classes: ClassIndex) -> RawBoxes:
    """``classes`` tells files that are named after classes from files that are named after images."""
    notes = Notes()
    lines = Lines(files, notes)
    if not lines.names:
        raise unknown_format(location, "no line of its text holds a box")
    if forced == "dota" or ((lines.widths == 9).any() and TASK1.fullmatch(stem(lines.names[0]))):
        raise rotated_boxes(location, "these are DOTA's files")
    words, word = factorize(lines.words)
    per_class = _classes_of_files(lines, classes, forced == "devkit")
    by_class = 2 * per_class.count(None) < len(per_class) and not any(
        whole_number(text) is None and classes.find(text) >= 0 for text in words[:100]
    )
    devkit = forced == "devkit" or (forced is None and by_class and (lines.widths <= 5).all())
    owners = image_names(lines.names)
    if devkit:
        owners = [as_id(name or stem(file)) for name, file in zip(per_class, lines.names, strict=True)]
    if len(set(owners)) < len(owners):
        twice = next(owner for owner in owners if owners.count(owner) > 1)
        raise InputError(
            f"{location} has several files for '{twice}'. Name the folder of one model and split, or its "
            "files by a pattern in quotes: 'NAME=folder/prefix_*.txt'."
        )
    notes.used["files"] = f"{len(owners):,}, one to {'a class' if devkit else 'an image'}"
    blank = RawBoxes(
        format="yolo",
        location=location,
        images=owners,
        labels=words,
        image=lines.file,
        label=word,
        values=np.empty((0, 4)),
        scores=np.empty(0),
        box_format="cxcywh",
        notes=notes,
    )
    if (lines.widths != 5).any():
        return _longer_lines(lines, blank)
    numbers = lines.first(5)
    yolo = replace(blank, values=numbers[:, :4], scores=numbers[:, 4])
    text = replace(blank, format="text", values=numbers[:, 1:], scores=numbers[:, 0], box_format="xyxy")
    if devkit:
        return replace(text, format="devkit", images=words, labels=owners, image=word, label=lines.file)
    if forced:
        return text if forced == "text" else yolo
    first, second = (text, yolo) if _score_comes_first(text, yolo) else (yolo, text)
    return replace(first, alternative=second)


def _score_comes_first(text: RawBoxes, yolo: RawBoxes) -> bool:
    """Whether lines look more like ``class score x1 y1 x2 y2`` than ``class cx cy w h score``."""
    first, last = in_unit_range(text.scores), in_unit_range(yolo.scores)
    if first and last and len(text):
        # Both could be scores. YOLO has no class names, and its width is not always above its centre.
        ordered = float(is_solid(text.values).mean()) > _ORDERED_SHARE and len(text) >= _BOXES_TO_JUDGE
        return ordered or any(whole_number(label) is None for label in text.labels)
    if last:
        return False
    return bool(np.abs(yolo.values).max() > LARGEST_SHARE)  # otherwise YOLO, with scores in 0-100


def _longer_lines(lines: Lines, blank: RawBoxes) -> RawBoxes:
    """``blank`` with the boxes and scores of Ultralytics' tracks, polygons or poses."""
    widths = widths_without_track_ids(lines)
    usual = int(np.median(widths))
    in_shares = (np.abs(lines.numbers) > LARGEST_SHARE).sum() <= (lines.widths - widths).sum()
    is_yolo = in_shares and None not in map(whole_number, blank.labels)
    if np.median(lines.widths) > 5 and not (is_yolo and usual != 6):
        if is_yolo:
            raise InputError(f"{lines.where(0)}: a line with three points and no score. {SAVE_CONF}")
        raise unknown_format(blank.location, f"lines of {int(np.median(lines.widths)) + 1} fields")
    if (widths < lines.widths).any():
        blank.notes.skip("fields that are not used", ["track ids"])
    if usual <= 5:
        widths = widths if is_yolo else lines.widths
        if not is_yolo and (widths != 5).mean() > 0.5:
            fields = some(np.unique(widths + 1).tolist())
            raise unknown_format(
                blank.location, f"lines of {fields} fields, where a detection with a score has 6"
            )
        if (widths != 5).any():
            row = int((widths != 5).argmax())
            raise InputError(
                f"{lines.where(row)}: {widths[row] + 1} fields, but a detection has 6: its class or image, "
                f"a score and a box. {SAVE_CONF if usual == 4 else 'Mend or remove the line.'}"
            )
        return replace(blank, values=lines.first(4), scores=lines.first(5)[:, 4])

    scores = lines.numbers[lines.starts + widths - 1]
    pose = _as_pose(lines, widths)
    unscored = np.flatnonzero(widths % 2 == 0)
    can_be_polygons = not len(unscored) and not (pose and pose.sure and not pose.scored)
    if not can_be_polygons and not (pose and pose.scored):
        remedy = SAVE_CONF if pose or 2 * len(unscored) > len(widths) else "Mend or remove the line."
        raise InputError(f"{lines.where(unscored[0] if len(unscored) else 0)}: it has no score. {remedy}")
    readings = []
    if can_be_polygons:
        notes = replace(blank.notes, notices=[*blank.notes.notices, UPRIGHT_HULL])
        kept = widths > 1  # the line of an empty mask has only a score
        notes.skip("empty masks", map(lines.where, np.flatnonzero(~kept).tolist()))
        rows = replace(blank, image=blank.image[kept], label=blank.label[kept], notes=notes)
        boxes = _polygon_boxes(lines, widths - 1)[kept]
        readings.append(replace(rows, format="yolo-polygons", values=boxes, scores=scores[kept]))
    if pose and pose.scored:
        notes = replace(blank.notes, skipped={key: list(names) for key, names in blank.notes.skipped.items()})
        notes.skip("fields that are not used", ["key points"])
        posed = replace(blank, format="yolo-pose", values=lines.first(4), scores=scores, notes=notes)
        readings.insert(0 if pose.sure else 1, posed)
    return replace(readings[0], alternative=readings[1] if len(readings) > 1 else None)


def read_labels(
    lines: Lines, pose_width: int | None, notes: Notes
) -> tuple[np.ndarray, np.ndarray, BoxFormat]:
    """Truth: the lines that count, their boxes and layout. ``pose_width`` follows from ``kpt_shape``."""
    rows = np.arange(len(lines.words))
    if not len(rows):
        return rows, np.empty((0, 4)), "cxcywh"
    named = any(whole_number(word) is None for word in set(lines.words))
    values = _first_four(lines) if named else _yolo_boxes(lines, pose_width, notes)
    in_pixels = not looks_normalized(values) and values.max() > LARGEST_SHARE
    layout: BoxFormat = "cxcywh"
    if (named or in_pixels) and (lines.widths == 4).all():
        ordered = can_be_corners(values)
        layout = "xyxy" if ordered else "xywh" if named and in_pixels else "cxcywh"
        if not ordered:
            notes.notices.append(
                f"boxes are read as {LAYOUT_WORDS[layout]}, since they cannot be corners. To say otherwise, "
                "import the truth alone with --box-format."
            )
    notes.used["box"] = LAYOUT_WORDS[layout]
    if not named:
        # Ultralytics counts a repeated line once.
        keys = np.column_stack([lines.file, np.unique(lines.words, return_inverse=True)[1], values])
        rows = np.sort(np.unique(keys, axis=0, return_index=True)[1])
        if repeated := np.setdiff1d(np.arange(len(values)), rows).tolist():
            notes.skip("repeated lines", map(lines.where, repeated))
            notes.notices.append(f"{count(len(repeated), 'repeated line')} dropped, as Ultralytics does.")
    return rows, values[rows], layout


def _refuse_lines(lines: Lines, wrong: np.ndarray, expected: str) -> None:
    """Name the first wrong line. If most are wrong, it is the format."""
    if not wrong.any():
        return
    where, width = lines.where(int(wrong.argmax())), int(lines.widths[wrong.argmax()])
    if width == 5 and wrong.mean() > 0.5:
        raise InputError(f"{where}: 6 fields. Files with scores are detections, not truth.")
    if wrong.mean() > 0.5:
        raise unknown_format(where, f"lines of {width + 1} fields, where {expected} was expected")
    raise InputError(f"{where}: {width + 1} fields, but a label is {expected}. Mend or remove the line.")


def _first_four(lines: Lines) -> np.ndarray:
    _refuse_lines(lines, lines.widths != 4, "a class and 4 numbers")
    return lines.first(4)


def _yolo_boxes(lines: Lines, pose_width: int | None, notes: Notes) -> np.ndarray:
    if (lines.widths == 4).all():
        return lines.first(4)
    if pose_width:
        _refuse_lines(lines, ~np.isin(lines.widths, (4, pose_width)), f"a class and {pose_width} numbers")
        notes.skip("fields that are not used", ["key points"])
        return lines.first(4)
    widths = widths_without_track_ids(lines)
    if (np.abs(lines.numbers) > LARGEST_SHARE).sum() > (lines.widths - widths).sum():
        widths = lines.widths
        # Polygons in pixels differ in length. MOT and VisDrone have lines of one length, with flags in them.
        one_length = (widths == widths[0]).all()
        if one_length and (widths[0] % 2 or (np.abs(lines.first(widths[0])) <= 1).mean() > 0.2):
            _first_four(lines)
    elif (pose := _as_pose(lines, lines.widths)) and not pose.scored and (pose.sure or widths[0] % 2):
        notes.notices.append(
            "each line is read as a box and key points. If these are polygons, they are misread: give the "
            "boxes around them."
        )
        notes.skip("fields that are not used", ["key points"])
        return lines.first(4)
    _refuse_lines(lines, (widths < 4) | (widths % 2 == 1), "a class and 4 numbers, or a polygon")
    if (widths < lines.widths).any():
        notes.skip("fields that are not used", ["track ids"])
    if (widths > 4).any():
        doubt = " If they are poses, give a data.yaml with kpt_shape." if (widths == widths[0]).all() else ""
        notes.notices.append(UPRIGHT_HULL + doubt)
    return np.where((widths > 4)[:, None], _polygon_boxes(lines, widths), lines.first(4))
