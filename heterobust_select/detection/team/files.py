"""``fuse_files`` for detectors: reading the members' files, checking them against each other, and writing."""

import os
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import chain, compress, groupby
from typing import NamedTuple

import numpy as np

from ...data.errors import InputError, count, some, unknown
from ...data.names import AMBIGUOUS, ImageIndex, image_order
from ...data.progress import Progress
from ...files.arguments import as_names, is_table
from ...files.guard import Inputs
from ...files.paths import JSON_SUFFIXES, TABLE_SUFFIXES, suffix
from ...files.writing import check_compression
from ...inference.images import ImageFile
from ...labelling import SetImage, find_files
from ...teams.files import MemberFiles, MemberOutputs
from ..data import Detections, ImageBoxes, Reading
from ..formats.dota import task1_paths, write_task1
from ..formats.image_sizes import read_image_sizes
from ..formats.layouts import looks_normalized
from ..formats.raw import ImageSizes, RawBoxes
from ..formats.training_sets import TRAINING_SETS, YOLO, training_set
from ..formats.writers import (
    KAGGLE_DEFAULT,
    Submission,
    check_format,
    kaggle_fields,
    read_submission,
    write_box_table,
    write_coco_results,
    write_kaggle,
)
from ..importing.apply import apply_recorded, read_recorded, recorded_layout
from ..importing.image_ids import common_ids, refuse_collisions
from ..importing.infer_boxes import BY_STEM
from .checks import MemberSample, misreadings, truncated_scores_warning
from .members import DetectorMember, fuse_folds
from .team import DetectorCascade, DetectorTeam
from .units import SizesById, in_shares, needs_shares, to_pixels, to_shares

#: An image surely has objects if it is in the quarter with a model's highest scores, or among its best ten.
_SURE_SHARE, _FEWEST_SURE = 0.25, 10
#: The share of those on which a model may find nothing. The real COCO, VOC and KAIST models reach 1.3%.
#: One that gives only a few boxes per image misses whole images far more easily.
_TOLERATED, _TOLERATED_IF_SPARSE, _SPARSE_BOXES = 0.05, 1 / 3, 5
#: Fewer misses than this are never judged by their share.
_FEWEST_MISSES = 5
#: Consecutive images without detections are a gap if chance gives so many less often than this, and if
#: they hold this share of the sure images: in a video, a model can miss one object for many frames.
_GAP_CHANCE, _GAP_SHARE = 1e-4, 0.02
_GIVE_SIZES = "Pass --sizes with the folder of images, a COCO file or a table."
OUT_FORMATS = ("coco", "table", "kaggle", "dota", *TRAINING_SETS)
_BY_SUFFIX = dict.fromkeys(JSON_SUFFIXES, "coco") | dict.fromkeys(TABLE_SUFFIXES, "table")


class _File(NamedTuple):
    """One file of a member. ``sizes`` has a row for each image that is written, 0 where unknown."""

    member: DetectorMember
    location: str
    detections: Detections
    layout: str
    sizes: np.ndarray


class DetectorFiles(MemberFiles):
    team: DetectorTeam
    training_sets = TRAINING_SETS

    def output_format(self) -> str:
        check_compression(self.out)
        chosen, fields, filler = self.options.format, self.options.fields, self.options.filler
        chosen = chosen or ("kaggle" if fields or filler else _BY_SUFFIX.get(suffix(os.fspath(self.out))))
        if chosen is None:
            raise InputError(
                f"Cannot tell what to write to {os.fspath(self.out)}. End it in .json or .csv, or pass "
                "--format."
            )
        if chosen not in OUT_FORMATS:
            raise unknown("--format", chosen, OUT_FORMATS)
        check_format(chosen, self.team.shape)
        if chosen in TRAINING_SETS:
            training_set(chosen, self.out, self.team.classes, [])  # Refuses a place that cannot take it.
        if fields is not None:
            kaggle_fields(fields)
            if chosen != "kaggle":
                raise InputError("--fields orders a PredictionString. Pass --format kaggle, or leave it out.")
        if filler is not None and chosen != "kaggle":
            raise InputError("--filler is for a PredictionString. Pass --format kaggle, or leave it out.")
        return chosen

    def read(self, files: Mapping[str, Sequence[str]], progress: Progress) -> MemberOutputs:
        team, ids, sizes = self.team, self.options.ids, self.options.sizes
        sizes = self.options.images if sizes is None else sizes
        if self.format == "dota":
            Inputs(ids, *chain(*files.values())).refuse_overwriting(
                task1_paths(self.out, list(team.classes.values()))
            )
        if self.options.needs and isinstance(team, DetectorCascade):
            team.require_first_stage(files)
        members = team.present(files, self.options.allow_missing)
        if idle := sorted(files.keys() - set(members)):
            progress.notice(f"The files of {some(idle)} are not read: the team gives them a weight of 0.")
        listing = (
            ImageSizes()
            if sizes is None or (isinstance(sizes, str) and not sizes)
            else read_image_sizes(sizes)
        )
        required = None if ids is None else self._sample.ids
        if ids is not None and self.format == "kaggle":
            for text in self._sample.misfits(self.options.fields):
                progress.notice(text)
        used = {name: paths for name, paths in files.items() if name in members}
        outputs, self._sizes = _read_members(team, used, listing, required, progress)
        if self.format in TRAINING_SETS:
            self._set_images = self._images_of_set(outputs, listing, progress)
        return outputs

    def _images_of_set(self, read: MemberOutputs, listing: ImageSizes, progress: Progress) -> list[SetImage]:
        options, ids = self.options, read.images
        is_folder = isinstance(options.sizes, str | os.PathLike) and os.path.isdir(options.sizes)
        folder = options.images or (options.sizes if is_folder else None)
        names = [listing.file_names.get(image) or image for image in ids]
        files = find_files(folder, names) if folder else None
        sizes = listing.sizes_of(
            ids, np.array([self._sizes.get(image, (0, 0)) for image in ids], float).reshape(-1, 2)
        )
        # Boxes that stay in 0-1 are on images of 1 x 1, which is all that YOLO's labels need.
        if unsized := list(compress(ids, sizes.min(axis=1) <= (0 if self.format == YOLO else 1))):
            raise InputError(
                f"A training set needs each image's size, and that of {some(unsized, 3)} is unknown. Pass "
                "--images with the folder of the images."
            )
        mentioned = {image for found in read.outputs.values() for image in found.image_ids}
        if options.ids is None and len(silent := set(ids) - mentioned) > _TOLERATED * len(ids):
            progress.notice(
                f"No member's file mentions {len(silent):,} of the {count(len(ids), 'image')}, so they count "
                "as having no objects. If the members did not run on them, list the others in --ids."
            )
        if files is None and self.format == YOLO:
            progress.notice(
                f"Without --images, only labels are written. Put the images in {self.out}/images."
            )
        sources: Sequence[ImageFile | None] = [None] * len(ids) if files is None else files
        rows = zip(ids, names, sizes.tolist(), sources, strict=True)
        return [SetImage(image, file.name if file else name, size, file) for image, name, size, file in rows]

    def write(self, fused: Detections, images: list[str], threshold: float | None) -> tuple[int, int]:
        fused = fused if threshold is None else fused.take(fused.scores >= threshold)
        fused = to_pixels(fused, self._sizes) if needs_shares(self.team) else fused
        class_ids = {name: number for number, name in self.team.classes.items()}
        if self.format in TRAINING_SETS:
            with training_set(self.format, self.out, self.team.classes, images).adding() as add:
                for image, found in zip(self._set_images, _by_image(fused, images, class_ids), strict=True):
                    add(image, found)
        elif self.format == "coco":
            write_coco_results(self.out, fused, class_ids)
        elif self.format == "dota":
            write_task1(self.out, fused, list(class_ids))
        elif self.format == "table":
            write_box_table(self.out, fused, class_ids, images)
        else:
            fields, filler = self.options.fields or KAGGLE_DEFAULT, self.options.filler or ""
            write_kaggle(self.out, fused, class_ids, images, fields, filler, self._sample.header)
        return len(fused), 0

    @cached_property
    def _sample(self) -> Submission:
        ids = self.options.ids
        return (
            read_submission(ids) if is_table(ids) else Submission(list(dict.fromkeys(as_names("ids", ids))))
        )


def _by_image(fused: Detections, images: Sequence[str], class_ids: Mapping[str, int]) -> Iterator[ImageBoxes]:
    """Strongest first, with class ids as labels."""
    labels = np.array([class_ids[name] for name in fused.class_names], np.int64)[fused.label]
    order = np.lexsort((-fused.scores, fused.image))
    rows = np.split(order, np.searchsorted(fused.image[order], np.arange(1, len(fused.image_ids))))
    rows_of = dict(zip(fused.image_ids, rows, strict=False))
    whole = ImageBoxes(fused.boxes, fused.scores, labels, fused.outlines)
    return (whole.take(rows_of.get(image, order[:0])) for image in images)


def _read_members(
    team: DetectorTeam,
    paths: Mapping[str, Sequence[str]],
    listing: ImageSizes,
    required: Sequence[str] | None,
    progress: Progress,
) -> tuple[MemberOutputs, SizesById]:
    """Read the files, and give notice of those that seem misread or incomplete. Also gives the sizes.

    Args:
        required: Images that get a row in any case. They come first, and keep their spelling.
    """
    classes, loaded = list(team.classes.values()), []
    progress.start("Reading", sum(map(len, paths.values())))
    for member in map(team.member, sorted(paths)):
        for path in paths[member.name]:
            rows = read_recorded(path, member.reading, classes, team.shape)
            loaded.append((member, rows, _listed_as(rows, member.reading, listing)))
            progress.advance()
    spelled = [(rows.location, spellings) for _, rows, spellings in loaded]
    ids = common_ids(spelled, list(listing.sizes), listing.has_ids)
    # A second stage may cover only some images, so its spellings would stand among the first stage's.
    if len(team.stages) > 1:
        early = [(rows.location, own) for member, rows, own in loaded if member.name in team.stages[0]]
        own_ids = common_ids(early, list(listing.sizes), listing.has_ids)
        respelled = {ids[text]: own_ids[text] for _, spellings in early for text in spellings}
        ids = {text: respelled.get(image, image) for text, image in ids.items()}
    row_ids = sorted(set(ids.values()), key=image_order)
    if required is not None:
        mentioned = sorted({ids[text] for _, spellings in spelled for text in spellings}, key=image_order)
        renamed = _as_required(mentioned, required, listing, progress)
        ids = {text: renamed.get(image, image) for text, image in ids.items()}
        row_ids = list(dict.fromkeys([*required, *renamed.values()]))

    def notice(name: str, text: str) -> None:
        progress.notice(f"{name}: {text}")

    stated = ImageSizes({image: size for _, rows, _ in loaded for image, size in rows.sizes.items()})
    is_sized = any(map(all, (*listing.sizes.values(), *stated.sizes.values())))
    # Without sizes, a team that was chosen in 0-1 stays there, as its pool did.
    stays_in_shares = in_shares(team) and not is_sized and all(_has_no_pixels(rows) for _, rows, _ in loaded)
    files = []
    all_sizes: dict[str, Sequence[float]] = {}
    for member, rows, spellings in loaded:
        images = [ids[text] for text in spellings]
        sizes = listing.sizes_of(spellings, stated.sizes_of(rows.images))
        sizes = np.ones_like(sizes) if stays_in_shares else sizes
        found = apply_recorded(rows, member.reading, classes, images, sizes, partial(notice, member.name))
        size_of = dict(zip(images, sizes, strict=True))
        all_sizes |= size_of
        sizes = np.array([size_of.get(image, (0, 0)) for image in row_ids]).reshape(-1, 2)
        files.append(_File(member, rows.location, found, recorded_layout(rows, member.reading), sizes))
    outputs: dict[str, Detections] = {}

    def add_stage(names: Sequence[str], images: Sequence[str] | None) -> None:
        """Checks these members against each other and the earlier stage, on some images or on all."""
        seen = [file for file in files if file.member.name in (*outputs, *names)]
        if images is not None:
            seen = [file._replace(detections=file.detections.on_images(images)) for file in seen]
        for file, text in _misreadings(seen, row_ids):
            if file.member.name in names:
                is_fold = len(paths[file.member.name]) > 1
                notice(file.member.name + (f" ({file.location})" if is_fold else ""), text)
        for name in names:
            folds = [file.detections for file in files if file.member.name == name]
            outputs[name] = folds[0] if len(folds) == 1 else fuse_folds(folds, partial(notice, name))
            if needs_shares(team):
                outputs[name] = to_shares(outputs[name], all_sizes, _GIVE_SIZES)
        shared = outputs if images is None else {name: one.on_images(images) for name, one in outputs.items()}
        for name in names:
            own, others = shared[name], [theirs for other, theirs in shared.items() if other != name]
            if warning := _other_images_warning(own, others) or _missing_images_warning(own, others):
                notice(name, warning)

    going_on = None
    if isinstance(team, DetectorCascade) and team.has_first_stage(paths):
        add_stage(team.stages[0], None)
        going_on = team.images_going_on(outputs)
        add_stage([name for name in paths if name not in outputs], going_on)
    else:
        add_stage(list(paths), None)
    return MemberOutputs(sorted(paths), outputs, row_ids, going_on), all_sizes


def _has_no_pixels(rows: RawBoxes) -> bool:
    return rows.from_masks or np.abs(rows.values).max(initial=0) <= 1 or looks_normalized(rows.values)


def _listed_as(rows: RawBoxes, reading: Reading, listing: ImageSizes) -> list[str]:
    """The rows' images under the listing's ids, where it ties those to file names."""
    if not listing.file_names:
        return rows.images
    ids = list(listing.sizes)
    files = [listing.file_names.get(image, "") for image in ids]
    named = [rows.file_names.get(image) or image for image in rows.images]
    by_stem = reading.matching == BY_STEM and rows.format == reading.format
    found = ImageIndex([] if by_stem else ids, files).find_all(rows.images)
    if rows.file_names:
        by_name = ImageIndex([], files).find_all(named)
        found = np.where((by_name >= 0) | (by_name == AMBIGUOUS), by_name, found)
    refuse_collisions(rows.location, named, found)
    return [ids[i] if i >= 0 else text for text, i in zip(rows.images, found.tolist(), strict=True)]


def _as_required(
    images: list[str], required: Sequence[str], listing: ImageSizes, progress: Progress
) -> dict[str, str]:
    """Each image's spelling in ``required``, which may go by id or by file name. Others keep their own."""
    index, exact = ImageIndex(required, []), set(required)
    ways = [images, [listing.file_names.get(image) or image for image in images]]
    named = max(ways, key=lambda way: ((index.find_all(way) >= 0).sum(), len(exact.intersection(way))))
    found = index.find_all(named)
    refuse_collisions("--ids", named, found)
    if extra := [image for image, i in zip(images, found.tolist(), strict=True) if i < 0]:
        progress.notice(
            f"The inputs have {count(len(extra), 'image')} ({some(extra, 3)}) that the list of ids "
            f"({some(required, 3)}) lacks. They are written too, and {len(images) - len(extra):,} of its "
            f"{len(required):,} are in the inputs. Check that both are of the same images."
        )
    return {image: required[i] if i >= 0 else image for image, i in zip(images, found.tolist(), strict=True)}


def _misreadings(files: Sequence[_File], images: Sequence[str]) -> Iterator[tuple[_File, str]]:
    outputs = []
    for member, _, detections, layout, sizes in files:
        found = member.renumbered(detections, images)
        layout = "xyxy" if found.outlines else layout
        columns = found.image, found.label, found.boxes, found.scores
        outputs.append(MemberSample(member, *columns, layout, sizes[found.image]))
    wrong = {problem.output: problem for problem in misreadings(outputs, len(images), complete=True)}
    for i, file in enumerate(files):
        if i in wrong:
            yield file, wrong[i].text
        found = file.detections
        cut = truncated_scores_warning(
            file.member, found.scores.min(initial=np.inf), len(found), len(found.image_ids)
        )
        if cut and not (i in wrong and wrong[i].kind == "scores"):
            yield file, cut


def _other_images_warning(own: Detections, others: Sequence[Detections]) -> str | None:
    their_ids = {image for theirs in others for image in theirs.image_ids}
    if not (their_ids and len(own) and their_ids.isdisjoint(own.image_ids)):
        return None
    return (
        f"none of its images ({some(own.image_ids, 3)}) is among the other members' "
        f"({some(sorted(their_ids), 3)}). If they are the same images, pass --sizes with a COCO file "
        "that ties ids to file names."
    )


def _missing_images_warning(own: Detections, others: Sequence[Detections]) -> str | None:
    """Whether a model was very probably not run on all the images on which others find its classes."""
    counts = np.bincount(own.image, minlength=len(own.image_ids))
    present = {own.image_ids[i] for i in np.flatnonzero(counts).tolist()}
    classes = {own.class_names[i] for i in np.unique(own.label).tolist()}
    seen, sure = set[str](), set[str]()
    for other in others:
        ranked = _images_by_top_score(other, classes or set(other.class_names))
        seen.update(ranked)
        sure.update(ranked[: max(int(_SURE_SHARE * len(ranked)), _FEWEST_SURE)])
    ordered = sorted(seen, key=image_order)
    runs = [list(run) for is_present, run in groupby(ordered, present.__contains__) if not is_present]
    if not runs:
        return None
    missing = [image for run in runs for image in run]
    gap = max(runs, key=len)

    # The rate of misses outside the run, by Laplace's rule of succession.
    rate = (len(missing) - len(gap) + 1) / (len(seen) - len(gap) + 2)
    if len(seen) * rate ** len(gap) > _GAP_CHANCE or len(sure.intersection(gap)) < _GAP_SHARE * len(sure):
        gap = []
    misses = len(sure - present)
    sparse = not present or np.median(counts[counts > 0]) < _SPARSE_BOXES
    too_many = misses >= max((_TOLERATED_IF_SPARSE if sparse else _TOLERATED) * len(sure), _FEWEST_MISSES)
    disjoint = bool(present) and present.isdisjoint(seen)
    if not (gap or too_many or disjoint):
        return None
    which = f", among them {len(gap):,} in a row from image {gap[0]}" if gap else f" ({some(missing, 3)})"
    return (
        f"it has no detections on {len(missing):,} of the {len(seen):,} images on which "
        f"the other members have some{which}. There it votes against every box. Check that its file "
        "is complete, and that all files number the images alike."
    )


def _images_by_top_score(found: Detections, classes: set[str]) -> list[str]:
    """The images with a detection of these classes, the one with the highest score first."""
    rows = np.array([name in classes for name in found.class_names], bool)[found.label]
    top = np.full(len(found.image_ids), -np.inf)
    np.maximum.at(top, found.image[rows], found.scores[rows])
    return [found.image_ids[i] for i in np.argsort(-top, kind="stable")[: np.isfinite(top).sum()].tolist()]
