"""Running a team of detectors, so that each member gives what ``Team.fuse`` takes."""

from pathlib import Path
from typing import Any

import numpy as np

from ...inference.model import Predict
from ...inference.sources import ImageFiles, VideoFrames
from ...inference.spec import Spec
from ...inference.team_runner import OutputFile, TeamRunner, is_ultralytics
from ...inference.team_specs import MemberSource
from ..team.outputs import FusedBoxes, ModelOutput, read_folds, with_classes
from ..team.team import DetectorTeam
from .models import BoxModel, mirrored
from .output_files import DetectionsFile, DrawnImages, DrawnVideo


class DetectorTeamRunner(TeamRunner):
    team: DetectorTeam

    def from_model(self, name: str, model: BoxModel, source: MemberSource) -> Predict:
        """Classes go by name, since an imported file may have numbered them otherwise than the model does."""
        reading = self.team.member(name).reading
        background = source.stored.background if source.stored else None
        classes = {label: text for label, text in model.classes.items() if text}
        is_built_in = isinstance(source.model, Spec) and source.model.kind != "factory"
        # The built-in models give probabilities, even if the member was imported with percentages.
        scale = reading.score_scale if is_built_in or is_ultralytics(source.model) else 1.0

        def read(output: Any, image: np.ndarray) -> ModelOutput:
            found = model.boxes(output, image, background, reading.min_pixels)
            boxes, scores, labels = found.take(np.isin(found.labels, list(classes)))
            return with_classes(ModelOutput(boxes, scale * scores, labels), classes, model.source)

        return lambda images, locations: list(map(read, model.predict(images, locations), images))

    def from_function(
        self, name: str, output: Any, location: str, flipped_width: int | None
    ) -> list[ModelOutput]:
        folds = read_folds(output, f"Member '{name}' on {location}")
        if flipped_width is None:
            return folds
        return [fold._replace(boxes=mirrored(fold.boxes, flipped_width)) for fold in folds]

    def output_files(
        self, out: Path, draw: Path | None, source: ImageFiles | VideoFrames
    ) -> list[OutputFile]:
        files: list[OutputFile] = [DetectionsFile(out, source, self.team.classes)]
        if draw:
            files.append(
                DrawnVideo(draw, source) if isinstance(source, VideoFrames) else DrawnImages(draw, source)
            )
        return files

    def count_detections(self, fused: FusedBoxes) -> int:
        return len(fused.scores)
