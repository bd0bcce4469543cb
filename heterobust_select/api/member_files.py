"""Reading the members' files for ``fuse_files``, and checking them against the team and each other."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from ..data.detections import Detections
from ..data.errors import count, some
from ..data.names import AMBIGUOUS, ImageIndex, image_order
from ..data.progress import Progress
from ..data.reading import Reading
from ..deployment.cascade import DetectorCascade
from ..deployment.checks import Output, cut_problem, problems
from ..deployment.coverage import coverage
from ..deployment.folds import fuse_folds
from ..deployment.member import PASSED_OVER, Member
from ..deployment.team import DetectorTeam
from ..formats.raw import ImageSizes, RawBoxes
from ..importing.apply import recorded_layout
from ..importing.image_ids import common_ids, refuse_collisions
from ..importing.infer_boxes import BY_STEM
from ..importing.recorded import apply_recorded, read_recorded


class _File(NamedTuple):
    """One file of a member. ``sizes`` has a row for each of the detections' ``image_ids``."""

    member: Member
    location: str
    detections: Detections
    layout: str
    sizes: np.ndarray


class MemberOutputs(NamedTuple):
    detections: dict[str, Detections]  # each member's, with its folds fused
    images: list[str]  # the ids of those that get a row
    going_on: list[str] | None  # the ids that need the second stage; None without a cascade's first stage


def read_members(
    team: DetectorTeam,
    paths: Mapping[str, Sequence[str]],
    listing: ImageSizes,
    required: Sequence[str] | None,
    progress: Progress,
) -> MemberOutputs:
    """Read the files, and give notice of those that seem misread or incomplete.

    Args:
        required: Images that get a row in any case. They come first, and keep their spelling.
    """
    classes, loaded = list(team.classes.values()), []
    progress.start("Reading", sum(map(len, paths.values())))
    for member in map(team.member, sorted(paths)):
        for path in paths[member.name]:
            rows = read_recorded(path, member.reading, classes)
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
    files = []
    for member, rows, spellings in loaded:
        sizes, images = listing.sizes_of(spellings, stated.sizes_of(rows.images)), [ids[s] for s in spellings]
        found = apply_recorded(rows, member.reading, classes, images, sizes, partial(notice, member.name))
        size_of = dict(zip(images, sizes, strict=True))
        sizes = np.array([size_of[image] for image in found.image_ids]).reshape(-1, 2)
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
        shared = outputs if images is None else {name: one.on_images(images) for name, one in outputs.items()}
        for name, text in _missing_images(shared, names):
            notice(name, text)

    going_on = None
    if isinstance(team, DetectorCascade) and set(team.stages[0]) <= paths.keys():
        add_stage(team.stages[0], None)
        going_on = team.images_going_on(outputs)
        add_stage([name for name in paths if name not in outputs], going_on)
    else:
        add_stage(list(paths), None)
    return MemberOutputs(outputs, row_ids, going_on)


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
    position, outputs = {image: i for i, image in enumerate(images)}, []
    for member, _, found, layout, sizes in files:
        image = np.array([position[image] for image in found.image_ids], np.int64)[found.image]
        label = np.array([member.class_of(name) for name in found.class_names], np.int64)[found.label]
        used = label != PASSED_OVER
        boxes, scores, sizes = found.boxes[used], found.scores[used], sizes[found.image[used]]
        outputs.append(Output(member, image[used], label[used], boxes, scores, layout, sizes))
    wrong = {problem.output: problem for problem in problems(outputs, len(images), complete=True)}
    for i, file in enumerate(files):
        if i in wrong:
            yield file, wrong[i].text
        found = file.detections
        cut = cut_problem(file.member, found.scores.min(initial=np.inf), len(found), len(found.image_ids))
        if cut and not (i in wrong and wrong[i].kind == "scores"):
            yield file, cut


def _missing_images(outputs: Mapping[str, Detections], names: Sequence[str]) -> Iterator[tuple[str, str]]:
    for name in names:
        found, others = outputs[name], [theirs for other, theirs in outputs.items() if other != name]
        their_ids = {image for theirs in others for image in theirs.image_ids}
        if their_ids and len(found) and their_ids.isdisjoint(found.image_ids):
            yield (
                name,
                f"none of its images ({some(found.image_ids, 3)}) is among the other members' "
                f"({some(sorted(their_ids), 3)}). If they are the same images, pass --sizes with a COCO file "
                "that ties ids to file names.",
            )
        elif (covered := coverage(found, others)).incomplete:
            which = f" ({some(covered.missing, 3)})"
            if covered.gap:
                which = f", among them {len(covered.gap):,} in a row from image {covered.gap[0]}"
            yield (
                name,
                f"it has no detections on {len(covered.missing):,} of the {covered.images:,} images on which "
                f"the other members have some{which}. There it votes against every box. Check that its file "
                "is complete, and that all files number the images alike.",
            )
