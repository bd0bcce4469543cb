"""How the chosen teams hold up under each attack or corruption: Tables IV-VI of the paper."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from ..data.errors import InputError
from ..pool.manifest import CLEAN, ConditionRecord
from ..scoring.candidate import Candidate
from ..scoring.deployed import deployed_class
from ..scoring.task import Task, model_indices, model_names
from ..search.outcome import SearchOutcome
from .result import ConditionSummary, TeamUnderCondition


def under_conditions(outcome: SearchOutcome) -> tuple[list[ConditionSummary], list[str]]:
    """Each condition is compared with clean on the images that all the teams shown have under both.

    Also returns a warning for each team that cannot be fused under a condition.
    """
    task, pool, result, warnings = outcome.task, outcome.task.comparison.pool, [], []
    for condition in pool.conditions[1:]:
        record = pool.manifest.conditions.get(condition, ConditionRecord())
        teams = _teams_to_show(outcome, condition, record.victim)
        names = {name for team in teams.values() for name in model_names(task, team.members)}
        images = pool.covered(names, [CLEAN, condition])
        rows = []
        for role, team in teams.items() if task.can_score(images) else ():
            for variant in _with_simple_alternative(task, team):
                try:
                    rows.append(_row(task, role, variant, condition, images))
                except InputError as error:
                    warnings.append(f"A row under condition '{condition}' is left out. {error}")
        shown = int(images.sum()) if rows else 0
        result.append(
            ConditionSummary(
                condition=condition, kind=record.kind, victim=record.victim, images=shown, rows=rows
            )
        )
    return result, list(dict.fromkeys(warnings))


def _teams_to_show(outcome: SearchOutcome, condition: str, victim_name: str | None) -> dict[str, Candidate]:
    """By role: the victim or else the best single model, and the recommended team. If that team lacks the
    victim or was not run under the condition, also the best team of which both are true."""
    task, candidate = outcome.task, outcome.objective.candidate
    pool, models = task.comparison.pool, task.comparison.models
    having = [name for name in pool.models_under(condition) if name in models]
    was_run = set(model_indices(task, (name for name in having if not pool.damage(name, condition))))
    victim = model_indices(task, [victim_name]) if victim_name in models else ()

    teams = {"victim": candidate(victim)} if victim else {"best_single": outcome.best_single}
    teams["recommended"] = outcome.recommended
    if not set(victim) <= set(outcome.recommended.members) <= was_run:
        best = next((team for team in outcome.ranking if set(victim) <= set(team) <= was_run), None)
        if best:
            teams["with_victim" if victim else "best_available"] = candidate(best)
    return {role: team for role, team in teams.items() if set(team.members) <= was_run}


def _with_simple_alternative(task: Task, team: Candidate) -> Iterator[Candidate]:
    """A cascade is followed by its full team, which shows what skipping the second stage costs."""
    yield from dict.fromkeys([team, team.full_team])
    if team.is_fused and (simple := task.simple_alternative(team)).fusion_name != team.fusion_name:
        yield simple


def _row(task: Task, role: str, team: Candidate, condition: str, images: np.ndarray) -> TeamUnderCondition:
    deployed, metric = task.build_team(team), task.comparison.metric

    def value_under(name: str) -> float:
        comparison = replace(task.comparison, conditions=[name], images=images)
        return metric.sign * float(
            deployed_class(comparison.pool)(deployed, comparison).measure(images).values[0]
        )

    clean, changed = value_under(CLEAN), value_under(condition)
    return TeamUnderCondition(
        role=role,
        members=deployed.members,
        stages=deployed.stages if team.first_stage else None,
        fusion=team.fusion_name,
        clean_value=clean,
        value=changed,
        clean_map=metric.as_map(clean),
        map=metric.as_map(changed),
        kept=changed / clean if clean and metric.sign > 0 else None,
    )
