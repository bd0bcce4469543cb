"""Scoring one team or model, through the same code that a deployed team runs."""

import contextlib
import io
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from ..data.detections import Detections
from ..data.errors import InputError, count, some
from ..data.limits import MAX_TEAM_SIZE
from ..data.truth import Truth
from ..fusion.methods import Fusion
from ..fusion.team import Team
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_metric
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from .arena import class_mask
from .deploying import fit_calibration, floors_of, knots_of, member_of, output_of, team_of
from .entrants import shared_images
from .settings import Settings

OFFICIAL = ("AP", "AP50", "AP75", "APs", "APm", "APl", "AR1", "AR10", "AR100", "ARs", "ARm", "ARl")


class Scored(NamedTuple):
    summary: dict[str, Any]
    output: Detections
    evaluator: Evaluator
    images: np.ndarray


def _adjusted(team: Team, pool: StoredPool, weights: Sequence[float] | None, settings: Settings) -> Team:
    """The team with whatever the user set on top of it."""
    record, members = team.record, team.record.members
    if weights is not None:
        if len(weights) != len(members):
            raise InputError(
                f"--weights has {count(len(weights), 'number')} for {count(len(members), 'member')}."
            )
        if not (np.isfinite(weights).all() and min(weights) >= 0 and max(weights) > 0):
            raise InputError("--weights must be numbers of at least 0, and one of them above 0.")
        members = [replace(member, weight=float(w)) for member, w in zip(members, weights, strict=True)]
    if settings.floors is not None:
        floors = floors_of(pool, [member.name for member in members], settings.floors).tolist()
        members = [replace(m, floor=f if f > -np.inf else None) for m, f in zip(members, floors, strict=True)]
    if settings.calibrate is False:
        members = [replace(member, calibration=None) for member in members]
    same = settings.fusion in (None, record.fusion)
    iou = record.iou if same and settings.iou is None else settings.iou
    fusion = Fusion.of(
        settings.fusion or record.fusion, iou, max(settings.quorum, record.quorum if same else 1)
    )
    return Team(replace(record, members=members, fusion=fusion.name, iou=fusion.iou, quorum=fusion.quorum))


def score_team(
    pool: StoredPool,
    team: Team | Sequence[str],
    settings: Settings,
    weights: Sequence[float] | None = None,
    only: Sequence[str] | None = None,
) -> Scored:
    """``weights`` go in the order of the names given. ``only`` are the ids of the images to score on."""
    truth, warnings = pool.truth, list[str]()
    if not isinstance(team, Team):
        if not 0 < len(team) <= MAX_TEAM_SIZE or len(set(team)) < len(team):
            raise InputError(f"--team is '{some(team)}'. It takes 1 to {MAX_TEAM_SIZE} different models.")
        team = team_of(pool, [member_of(pool, name) for name in team], settings.base_fusion())
    team = _adjusted(team, pool, weights, settings)
    images = shared_images(pool, team.members, [settings.condition], warnings)
    if only is not None:
        images &= truth.image_mask(only)
        if not images.any():
            raise InputError("--only names no image that has truth and that every member covers.")
        if (others := len(set(only)) - int(images.sum())) > 0:
            warnings.append(
                f"--only has {count(others, 'id')} without truth or coverage, which are passed over."
            )
    classes = class_mask(truth, settings.classes or team.record.only or ())
    evaluator = Evaluator(truth, get_metric(settings.metric or truth.metric, settings.max_dets), classes)

    fused = len(team.members) > 1
    if fused and settings.calibrate and not _is_calibrated(team):
        fitted = {
            n: fit_calibration(pool, n, evaluator, images & pool.covered([n], [CLEAN])) for n in team.members
        }
        members = [replace(m, calibration=knots_of(fitted.get(m.name))) for m in team.record.members]
        team = Team(replace(team.record, members=members))
        warnings.append("Calibration was fitted on the scored images, so this figure is in-sample.")

    output = output_of(team, pool, settings.condition, images)
    matches = evaluator.match(output)[0].on(images)
    if matches.map() is None:
        raise InputError("These images hold no object to find. Check --only and --classes.")
    weight: Mapping[str, float] = {member.name: member.weight for member in team.record.members}
    aps = zip(truth.class_names, matches.class_ap().tolist(), strict=True)
    summary = {
        "members": team.members,
        "map": matches.map(),
        "per_class": {name: ap for name, ap in aps if not np.isnan(ap)},
        "metric": evaluator.metric.name,
        "images": int(images.sum()),
        "condition": settings.condition,
        "fusion": team.record.fusion if fused else None,
        "iou": team.record.iou if fused else None,
        "weights": [weight[name] for name in team.members],
        "calibrated": fused and _is_calibrated(team),
        "warnings": warnings,
    }
    return Scored(summary, output, evaluator, images)


def _is_calibrated(team: Team) -> bool:
    return any(member.calibration for member in team.record.members)


def official_figures(scored: Scored) -> dict[str, float | None]:
    """pycocotools' own 12 figures, in points. None where no object has the size in question."""
    from pycocotools.cocoeval import COCOeval

    truth, output = scored.evaluator.truth, scored.output
    image, label = truth.locate(output)
    rows = label >= 0
    # A difficult object is ignored, and matches only once. To pycocotools, that is a negative area.
    objects = {"area": np.where(truth.difficult, -1.0, truth.area), "iscrowd": truth.crowd.astype(int)}
    results = {"area": output.sizes[rows].prod(axis=1), "score": output.scores[rows]}
    with contextlib.redirect_stdout(io.StringIO()):
        run = COCOeval(
            _coco(truth, truth.image, truth.label, truth.boxes, truth.sizes, objects),
            _coco(truth, image[rows], label[rows], output.boxes[rows], output.sizes[rows], results),
            "bbox",
        )
        run.params.imgIds = np.flatnonzero(scored.images).tolist()
        run.params.catIds = np.flatnonzero(scored.evaluator.classes).tolist()
        run.evaluate()
        run.accumulate()
        run.summarize()
    return {name: None if v < 0 else 100 * float(v) for name, v in zip(OFFICIAL, run.stats, strict=True)}


def _coco(
    truth: Truth,
    image: np.ndarray,
    label: np.ndarray,
    boxes: np.ndarray,
    sizes: np.ndarray,
    extra: dict[str, Any],
) -> Any:
    """A pycocotools index, built directly: ``loadRes`` fails on an empty list, and id 0 reads as no match."""
    from pycocotools.coco import COCO

    columns = {"id": np.arange(len(image)) + 1, "image_id": image, "category_id": label, **extra}
    columns["bbox"] = np.hstack([boxes[:, :2], sizes])
    index = COCO()
    index.dataset = {
        "images": [{"id": i} for i in range(len(truth.image_ids))],
        "categories": [{"id": c} for c in range(len(truth.class_names))],
        "annotations": [
            dict(zip(columns, row, strict=True))
            for row in zip(*(c.tolist() for c in columns.values()), strict=True)
        ],
    }
    index.createIndex()
    return index
