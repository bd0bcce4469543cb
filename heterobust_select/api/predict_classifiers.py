"""Running a team of classifiers on images or a video, into a file."""

from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np

from ..data.class_outputs import ClassOutputs
from ..data.errors import InputError, count
from ..data.progress import Progress
from ..deployment.classifier_team import ClassifierTeam
from ..formats.class_writers import write_classes
from ..inference.sources import ImageFiles, VideoFrames
from ..report.outputs import prepare_folder
from .fuse_classifiers import output_format
from .team import Team


def predict_classes(
    team: Team,
    fuser: ClassifierTeam,
    images: ImageFiles | VideoFrames,
    out: Path,
    batch_size: int | None,
    progress: Progress,
) -> dict[str, int]:
    """Write each image's class, and return each member's calls. After a failure, those done are kept."""
    keeps_probabilities = output_format(fuser, out) == "arrays"
    prepare_folder(out.parent)
    ids: list[str] = []
    places: list[Any] = []
    rows: list[ClassOutputs] = []
    calls = dict.fromkeys(team.members, 0)

    def write(path: Path) -> None:
        columns: list[Any] = [
            None if parts[0] is None else np.concatenate(parts) for parts in zip(*rows, strict=True)
        ]
        more = {"time" if isinstance(images, VideoFrames) else "file_name": places}
        write_classes(path, ids, ClassOutputs(*columns), fuser.classes, more)

    try:
        with closing(team.outputs_on(images, batch_size, progress)) as results:
            for picture, outputs in results:
                fused = fuser.fuse_outputs(outputs)
                rows.append(fused if keeps_probabilities else fused._replace(probabilities=None))
                ids.append(picture.id)
                calls.update({name: calls[name] + 1 for name in outputs})
                places.append(picture.file.name if picture.file else round(picture.seconds or 0.0, 6))
    except (InputError, KeyboardInterrupt) as error:
        if not rows:
            raise
        partial = out.with_suffix(f".partial{out.suffix}") if out.is_file() else out
        write(partial)
        kept = f"The classes of the first {count(len(rows), 'image')} are in {partial}."
        if isinstance(error, InputError):
            raise InputError(f"{error} {kept}") from error
        progress.notice(kept)
        raise
    if not rows:
        raise InputError(f"{images.path} has no image that can be read. Check it.")
    write(out)
    return calls
