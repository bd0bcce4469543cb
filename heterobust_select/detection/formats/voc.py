"""VOC XML, one file to an image."""

import re
from collections.abc import Iterable
from contextlib import suppress
from xml.etree import ElementTree

import defusedxml.ElementTree
import numpy as np
from defusedxml import DefusedXmlException

from ...data.errors import InputError
from ...files.archives import File, stem
from ...files.images import Size
from ...files.notes import Notes
from ...files.text import as_id, decode_text, parse_numbers
from .layouts import rotated_boxes
from .raw import RawBoxes, RawTruth, factorize, unknown_format

_DECLARED = re.compile(rb"""\s*<\?xml[^>]*encoding=["'](?!(?i:utf))([\w-]+)""")
_CAPITAL_IN_TAG = re.compile(r"</[^>A-Z]*[A-Z]")
_CORNER_TAGS = ("xmin", "ymin", "xmax", "ymax")
_DIFFICULT = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def is_xml(file: File) -> bool:
    return bool(_DECLARED.match(file.content) or re.match(r"\s*<", file.text))


def _parse_xml(file: File) -> ElementTree.Element:
    # The parser itself refuses a declared encoding of several bytes to a character, such as GBK.
    declared = _DECLARED.match(file.content)
    text = (
        decode_text(file.content, file.location, [declared[1].decode()]) if declared else file.text
    ).lstrip()
    try:
        # Entities need a DOCTYPE. Without one, the parser written in C is as safe and far faster.
        root = (defusedxml.ElementTree if "<!DOCTYPE" in text else ElementTree).fromstring(text)
    except DefusedXmlException as error:
        raise InputError(
            f"{file.location} declares XML entities, which are never read. Remove its DOCTYPE."
        ) from error
    except (ElementTree.ParseError, ValueError) as error:
        raise InputError(f"{file.location} is not valid XML, or is cut short ({error}). Mend it.") from error
    if "xmlns" in text or _CAPITAL_IN_TAG.search(text):
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2].lower()
    if ("angle" in text or "rotation" in text or "robndbox" in text) and (tag := _rotation(root)):
        raise rotated_boxes(file.location, f"<{tag}>")
    if root.tag != "annotation":
        raise unknown_format(file.location, f"XML that starts with <{root.tag}>, not VOC's <annotation>")
    return root


def _rotation(root: ElementTree.Element) -> str | None:
    """The tag that rotates a box: roLabelImg's own, an angle, or CVAT's attribute."""
    for element in root.iterfind("object//*"):
        is_attribute = element.tag == "attribute" and element.findtext("name") == "rotation"
        angle = element.findtext("value") if is_attribute else element.text
        if element.tag == "robndbox" or (
            (is_attribute or element.tag in ("angle", "rotation")) and re.search("[1-9]", angle or "")
        ):
            return "rotation" if is_attribute else element.tag
    return None


def _text(element: ElementTree.Element, tag: str) -> str:
    return (element.findtext(tag) or "").strip()


def _size(root: ElementTree.Element) -> Size | None:
    with suppress(ValueError):
        width, height = (float(root.findtext(f"size/{side}") or "") for side in ("width", "height"))
        if 0 < width < 1e9 and 0 < height < 1e9:
            return width, height
    return None


def read_voc_truth(files: Iterable[File], location: str) -> RawTruth:
    """An image's id is its XML file's name. A ``<part>`` of an object is not an object."""
    locations: dict[str, str] = {}
    file_names, own_sizes, objects = {}, {}, []
    for file in files:
        root = _parse_xml(file)
        image = as_id(stem(file.name))
        if image in locations:
            raise InputError(
                f"{locations[image]} and {file.location} would be one image. Name the folder of one split."
            )
        locations[image] = file.location
        file_names[image] = _text(root, "filename")
        if size := _size(root):
            own_sizes[image] = size
        for number, element in enumerate(root.iter("object"), 1):
            name, box = _text(element, "name"), element.find("bndbox")
            hard = _text(element, "difficult").lower().removesuffix(".0")
            where = f"{file.location}, object {number}"
            if not name or box is None:
                raise InputError(f"{where}: <{'bndbox' if name else 'name'}> is missing. Mend or remove it.")
            if hard not in _DIFFICULT:
                raise InputError(f"{where}: <difficult> is '{hard[:40]}'. Make it 0 or 1.")
            ignored = _text(element, "ignore").lower() in ("1", "true")
            corners = [box.findtext(corner) or "" for corner in _CORNER_TAGS]
            objects.append((image, name, (_DIFFICULT[hard], ignored), where, corners))
    objects.sort(key=lambda found: found[0])  # object ids do not depend on the order inside an archive
    values = parse_numbers(
        [cell for found in objects for cell in found[4]],
        lambda i: f"{objects[i // 4][3]}, <{_CORNER_TAGS[i % 4]}>",
    )
    images, image_codes = factorize([found[0] for found in objects], locations)
    labels, label = factorize([found[1] for found in objects])
    rows = RawBoxes(
        format="voc",
        location=location,
        images=images,
        labels=labels,
        image=image_codes,
        label=label,
        values=values.reshape(-1, 4),
        scores=np.ones(len(objects)),
        box_format="xyxy",
        file_names=file_names,
        sizes=own_sizes,
        notes=Notes(used={"XML files": f"{len(locations):,}"}),
    )
    difficult, ignore = np.array([found[2] for found in objects], bool).reshape(-1, 2).T
    return RawTruth(rows, difficult=difficult, ignore=ignore)
