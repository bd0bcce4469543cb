"""A chosen team, fitted again on all images."""

from dataclasses import replace

import numpy as np

from .candidate import Candidate
from .routing import cascade_of
from .task import Task


def refitted(team: Candidate, task: Task, images: np.ndarray) -> Candidate:
    """Its members and weights stay, and so does the share of images that a cascade sends on.

    Args:
        task: Has the team's members alone, in their order, and ``images`` as its selection images.
    """

    def refitted_stage(stage: Candidate) -> Candidate:
        members = tuple(map(team.members.index, stage.members))
        same = replace(stage, members=members, learned=None, first_stage=None)
        return (task.learn(same) if stage.learned else None) or same

    full, first = refitted_stage(team), team.first_stage
    if first is None:
        return full
    cascade = cascade_of(task, refitted_stage(first.team), full, first.share, images)
    return cascade if cascade.first_stage and cascade.first_stage.share > 0 else full
