"""A chosen team, as users hold it. Importing this loads neither torch, pandas nor optuna."""

from collections.abc import Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.errors import InputError, unknown
from ..data.keywords import checked
from ..data.options import Shape
from ..data.progress import Progress
from ..data.views import ViewOf
from ..files.arguments import as_path
from ..files.paths import PathLike
from ..files.writing import write_file
from ..teams.cascade import Cascade
from ..teams.team import HowToRun, Threshold, team_of
from ..teams.teamfile import TeamRecord, decode_team, read_team

if TYPE_CHECKING:
    from .. import FusedBoxes, FusedClasses
    from ..inference.sources import ImageSource, Picture
    from ..inference.team_runner import TeamRunner


class Team:
    """Members, and how they are run and fused. It can be shared between threads, and pickled.

    To store a team, ``save`` it: its file opens in every later release.

    Example:
        >>> team = Team.load("team.json", trust_code=True)
        >>> found = ([[10, 10, 40, 40]], [0.9], ["car"])
        >>> boxes, scores, labels = team.fuse({"a": found, "b": found})
        >>> team.predict("images/1.png").names
        ['car']
    """

    def __init__(self, record: TeamRecord, how: HowToRun | None = None) -> None:
        self._deployed = team_of(record)
        self._how = how or HowToRun()

    @classmethod
    @checked
    def load(
        cls,
        path: PathLike,
        *,
        models: Mapping[str, Any] | None = None,
        device: str | None = None,
        trust_code: bool = False,
    ) -> "Team":
        """Open a team file. This runs nothing: ``predict`` loads the members when it is first called.

        Args:
            models: How to run members, in place of what the file says. By name: a spec, a function of
                one RGB array that returns what ``fuse`` takes, an ``ultralytics.YOLO``, or what a factory
                returns. What is given for a model also serves its views.
            device: ``cpu``, ``cuda``, ``cuda:1`` or ``mps``. By default CUDA, else MPS, else the CPU.
            trust_code: Let ``predict`` run the factories and checkpoints that the file names.
        """
        file = as_path("path", path)
        team = cls(read_team(file), HowToRun(file=str(file.absolute())))
        return team.with_models(models, device=device, trust_code=trust_code)

    @checked
    def with_models(
        self, models: Mapping[str, Any] | None = None, *, device: str | None = None, trust_code: bool = False
    ) -> "Team":
        """The team, with more said about running its members. The arguments are those of ``load``."""
        models = {} if models is None else models
        if not isinstance(models, Mapping):
            raise InputError(f"models is {models!r:.80}. It must be a dict of specs or models by member.")
        known = {member.name for member in self._deployed.record.members}
        if strangers := models.keys() - known - {of.base for of in self.views.values()}:
            raise unknown("member", min(map(str, strangers)), self.members)
        if not (models or device or trust_code):
            return self
        before = self._how
        trusted = trust_code or before.trust_code
        how = HowToRun({**before.models, **models}, device or before.device, trusted, before.file)
        return type(self)(self._deployed.record, how)

    @checked
    def save(self, path: PathLike) -> None:
        """Write the team file, which is all that ``load`` needs."""
        write_file(as_path("path", path), self._deployed.record.encode())

    def __getstate__(self) -> tuple[bytes, dict[str, Any]]:
        """The team file, which later releases read too, and what was said about running the members."""
        return self._deployed.record.encode(), vars(self._how)

    def __setstate__(self, state: tuple[bytes, dict[str, Any]]) -> None:
        content, how = state
        Team.__init__(self, decode_team(content, "The pickle"), HowToRun(**how))

    def __repr__(self) -> str:
        return f"<Team {' + '.join(self.members)}>"

    def _repr_html_(self) -> str:
        return self._deployed.html()

    @property
    def members(self) -> list[str]:
        """The members' names, sorted."""
        return list(self._deployed.members)

    @property
    def stages(self) -> list[list[str]]:
        """The members that run on every image, and for a cascade, those that run where they are in doubt."""
        return self._deployed.stages

    @property
    def views(self) -> dict[str, ViewOf]:
        """The members that are views, each with its ``base`` model and its ``view``. See ``apply_view``."""
        return dict(self._deployed.views)

    @property
    def shape(self) -> Shape | None:
        """What it fuses: ``boxes``, ``masks`` or ``rotated``. None for classifiers."""
        return self._deployed.shape

    @property
    def classes(self) -> dict[int, str]:
        """The name of each label that ``fuse`` returns."""
        return dict(self._deployed.classes)

    @property
    def threshold(self) -> float | None:
        """The operating threshold: the fused score with the best F score where the team was chosen."""
        return self._deployed.threshold

    @checked
    def threshold_for(self, precision: float) -> float:
        """The score from which at least this share of the output was right where the team was chosen."""
        return self._deployed.at_precision(precision).threshold

    def needs(self, outputs: Mapping[str, Any]) -> list[str]:
        """The members still to run on an image that has these outputs so far: none when it can be fused."""
        return self._deployed.needs(outputs)

    def goes_on(self, outputs: Mapping[str, Any]) -> np.ndarray:
        """From a cascade's first-stage outputs, a mask of the images that need its second stage.

        Detectors' outputs are of one image, and classifiers' of a batch.
        """
        team = self._deployed
        if not isinstance(team, Cascade):
            raise InputError("This team is no cascade: all its members run on every image.")
        team.require_first_stage(set(team.members).difference(team.absent(outputs)))
        return team.route(outputs)[1]

    def fuse(
        self, outputs: Mapping[str, Any], *, threshold: Threshold = None, allow_missing: bool = False
    ) -> "FusedBoxes | FusedClasses":
        """Fuse one image. For classifiers it takes a batch, and gives ``FusedClasses``.

        Args:
            outputs: Per member, ``(boxes, scores, labels)`` as arrays, tensors or lists: (N, 4) x1, y1,
                x2, y2 in pixels, (N,) scores, and (N,) labels as the member was imported, or class names.
                Or what supervision, Ultralytics, torchvision or transformers give; or a list of folds.
            threshold: Leave out fused boxes below this score. ``"auto"`` is the operating threshold.
            allow_missing: Fuse the members that are there, instead of raising ``InputError``. A learned
                fusion then gives way to consensus, with a warning.

        Returns:
            ``(boxes, scores, labels)``, strongest first, with the truth's class ids as labels. It also has
            ``names``, ``sources`` and ``to_supervision()``.

        Output that seems to be in other units, or on another score scale, draws a ``UserWarning``.
        """
        return self._deployed.fuse(outputs, threshold=threshold, allow_missing=allow_missing)

    @checked
    def predict(
        self,
        images: Any,
        *,
        threshold: Threshold = "auto",
        batch_size: int | None = None,
        exif: str | None = None,
        step: int = 1,
        progress: bool | Progress = False,
    ) -> "FusedBoxes | FusedClasses | list[FusedBoxes] | list[FusedClasses]":
        """Run the members and fuse them. One image gives what ``fuse`` gives, and several a list of that.

        Args:
            images: A path, a file's bytes, an open file, a PIL image or an (H, W, 3) uint8 RGB array; any
                iterable of those; a folder; a video.
            threshold: As for ``fuse``, but ``"auto"`` by default. 0 keeps every box.
            batch_size: Images at a time, halved when memory runs out. By default 1 on a CPU, else 8.
            exif: ``apply`` or ``ignore`` EXIF orientation. By default as ``run`` was told, else apply.
            step: Take only every so many frames or images, from the first on.
        """
        from ..inference.sources import open_images

        source, is_single = open_images(images, self._runner.turns_upright(exif), step)
        lowest = self._runner.lowest_score(threshold)
        results = [fused for _, fused in self._fused(source, lowest, batch_size, progress)]
        return results[0] if is_single else results

    @checked
    def predict_each(
        self,
        images: Any,
        *,
        threshold: Threshold = "auto",
        batch_size: int | None = None,
        exif: str | None = None,
        step: int = 1,
        progress: bool | Progress = False,
    ) -> "Iterator[tuple[str | int, FusedBoxes | FusedClasses]]":
        """``predict``, one result at a time, each with its file's name, frame number or list index.

        A generator is asked for a frame only once the result of the one before has been taken, unless a
        ``batch_size`` is given.
        """
        from ..inference.sources import open_images

        source, _ = open_images(images, self._runner.turns_upright(exif), step)
        results = self._fused(source, self._runner.lowest_score(threshold), batch_size, progress)
        return ((picture.file.name if picture.file else int(picture.id), fused) for picture, fused in results)

    def _fused(
        self, source: "ImageSource", lowest: float | None, batch_size: int | None, progress: bool | Progress
    ) -> Iterator[tuple["Picture", Any]]:
        from ..report.progress import reporting

        runner = self._runner
        with reporting(progress) as shown, closing(runner.run(source, lowest, batch_size, shown)) as results:
            for result in results:
                yield result.picture, result.fused

    @property
    def _file(self) -> str | None:
        """The one that it was loaded from."""
        return self._how.file

    @property
    def _runner(self) -> "TeamRunner":
        """Made on first use, and kept with its loaded members. Of two threads' runners, the first stays."""
        if "_made_runner" not in vars(self):
            runner = self._deployed.task.load("team runner")(self._deployed, self._how)
            vars(self).setdefault("_made_runner", runner)
        return vars(self)["_made_runner"]
