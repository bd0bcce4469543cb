"""Which views ``run`` adds to a model: those that the user named, or those that suit it and the images."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from statistics import mean, median_high

from ..data.errors import InputError, count
from ..data.progress import Progress
from ..data.views import AUTO, FLIP, View
from .images import ImageFile, size_of
from .plan import PlannedRun
from .predictor import Predictors
from .runner import ModelRunner

#: Of a model that does not state its own.
_USUAL_INPUT = 640


@dataclass(frozen=True)
class ViewChoice:
    """What ``--views`` and ``--flip`` ask for."""

    named: list[View]
    is_auto: bool

    @classmethod
    def parse(cls, views: Iterable[str] | str | None, flip: bool) -> "ViewChoice":
        listed = [] if views is None else list(views) if isinstance(views, list | tuple) else [views]
        if not all(isinstance(text, str) for text in listed):
            raise InputError(
                f"views is {views!r:.80}. It must be 'auto', or a list such as ['flip', 'tiles:2']."
            )
        texts = [part.strip().lower() for text in listed for part in str(text).split(",")] + [FLIP] * flip
        return cls([View.parse(text) for text in texts if text != AUTO], AUTO in texts)

    def views_of(
        self,
        run: PlannedRun,
        files: Sequence[ImageFile],
        runner: type[ModelRunner],
        predictors: Predictors,
        progress: Progress,
    ) -> list[View]:
        """Refuses those that do not suit the task or an image, before anything has run."""
        views = self.named
        sizes = list(filter(None, map(size_of, files))) or [(1, 1)]
        if self.is_auto:
            progress.start(f"Loading {run.name}")
            stated = predictors.of(run.spec).info.input_size
            side = median_high(map(max, sizes))
            views = [*map(View.parse, runner.auto_views(side, stated or _USUAL_INPUT)), *views]
        views = list(dict.fromkeys(views))
        for view in [run.spec.seen_through, *views]:
            runner.check_view(view)
            for size in set(sizes):
                view.check_size(size)
        if self.is_auto:
            passes = {view.text: mean(map(view.count, sizes)) for view in views}
            each = ", ".join(f"{text} ({count(round(own), 'pass')})" for text, own in passes.items())
            total = 1 + sum(passes.values())
            takes = f"takes {stated:,}" if stated else f"is assumed to take {_USUAL_INPUT}"
            progress.status(
                f"The images are about {side:,} pixels long, and '{run.name}' {takes}. Its views are {each}. "
                f"With the plain one that is {total:,.0f} passes an image, "
                f"and {total * len(sizes):,.0f} in all."
            )
        return views
