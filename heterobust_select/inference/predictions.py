"""Writing what a team predicts, image by image, and what ``predict_files`` gives back."""

from collections.abc import Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass

from ..data.display import summary_html
from ..data.errors import InputError, count, some
from ..data.progress import Progress
from ..teams.files import about_labels, none_confident, written
from .team_runner import OutputFile, Prediction, TeamRunner, Write


@dataclass
class Tally:
    """What has been done so far. ``doubts``, by image id, are None unless they are wanted."""

    calls: dict[str, int]
    doubts: dict[str, float] | None
    images: int = 0
    left_out: int = 0
    detections: int | None = None


def write_predictions(
    runner: TeamRunner,
    results: Generator[Prediction, None, None],
    files: list[OutputFile],
    threshold: float | None,
    tally: Tally,
    progress: Progress,
) -> None:
    """A failure keeps what is done."""
    team = runner.team
    writers: list[Write] = []
    try:
        with closing(results), ExitStack() as opened:
            for picture, outputs, combined, fused in results:
                if runner.is_left_out(fused, threshold):
                    tally.left_out += 1
                else:
                    # Opened only now, so that a run which fails at once leaves no file.
                    writers = writers or [opened.enter_context(file.opened()) for file in files]
                    for write in writers:
                        write(picture, fused)
                tally.images += 1
                if tally.doubts is not None:
                    tally.doubts[picture.id] = team.expected_mistakes(
                        combined, [picture.id], threshold
                    ).item()
                if (found := runner.count_detections(fused)) is not None:
                    tally.detections = (tally.detections or 0) + found
                for name in outputs:
                    tally.calls[name] += 1
    except (InputError, KeyboardInterrupt) as error:
        where = some(file.kept_in for file in files if file.kept_in)
        if not (tally.images > tally.left_out and where):
            raise
        kept = f"The {team.task.gives} of the first {count(tally.images, 'image')} are in {where}."
        if isinstance(error, InputError):
            raise InputError(f"{error} {kept}") from error
        progress.notice(kept)
        raise
    if not writers:
        raise none_confident(tally.images)


@dataclass(frozen=True)
class PredictResult:
    """What ``predict_files`` wrote to ``out``, ``draw`` and ``doubts``.

    Attributes:
        images: The images or frames that the team ran on, with those that gave no detections.
        detections: None for a team of classifiers.
        calls: On how many of them each member ran.
        skipped: Why each unreadable image could not be read, by its name.
        precision, recall, left_out: As in ``FuseResult``.
    """

    out: str
    draw: str | None
    images: int
    detections: int | None
    calls: dict[str, int]
    threshold: float | None
    skipped: dict[str, str]
    precision: float | None = None
    recall: float | None = None
    left_out: int = 0
    doubts: str | None = None

    def summary(self) -> str:
        what, scores = written(self.images - self.left_out, self.detections, self.threshold)
        drawn = f" They are drawn in {self.draw}." if self.draw else ""
        skipped = f" Skipped {count(len(self.skipped), 'unreadable file')}." if self.skipped else ""
        second = [name for name, calls in self.calls.items() if calls < self.images]
        saved = f" {self.calls[second[0]]:,} of the images went on to {', '.join(second)}." if second else ""
        labels = about_labels(self.precision, self.recall, self.left_out, self.doubts)
        return f"Wrote {what} to {self.out}{scores}.{drawn}{saved}{skipped}{labels}"

    def _repr_html_(self) -> str:
        return summary_html("Predictions", [self.summary()])
