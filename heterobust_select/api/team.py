"""A chosen team, as users hold it. Importing this loads neither torch, pandas nor optuna."""

import threading
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from ..data.errors import InputError, unknown
from ..data.files import write_file
from ..data.progress import Progress
from ..deployment.cascade import DetectorCascade, detector_team
from ..deployment.classifier_cascade import ClassifierCascade, classifier_team
from ..deployment.classifier_file import ClassifierTeamRecord, read_classifier_team
from ..deployment.classifier_team import ClassifierTeam
from ..deployment.stages import require_first_stage
from ..deployment.team import Threshold
from ..deployment.teamfile import TeamRecord, read_team
from .arguments import FilePath, as_path, require_at_least
from .keywords import checked

if TYPE_CHECKING:
    from ..inference.members import Members, Outputs
    from ..inference.sources import Picture, Source
    from ..inference.team_specs import TeamSpecs


@dataclass(frozen=True)
class _HowToRun:
    """What the caller said about running the members. ``folder`` is where the team file lies."""

    models: Mapping[str, Any] = field(default_factory=dict)
    device: str | None = None
    trust_code: bool = False
    folder: Path | None = None


class Team:
    """Members, and how they are run and fused. It can be pickled, and shared between threads.

    ``record``, ``fuser``, ``folder``, ``cut``, ``turns_upright`` and ``outputs_on`` are internal.

    Attributes:
        record: The content of the team file.
        fuser: What reads and fuses the members' output.
    """

    def __init__(self, record: TeamRecord | ClassifierTeamRecord, how: _HowToRun | None = None) -> None:
        self.record, self._how = record, how or _HowToRun()
        self.fuser = detector_team(record) if isinstance(record, TeamRecord) else classifier_team(record)
        self._loaded: Members | None = None
        self._loading = threading.Lock()

    @classmethod
    @checked
    def load(
        cls,
        path: FilePath,
        *,
        models: Mapping[str, Any] | None = None,
        device: str | None = None,
        trust_code: bool = False,
    ) -> "Team":
        """Open a team file. This runs nothing: ``predict`` loads the members when it is first called.

        Args:
            models: How to run members, in place of what the file says. By name: a spec, a function of
                one RGB array that returns what ``fuse`` takes, an ``ultralytics.YOLO``, or what a factory
                returns.
            device: ``cpu``, ``cuda``, ``cuda:1`` or ``mps``. By default CUDA, else MPS, else the CPU.
            trust_code: Let ``predict`` run the factories and checkpoints that the file names.
        """
        file = as_path("path", path)
        team = cls(read_classifier_team(file) or read_team(file), _HowToRun(folder=file.absolute().parent))
        return team.with_models(models, device=device, trust_code=trust_code)

    @checked
    def with_models(
        self, models: Mapping[str, Any] | None = None, *, device: str | None = None, trust_code: bool = False
    ) -> "Team":
        """The team, with more said about running its members. The arguments are those of ``load``."""
        models, before = {} if models is None else models, self._how
        if not isinstance(models, Mapping):
            raise InputError(f"models is {models!r:.80}. It must be a dict of specs or models by member.")
        for name in models.keys() - {member.name for member in self.record.members}:
            raise unknown("member", str(name), self.members)
        if not (models or device or trust_code):
            return self
        trusted = trust_code or before.trust_code
        how = _HowToRun({**before.models, **models}, device or before.device, trusted, before.folder)
        return type(self)(self.record, how)

    @checked
    def save(self, path: FilePath) -> None:
        write_file(as_path("path", path), self.record.encode())

    def __reduce__(self) -> tuple[type, tuple[TeamRecord | ClassifierTeamRecord, _HowToRun]]:
        return type(self), (self.record, self._how)

    def __repr__(self) -> str:
        return f"<Team {' + '.join(self.members)}>"

    def _repr_html_(self) -> str:
        return self.fuser.html()

    @property
    def folder(self) -> Path | None:
        """Where its file lies, if it was loaded from one."""
        return self._how.folder

    @property
    def members(self) -> list[str]:
        """The members' names, sorted."""
        return self.fuser.members

    @property
    def stages(self) -> list[list[str]]:
        """The members that run on every image, and for a cascade, those that run where they are in doubt."""
        return self.fuser.stages

    @property
    def classes(self) -> dict[int, str]:
        """The name of each label that ``fuse`` returns."""
        return self.fuser.classes

    @property
    def threshold(self) -> float | None:
        """The operating threshold: the fused score with the best F score where the team was chosen."""
        return self.fuser.threshold

    def needs(self, outputs: Mapping[str, Any]) -> list[str]:
        """The members still to run on an image that has these outputs so far: none when it can be fused."""
        return self.fuser.needs(outputs)

    def goes_on(self, outputs: Mapping[str, Any]) -> np.ndarray:
        """From a cascade's first-stage outputs, a mask of the images that need its second stage.

        Detectors' outputs are of one image, and classifiers' of a batch.
        """
        if not isinstance(self.fuser, DetectorCascade | ClassifierCascade):
            raise InputError("This team is no cascade: all its members run on every image.")
        require_first_stage(self.stages[0], set(self.members).difference(self.fuser.absent(outputs)))
        return np.atleast_1d(self.fuser.goes_on(outputs))

    def fuse(
        self, outputs: Mapping[str, Any], *, threshold: Threshold = None, allow_missing: bool = False
    ) -> Any:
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
        return self.fuser.fuse(outputs, threshold=threshold, allow_missing=allow_missing)

    @checked
    def predict(
        self,
        images: Any,
        *,
        threshold: Threshold = "auto",
        batch_size: int | None = None,
        exif: str | None = None,
        progress: bool | Progress = False,
    ) -> Any:
        """Run the members and fuse them. One image gives what ``fuse`` gives, and several a list of that.

        Args:
            images: A path, a PIL image or an (H, W, 3) uint8 RGB array; a list of those; a folder; a video.
            threshold: As for ``fuse``, but ``"auto"`` by default. 0 keeps every box.
            batch_size: Images at a time, halved when memory runs out. By default 1 on a CPU, else 8.
            exif: ``apply`` or ``ignore`` EXIF orientation. By default as ``run`` was told, else apply.
        """
        from ..inference.sources import open_images

        source, is_single = open_images(images, self.turns_upright(exif))
        results = [fused for _, fused in self._fused(source, self.cut(threshold), batch_size, progress)]
        return results[0] if is_single else results

    @checked
    def predict_each(
        self,
        images: Any,
        *,
        threshold: Threshold = "auto",
        batch_size: int | None = None,
        exif: str | None = None,
        progress: bool | Progress = False,
    ) -> Iterator[tuple[str | int, Any]]:
        """``predict``, one result at a time, each with its file's name, frame number or list index."""
        from ..inference.sources import open_images

        source, _ = open_images(images, self.turns_upright(exif))
        results = self._fused(source, self.cut(threshold), batch_size, progress)
        return ((picture.file.name if picture.file else int(picture.id), fused) for picture, fused in results)

    def cut(self, threshold: Threshold) -> float | None:
        """The lowest score that ``predict`` keeps, or None for all, also a lone member's negative ones."""
        lowest = self.fuser.cut(threshold)
        return None if threshold is None or lowest == 0 else lowest

    def turns_upright(self, exif: str | None) -> bool:
        if exif not in (None, "apply", "ignore"):
            raise unknown("--exif rule", str(exif), ("apply", "ignore"))
        return self._specs().follow_exif if exif is None else exif == "apply"

    def outputs_on(
        self, source: "Source", batch_size: int | None, progress: Progress
    ) -> Generator[tuple["Picture", "Outputs"], None, None]:
        """Each image, with the outputs of the members that it needs."""
        require_at_least(1, batch_size=batch_size)
        members = self._members(progress)
        progress.start("Predicting", source.length)
        for result in members.run(source.pictures(progress), self.needs, batch_size):
            yield result
            progress.advance()

    def _fused(
        self, source: "Source", cut: float | None, batch_size: int | None, progress: bool | Progress
    ) -> Iterator[tuple["Picture", Any]]:
        from ..report.progress import reporting

        with reporting(progress) as shown, closing(self.outputs_on(source, batch_size, shown)) as results:
            for picture, outputs in results:
                yield picture, self.fuse(outputs, threshold=cut)

    def _specs(self) -> "TeamSpecs":
        from ..inference.team_specs import TeamSpecs

        runners = {m.name: m.runner or None for m in self.record.members if m.name in self.members}
        return TeamSpecs(runners, self._how.models, self._how.folder, self._how.trust_code)

    def _members(self, progress: Progress) -> "Members":
        from ..inference.classifiers import load_classifiers
        from ..inference.detectors import load_detectors

        with self._loading:
            if self._loaded is None:
                sources, device = self._specs().sources(progress), self._how.device
                if isinstance(self.fuser, ClassifierTeam):
                    self._loaded = load_classifiers(sources, self.fuser, device, progress)
                else:
                    readings = {member.name: member.reading for member in self.fuser.record.members}
                    self._loaded = load_detectors(sources, readings, device, progress)
            return self._loaded
