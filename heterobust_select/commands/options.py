"""The options that the main job shares with ``prune``, ``score`` and ``diversity``."""

import re
from collections.abc import Mapping
from dataclasses import fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ..data.errors import InputError
from .console import split_names

if TYPE_CHECKING:
    from ..pool.stored import StoredPool
    from ..search.settings import Settings


def _option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar)


MinSize = Annotated[int, _option("The smallest team.", metavar="N")]
MaxSize = Annotated[int | None, _option("The largest team. Default: 4, or all models if fewer.", metavar="N")]
Budget = Annotated[int, _option("How many distinct teams to score.", metavar="N")]
Timeout = Annotated[float | None, _option("Report the best so far after this many seconds.", metavar="S")]
Fusion = Annotated[
    str | None, _option("consensus (default), consensus-paper, wbf, nms or soft-nms.", metavar="NAME")
]
Iou = Annotated[float | None, _option("The fusion's IoU threshold. Default: 0.5, for wbf 0.55.", metavar="T")]
Quorum = Annotated[int, _option("consensus only: members that must agree on a box.", metavar="N")]
Floors = Annotated[
    str | None, _option("Fuse no box below this raw score: one number, or NAME=SCORE,...", metavar="FLOORS")
]
Calibrate = Annotated[
    bool | None,
    _option("Calibrate scores before fusing. Default: whichever is better.", "--calibrate/--no-calibrate"),
]
MaxDets = Annotated[int, _option("Boxes per image and class under coco and ap50.", metavar="N")]
MinScore = Annotated[
    float, _option("Diversity: the score from which an object counts as found.", metavar="S")
]
FocalWeights = Annotated[
    str, _option("Diversity: weigh focal models equally, or by rank.", metavar="equal|rank")
]
Holdout = Annotated[
    float | None, _option("Share of images held out. Default: 0.3, or 0 under 200 images.", metavar="SHARE")
]
Groups = Annotated[
    Path | None, _option("Columns image_id and group: a group stays on one side of the split.", metavar="CSV")
]
HoldoutIds = Annotated[Path | None, _option("Hold out these images: one id to a line.", metavar="FILE")]
SplitSeed = Annotated[int | None, _option("Seeds the split. Default: --seed.", metavar="N")]
Costs = Annotated[Path | None, _option("Columns model and cost, in place of the pool's.", metavar="CSV")]
MaxCost = Annotated[float | None, _option("The most that a team may cost.", metavar="C")]
CostRule = Annotated[str, _option("A team costs the sum of its members, or its slowest.", metavar="sum|max")]
Require = Annotated[list[str] | None, _option("Models that every team must have.", metavar="A,B")]
Exclude = Annotated[list[str] | None, _option("Models to leave out.", metavar="A,B")]
Classes = Annotated[list[str] | None, _option("Score on these classes only.", metavar="A,B")]
Condition = Annotated[str, _option("Use the detections under this attack or corruption.", metavar="NAME")]
Jobs = Annotated[int | None, _option("Threads. Default: all cores. Never changes the result.", metavar="N")]
Out = Annotated[Path | None, _option("Where to write. Default: reports/<pool>/.", metavar="DIR")]
Top = Annotated[int, typer.Option(min=0, metavar="N", help="Rows of the terminal table.")]


def numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{flag} is '{text}', where numbers were expected.") from None


def _floors(text: str) -> dict[str, float] | float:
    if "=" not in text:
        floor, *more = numbers(text, "--floors")
        if more:
            raise InputError(
                f"--floors is '{text}'. Give one number for all models, or NAME=SCORE,NAME=SCORE."
            )
        return floor
    pairs = re.findall(r"(.+?)=([^,=]*)(?:,|$)", text)
    if ",".join(map("=".join, pairs)) != text:
        raise InputError(f"--floors is '{text}'. Write it as NAME=SCORE,NAME=SCORE.")
    return {name.strip(): numbers(value, f"--floors {name}")[0] for name, value in pairs}


def settings_from(arguments: Mapping[str, Any], pool: "StoredPool | None") -> "Settings":
    """The settings among a command's arguments, with their lists split."""
    from ..search.settings import Settings

    given = {f.name: arguments[f.name] for f in fields(Settings) if arguments.get(f.name) is not None}
    for name in {"require", "exclude", "classes"} & set(given):
        known = () if pool is None else pool.truth.class_names if name == "classes" else pool.models
        given[name] = split_names(given[name], known)
    if "floors" in given:
        given["floors"] = _floors(given["floors"])
    return Settings(**given)
