"""Truth in any format, told apart by content."""

from ..data.errors import InputError, some
from ..data.truth import Truth
from ..files.archives import PathLike, Source, open_source, stem, suffix
from ..files.json import JsonFile, is_json
from .box_table import read_table_truth
from .coco import read_coco_truth
from .raw import ImageSizes
from .voc import is_xml, read_voc_truth
from .yolo import YAML, box_files, read_yolo_config, read_yolo_truth

_WHOLE_FILES = (".json", ".csv", ".tsv", ".parquet", ".pq")


def _the_file(source: Source) -> str:
    """The one annotation file. In COCO's official zip, that is the validation split's instances."""
    names = source.names if len(source.names) == 1 else source.ending(*_WHOLE_FILES)
    official = [name for name in names if stem(name).startswith("instances_val")]
    if len(official) == 1 or len(names) == 1:
        return (official or names)[0]
    if names:
        raise InputError(
            f"{source.location} holds several annotation files: {some(names)}. "
            f"Name one, as in --truth {source.location_of(names[0])}"
        )
    raise InputError(f"{source.location} holds no truth. Give COCO JSON, VOC XML, YOLO labels or a table.")


def read_truth(
    path: PathLike, class_names: dict[int, str] | None = None, sizes: ImageSizes | None = None
) -> Truth:
    """COCO JSON, VOC XML, YOLO labels or a table. Names and sizes fill in what the file does not say."""
    sizes = sizes or ImageSizes()
    with open_source(path) as source:
        if not source.single and (names := source.ending(".xml")):
            return read_voc_truth(source.read(names), source.location, class_names, sizes)
        whole = source.ending(*_WHOLE_FILES)
        if not source.single and len(box_files(source)) > len(whole) * (not source.ending(*YAML)):
            return read_yolo_truth(source, class_names, sizes)
        file = source.one(_the_file(source))
    if suffix(file.name) in YAML:
        return read_yolo_config(file, class_names, sizes)
    if is_json(file) or suffix(file.name) == ".json":
        return read_coco_truth(JsonFile(file), class_names, sizes)
    if is_xml(file) or suffix(file.name) == ".xml":
        return read_voc_truth([file], file.location, class_names, sizes)
    return read_table_truth(file, class_names, sizes)
