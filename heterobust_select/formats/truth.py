"""Truth in any format, told apart by content."""

from ..data.errors import InputError, some
from ..data.truth import Truth
from ..files.archives import Source, open_source, stem, suffix
from ..files.frames import Frame, Input, as_input
from ..files.json import JsonFile, is_json
from ..files.table import is_text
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
    truth: Input, class_names: dict[int, str] | None = None, sizes: ImageSizes | None = None
) -> Truth:
    """COCO JSON, VOC XML, YOLO labels or a table. Names and sizes fill in what the file does not say."""
    given, sizes = as_input(truth, "truth"), sizes or ImageSizes()
    if isinstance(given, Frame):
        return read_table_truth(given, class_names, sizes)
    with open_source(given) as source:
        if not source.single and (names := source.ending(".xml")):
            return read_voc_truth(source.read(names), source.location, class_names, sizes)
        # Beside a data.yaml, any label file counts. Otherwise they must outnumber the annotation files.
        competing = [] if source.ending(*YAML) else source.ending(*_WHOLE_FILES)
        if not source.single and len(box_files(source)) > len(competing):
            return read_yolo_truth(source, class_names, sizes)
        file = source.one(_the_file(source))
    if suffix(file.name) in YAML:
        return read_yolo_config(file, class_names, sizes)
    if not is_text(file):
        return read_table_truth(file, class_names, sizes)
    if suffix(file.name) == ".xml" or is_xml(file):
        return read_voc_truth([file], file.location, class_names, sizes)
    if suffix(file.name) == ".json" or is_json(file):
        return read_coco_truth(JsonFile(file), class_names, sizes)
    return read_table_truth(file, class_names, sizes)
