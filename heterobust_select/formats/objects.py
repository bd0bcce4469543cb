"""From the rows of a truth file to a Truth: class ids, image sizes and pixels."""

from collections import Counter

import numpy as np

from ..data.errors import InputError, some
from ..data.names import class_key
from ..data.truth import Truth
from ..files.text import whole_number
from .layouts import looks_normalized, to_boxes
from .raw import ImageSizes, RawBoxes


def _classes(rows: RawBoxes, names: dict[int, str] | None) -> tuple[dict[int, str], np.ndarray]:
    """The classes by id, and the id of each of the rows' labels."""
    numbers = [whole_number(label) for label in rows.labels]
    if None not in numbers and (names or rows.format != "voc"):
        ids = [number for number in numbers if number is not None]
        if lacking := sorted(set(ids) - set(names or ids)):
            raise InputError(
                f"{rows.location}: objects have the class {some(lacking)}, which the list of classes lacks. "
                "Add it to the list, or remove those objects."
            )
        return dict(sorted((names or {i: str(i) for i in ids}).items())), np.array(ids, np.int64)
    # "Dog" among many "dog" is one class, under its commonest spelling.
    uses = np.bincount(rows.label, minlength=len(rows.labels))
    common = {class_key(label): label for _, label in sorted(zip(uses.tolist(), rows.labels, strict=True))}
    classes = dict(names or enumerate(sorted(common.values()), 1))
    id_of = {class_key(name): i for i, name in classes.items()}
    if unlisted := [label for label in rows.labels if class_key(label) not in id_of]:
        raise InputError(f"{rows.location}: the list of classes lacks {some(unlisted)}. Add them to it.")
    return classes, np.array([id_of[class_key(label)] for label in rows.labels], np.int64)


def build_truth(
    rows: RawBoxes,
    class_names: dict[int, str] | None,
    sizes: ImageSizes,
    *,
    object_ids: np.ndarray | None = None,
    area: np.ndarray | None = None,
    crowd: np.ndarray | None = None,
    difficult: np.ndarray | None = None,
) -> Truth:
    """The file's own class names and image sizes win over those given.

    Where boxes are in 0-1 and no size is known, every image is 1 x 1, which leaves each IoU as it is.
    """
    if not len(rows):
        raise InputError(
            f"{rows.location} holds no objects. Give the labelled boxes of the validation images."
        )
    classes, ids = _classes(rows, rows.class_names or class_names)
    file_names = [rows.file_names.get(image, "") for image in rows.images]
    image_sizes = rows.image_sizes(sizes)
    scale = None
    if looks_normalized(rows.values):
        unsized = image_sizes.min(axis=1) <= 0
        if unsized.all():
            image_sizes[:] = 1
        elif unsized[rows.image].any():
            lacking = [rows.images[i] for i in np.unique(rows.image[unsized[rows.image]])]
            raise InputError(
                f"{rows.location}: boxes are in 0-1, and the size of these images is unknown: "
                f"{some(lacking)}. Pass --sizes with a folder or table that has them all."
            )
        scale, area = image_sizes[rows.image], None
    boxes, extents = to_boxes(rows.values, rows.box_format, scale)
    if object_ids is None or len(np.unique(object_ids)) < len(rows):
        object_ids = np.arange(1, len(rows) + 1)
    class_ids, times = np.array(list(classes), np.int64), Counter(classes.values())
    order, nothing = np.argsort(class_ids), np.zeros(len(rows), bool)
    try:
        return Truth(
            metric="voc07" if rows.format == "voc" else "coco",
            image_ids=rows.images,
            file_names=file_names,
            image_sizes=image_sizes,
            class_ids=class_ids,
            # Some exporters list a class's parent under the same name.
            class_names=[
                name if times[name] == 1 else _distinct_name(i, classes, ids) for i, name in classes.items()
            ],
            object_ids=object_ids,
            image=rows.image,
            label=order[np.searchsorted(class_ids[order], ids)][rows.label],
            boxes=boxes,
            sizes=extents,
            area=extents.prod(axis=1) if area is None else area,
            crowd=nothing if crowd is None else crowd,
            difficult=nothing if difficult is None else difficult,
        )
    except InputError as error:
        raise InputError(f"{rows.location}: {error}") from error


def _distinct_name(class_id: int, classes: dict[int, str], used: np.ndarray) -> str:
    """Of classes that share a name, the first that has objects keeps it."""
    name = classes[class_id]
    keeper = next((i for i, other in classes.items() if other == name and i in used), None)
    return name if class_id == keeper else f"{name} ({class_id})"
