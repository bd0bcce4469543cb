"""The figures that explain a recommendation: by size, class, member, precision and vote, under each attack
or corruption (Tables IV-VI of the paper), and for a cascade, by the share of images that go on."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import chain

import numpy as np

from ..data.errors import InputError, some
from ..diversity.agreement import rank_correlation, vote_measures, vote_shares
from ..diversity.focal import NONPAIRWISE
from ..pool.manifest import CLEAN, ConditionRecord
from ..scoring.candidate import Candidate
from ..scoring.deployed import deployed_class
from ..scoring.routing import cascade_of, share_going_on
from ..scoring.task import Task, model_indices, model_names
from ..search.cascades import why_no_cascade
from ..search.recommendation import MOST_MEMBERS_TO_LEAVE_OUT
from ..search.run import SearchOutcome, best_of_each_size
from .holdout import HoldoutEvaluator, difference
from .ranking import team_rows
from .result import (
    AtPrecision,
    CascadeSummary,
    ClassGain,
    ConditionSummary,
    MemberLoss,
    PrecisionRow,
    RoutingPoint,
    SizeSummary,
    TeamUnderCondition,
    TeamVotes,
)

#: The shares of images that go on, at which a cascade's routing is measured.
_SHARES = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
#: Random routing is the mean over this many shuffles.
_SHUFFLES = 5
_PRECISIONS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def by_size(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[SizeSummary]:
    """Tables II and III of the paper, and how well diversity ordered the teams that were scored."""
    space, objective = outcome.space, outcome.objective
    result = []
    for best in best_of_each_size(outcome.ranking):
        size = len(best)
        # Where only a sample of the teams is ranked by diversity, none of it may be affordable.
        picks = [objective.candidate(team) for team in (best, *(space.focal.extremes(size) or [best, best]))]
        best_row, most_diverse, least_diverse = team_rows(outcome, holdout, picks)
        teams = [team for team in outcome.ranking if len(team) == size]
        values = np.array(objective.metric_values(teams))
        summary = SizeSummary(
            size=size,
            scored=len(teams),
            possible=space.constraints.count(size),
            rank_correlation=_correlation(space.focal.measures.of(teams), values),
            graded_rank_correlation=_correlation(space.graded.measures.of(teams), values),
            best=best_row,
            most_diverse=most_diverse,
            least_diverse=least_diverse,
        )
        result.append(summary)
    return result


def _correlation(measures: np.ndarray, values: np.ndarray) -> float | None:
    known = ~np.isnan(measures[:, NONPAIRWISE])
    return rank_correlation(measures[known, NONPAIRWISE].tolist(), values[known].tolist())


def by_class(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[ClassGain]:
    """The recommended team against the best single model, largest gain first."""
    names, sign = outcome.comparison.pool.truth.class_names, outcome.metric.sign
    figures = holdout.measure([outcome.recommended, outcome.best_single], resample=False)
    team, single = figures[outcome.recommended].per_class, figures[outcome.best_single].per_class
    objects = figures[outcome.recommended].cases
    return [
        ClassGain(
            name=names[c],
            objects=int(objects[c]),
            team=sign * float(team[c]),
            single=sign * float(single[c]),
            gain=float(team[c] - single[c]),
        )
        for c in np.argsort(single - team, kind="stable")
        if objects[c]
    ]


def by_member(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[MemberLoss]:
    """What the recommended team loses without each member.

    Each smaller team is judged as it would be deployed. A large team would take too long, and is compared
    with its parts under the fixed rule. A cascade is taken as its full team, with every member always run.
    """
    team, task = outcome.recommended.full_team, outcome.task
    if not team.is_fused:
        return []
    smaller = [tuple(other for other in team.members if other != model) for model in team.members]
    if len(team.members) <= MOST_MEMBERS_TO_LEAVE_OUT:
        parts = outcome.shortlist.forms.of(smaller)
    else:
        team, *parts = map(outcome.objective.candidate, [team.members, *smaller])
    figures = holdout.measure([team, *parts])
    return [
        MemberLoss(
            name=name,
            value=outcome.metric.sign * figures[part].value,
            map=outcome.metric.as_map(figures[part].value),
            **difference(figures[team], figures[part]).fields("loss"),
            cost=outcome.constraints.cost((model,)),
        )
        for model, name, part in zip(team.members, model_names(task, team.members), parts, strict=True)
    ]


def by_precision(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> list[PrecisionRow]:
    """What ``--precision`` would give. Each threshold comes from the selection images."""

    def at_each(team: Candidate) -> Iterator[AtPrecision | None]:
        curve, shown = outcome.task.precision_curve(team), outcome.task.outcomes(team, holdout.images)
        for asked in _PRECISIONS:
            chosen = curve.at_precision(asked) if curve else None
            point = shown.at_threshold(chosen.threshold) if chosen and shown else None
            yield point and AtPrecision(
                threshold=point.threshold, precision=point.precision, recall=point.recall
            )

    teams = map(at_each, (outcome.recommended, outcome.baselines["best_single"]))
    rows = zip(_PRECISIONS, *teams, strict=True)
    return [
        PrecisionRow(asked=asked, team=team, single=single) for asked, team, single in rows if team or single
    ]


def votes(outcome: SearchOutcome) -> dict[str, TeamVotes]:
    """Of the recommended team and each baseline."""
    result = {}
    for role, team in {"recommended": outcome.recommended, **outcome.baselines}.items():
        correct = outcome.space.correct[list(team.members)]
        names = model_names(outcome.task, team.members)
        result[role] = TeamVotes(names, vote_shares(correct).tolist(), **vote_measures(correct))
    return result


def under_conditions(outcome: SearchOutcome) -> tuple[list[ConditionSummary], list[str]]:
    """Each condition is compared with clean on the images that all the teams shown have under both.

    Also returns a warning for each team that cannot be fused under a condition.
    """
    task, pool = outcome.task, outcome.comparison.pool
    result, warnings = [], []
    for condition in pool.conditions[1:]:
        record = pool.manifest.conditions.get(condition, ConditionRecord())
        teams = _teams_to_show(outcome, condition, record.victim)
        names = {name for team in teams.values() for name in model_names(task, team.members)}
        images = pool.covered(names, [CLEAN, condition])
        rows = []
        for role, team in teams.items() if task.can_score(images) else ():
            for variant in _with_simple_alternative(task, team):
                try:
                    rows.append(_row_under_condition(task, role, variant, condition, images))
                except InputError as error:
                    warnings.append(f"A row under condition '{condition}' is left out. {error}")
        shown = int(images.sum()) if rows else 0
        result.append(ConditionSummary(condition, record.kind, record.victim, shown, rows))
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


def _row_under_condition(
    task: Task, role: str, team: Candidate, condition: str, images: np.ndarray
) -> TeamUnderCondition:
    deployed, metric = task.build_team(team), task.comparison.metric

    def value_under(name: str) -> float:
        comparison = replace(task.comparison, conditions=[name], images=images)
        measured = deployed_class(comparison.pool)(deployed, comparison).measure(images)
        return metric.sign * float(measured.values[0])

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


def cascade_warnings(outcome: SearchOutcome) -> list[str]:
    constraints = outcome.constraints
    if outcome.settings.constraints.cascade and outcome.cascades is None:
        return [f"No cascade was found. {why_no_cascade(outcome.stopped)}"]
    if constraints.need_a_cascade:
        required = some(model_names(outcome.task, constraints.required_of_cascades))
        return [f"No fixed team can afford {required}, so those shown do not meet --require."]
    return []


def cascade_summary(outcome: SearchOutcome, holdout: HoldoutEvaluator) -> CascadeSummary | None:
    if outcome.cascades is None:
        return None
    best, fixed = outcome.cascades.best, outcome.cascades.fixed
    assert best.first_stage
    team_row, fixed_row = team_rows(outcome, holdout, [best, fixed])
    held_out_share = share_going_on(outcome.task, best.first_stage, holdout.images)
    return CascadeSummary(
        team=team_row,
        recommended=best == outcome.recommended,
        first_fusion=best.first_stage.team.fusion_name,
        share=best.first_stage.share,
        holdout_share=held_out_share if holdout.exists else None,
        fixed=fixed_row,
        **holdout.lead(best, fixed).fields("lead"),
        routing=_routing(outcome, holdout, best.first_stage.team, best.full_team, held_out_share),
    )


def _routing(
    outcome: SearchOutcome, holdout: HoldoutEvaluator, first: Candidate, full: Candidate, own_share: float
) -> list[RoutingPoint]:
    """The cuts are set on the images that are scored, so that both curves have exactly the same costs."""
    shares = sorted({*_SHARES, own_share})
    cascades = dict.fromkeys(cascade_of(outcome.task, first, full, share, holdout.images) for share in shares)
    shuffled = {cascade: _shuffled(cascade) for cascade in cascades}
    figures = holdout.measure([*cascades, *chain(*shuffled.values())], resample=False)
    sign = outcome.metric.sign
    return [
        RoutingPoint(
            share=cascade.first_stage.share,
            cost=outcome.constraints.mean_cost(cascade),
            value=sign * figures[cascade].value,
            random_value=sign * float(np.mean([figures[one].value for one in shuffled[cascade]])),
        )
        for cascade in cascades
        if cascade.first_stage
    ]


def _shuffled(cascade: Candidate) -> list[Candidate]:
    first = cascade.first_stage
    if first is None or first.share in (0, 1):
        return [cascade]
    return [replace(cascade, first_stage=replace(first, shuffle=seed)) for seed in range(_SHUFFLES)]
