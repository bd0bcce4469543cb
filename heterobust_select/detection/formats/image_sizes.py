"""Image sizes, from the images themselves or from a list."""

from collections.abc import Iterable

from ...data.errors import InputError
from ...data.names import image_suffix
from ...files.archives import File, Source, open_source
from ...files.headings import IMAGE, file_names, image_column
from ...files.images import Size, open_image, upright_size
from ...files.json import CocoLists, JsonFile, is_json
from ...files.roles import NO_ROLES, ColumnRoles
from ...files.table import Frame, Input, as_input, is_text, load_table
from ...files.text import as_id
from .raw import ImageSizes
from .table import IMAGE_HEIGHT, IMAGE_WIDTH


def measure(source: Source, names: Iterable[str]) -> dict[str, Size]:
    """The width and height of these images, upright as their EXIF data has them."""
    sizes: dict[str, Size] = {}
    for file in source.read(names, together=False):
        with open_image(file.content, file.location) as image:
            sizes[file.name] = upright_size(image)
    return sizes


def _lacking(keys: list[str]) -> str:
    wanted = {"image_id": IMAGE, "width": IMAGE_WIDTH, "height": IMAGE_HEIGHT}
    return " and ".join(name for name, usual in wanted.items() if not set(usual) & set(keys))


def read_image_sizes(sizes: Input, roles: ColumnRoles = NO_ROLES) -> ImageSizes:
    """From a folder or archive of images, a COCO file, or a table."""
    given = as_input(sizes, "sizes")
    if isinstance(given, Frame):
        return _sizes_in_table(given, roles)
    with open_source(given) as source:
        if names := [name for name in source.names if image_suffix(name)]:
            return ImageSizes({as_id(name): size for name, size in measure(source, names).items()})
        if len(source.names) != 1:
            raise InputError(f"{given} holds no images. Give images, a COCO file or a table of sizes.")
        file = source.one(source.names[0])
    if not (is_text(file) and is_json(file)):
        return _sizes_in_table(file, roles)
    document = JsonFile(file)
    lists = CocoLists() if document.is_list else document.as_type(CocoLists)
    if not lists.images:
        raise InputError(f"{file.location} has no 'images'. Give a COCO file, a table or a folder of images.")
    unsized: dict[str, Size] = {as_id(image.id): (0, 0) for image in lists.images}
    return ImageSizes(unsized | lists.sizes(), lists.file_names(), has_ids=True)


def _sizes_in_table(source: File | Frame, roles: ColumnRoles) -> ImageSizes:
    advice = " Rename them, or give import --columns image=NAME,width=NAME,height=NAME"
    table = load_table(
        source,
        lambda keys: not _lacking(keys),
        lambda keys: f"the column {_lacking(keys)}",
        advice=advice,
        roles=roles,
    )
    columns = [table.find(keys) or 0 for keys in (IMAGE_WIDTH, IMAGE_HEIGHT)]
    values = table.numbers(columns)
    if (values <= 0).any():
        row, side = divmod(int((values <= 0).argmax()), 2)
        raise InputError(f"{table.where(row, columns[side])}: a size must be positive. Mend it.")
    images = image_column(table, table.find(IMAGE) or 0)
    sizes = {image: (w, h) for image, (w, h) in zip(images.texts(), values.tolist(), strict=True)}
    files, columns = file_names(table, images)
    return ImageSizes(sizes, {} if columns == images.columns else files, has_ids=True)
