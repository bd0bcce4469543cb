"""A chosen team, fitted again on all images."""

import gc
from dataclasses import replace

from ..teams.team import BaseTeam
from .candidate import Candidate
from .routing import cascade_of
from .task import Task, model_names


def refitted_team(searched: Task, team: Candidate) -> BaseTeam:
    """Its members and weights stay, and so does the share of images that a cascade sends on."""
    gc.collect()  # A task refers to itself, so that of the last refit may still hold its models.
    members_only = replace(searched.comparison, models=model_names(searched, team.members))
    task = type(searched)(members_only, searched.split.without_holdout(), searched.options)

    def refitted_stage(stage: Candidate) -> Candidate:
        members = tuple(map(team.members.index, stage.members))
        same = replace(stage, members=members, learned=None, first_stage=None)
        return (task.learn(same) if stage.learned else None) or same

    full, first = refitted_stage(team), team.first_stage
    if first is None:
        return task.build_team(full)
    cascade = cascade_of(task, refitted_stage(first.team), full, first.share, task.split.selection)
    return task.build_team(cascade if cascade.first_stage and cascade.first_stage.share > 0 else full)
