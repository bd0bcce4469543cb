"""Running a team on an image, a folder or a video, into files. It needs no pool and no truth."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ..data.errors import InputError, count, some
from ..data.notebook import summary_html
from ..data.progress import Progress
from ..deployment.classifier_team import ClassifierTeam
from ..deployment.team import Threshold
from ..inference.sources import ImageFiles, VideoFrames, open_path
from ..report.predictions import DetectionsFile, DrawnImages, DrawnVideo, Write
from ..report.progress import reporting
from .arguments import FilePath, as_path
from .keywords import checked
from .predict_classifiers import predict_classes
from .team import Team


@dataclass(frozen=True)
class PredictResult:
    """What was written to ``out`` and ``draw``.

    Attributes:
        images: The images or frames that the team ran on, with those that gave no detections.
        detections: None for a team of classifiers.
        calls: On how many of them each member ran.
        skipped: Why each unreadable image could not be read, by its name.
    """

    out: str
    draw: str | None
    images: int
    detections: int | None
    calls: dict[str, int]
    threshold: float | None
    skipped: dict[str, str]

    def summary(self) -> str:
        cut = "" if self.threshold is None else f", with scores of {self.threshold:.3g} or more"
        drawn = f" They are drawn in {self.draw}." if self.draw else ""
        skipped = f" Skipped {count(len(self.skipped), 'unreadable file')}." if self.skipped else ""
        what = "the classes of" if self.detections is None else f"{count(self.detections, 'detection')} on"
        written = f"{what} {count(self.images, 'image')}"
        second = [name for name, calls in self.calls.items() if calls < self.images]
        saved = f" {self.calls[second[0]]:,} of the images went on to {', '.join(second)}." if second else ""
        return f"Wrote {written} to {self.out}{cut}.{drawn}{saved}{skipped}"

    def _repr_html_(self) -> str:
        return summary_html("Predictions", [self.summary()])


@checked
def predict_files(
    team: Team | FilePath,
    source: FilePath,
    out: FilePath,
    *,
    draw: FilePath | None = None,
    models: Mapping[str, Any] | None = None,
    threshold: Threshold = "auto",
    device: str | None = None,
    batch_size: int | None = None,
    exif: str | None = None,
    trust_code: bool = False,
    progress: bool | Progress = False,
) -> PredictResult:
    """Run a team and write its boxes as it goes. The keywords are the options of ``select-team predict``.

    Args:
        team: A team, or its file.
        source: An image, a folder of images or a video.
        out: A ``.json``, ``.jsonl``, ``.csv``, ``.tsv`` or ``.parquet`` file.
        draw: An image, a folder or a video, as ``source`` is, on which the boxes are drawn.
        models, device, trust_code: As for ``Team.load``.
        threshold, batch_size, exif: As for ``Team.predict``.
    """
    inputs = [] if isinstance(team, Team) else [as_path("team", team)]
    team = team if isinstance(team, Team) else Team.load(team)
    team = team.with_models(models, device=device, trust_code=trust_code)
    drawn_path, cut = None if draw is None else as_path("draw", draw), team.cut(threshold)
    images = open_path(as_path("source", source), team.turns_upright(exif), leave_out=drawn_path)
    inputs += [Path(file.path) for file in images.files] if isinstance(images, ImageFiles) else [images.path]
    skipped = images.skipped if isinstance(images, ImageFiles) else {}  # It fills as they are read.
    if isinstance(team.fuser, ClassifierTeam):
        if draw is not None:
            raise InputError("--draw does not apply to classifiers, which give no boxes. Leave it out.")
        _refuse_overwriting([as_path("out", out)], inputs)
        with reporting(progress) as shown:
            calls = predict_classes(team, team.fuser, images, as_path("out", out), batch_size, shown)
        return PredictResult(os.fspath(out), None, max(calls.values()), None, calls, None, skipped)
    files: list[DetectionsFile | DrawnImages | DrawnVideo]
    files = [DetectionsFile(as_path("out", out), images, team.classes)]
    if drawn_path:
        files.append(
            DrawnVideo(drawn_path, images)
            if isinstance(images, VideoFrames)
            else DrawnImages(drawn_path, images)
        )
    _refuse_overwriting((path for file in files for path in file.targets), inputs)

    done, detections, calls = 0, 0, dict.fromkeys(team.members, 0)
    writers: list[Write] = []
    with reporting(progress) as shown:
        try:
            with closing(team.outputs_on(images, batch_size, shown)) as results, ExitStack() as opened:
                for picture, outputs in results:
                    fused = team.fuse(outputs, threshold=cut)
                    # Opened only now, so that a run which fails at once leaves no file.
                    writers = writers or [opened.enter_context(file.opened()) for file in files]
                    for write in writers:
                        write(picture, fused)
                    done, detections = done + 1, detections + len(fused.scores)
                    calls.update({name: calls[name] + 1 for name in outputs})
        except (InputError, KeyboardInterrupt) as error:
            if not done:
                raise
            kept = f"The boxes of the first {count(done, 'image')} are in {some(f.growing for f in files)}."
            if isinstance(error, InputError):
                raise InputError(f"{error} {kept}") from error
            shown.notice(kept)
            raise
    drawn = None if draw is None else os.fspath(draw)
    return PredictResult(os.fspath(out), drawn, done, detections, calls, cut, skipped)


def _refuse_overwriting(targets: Iterable[Path], inputs: Iterable[Path]) -> None:
    read = set(map(os.path.realpath, inputs))
    for path in targets:
        if os.path.realpath(path) in read:
            raise InputError(f"{path} is one of the inputs, and would be overwritten. Write somewhere else.")
