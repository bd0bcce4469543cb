"""How the chosen teams hold up under each attack or corruption: Tables IV-VI of the paper."""

import numpy as np

from ..fusion.methods import Fusion
from ..fusion.team import Team
from ..pool.manifest import CLEAN, ConditionRecord
from .contest import Contest
from .deploying import output_of
from .field import Recipe
from .rows import Row


def under_conditions(contest: Contest, recommended: Recipe, single: Recipe) -> list[Row]:
    """Per condition: the victim (or the best single model), the recommended team, and the best team that
    holds the victim; each team also through NMS. Clean and changed on the same images."""
    arena, ledger, pool = contest.arena, contest.ledger, contest.arena.pool
    result = []
    for condition in pool.conditions[1:]:
        record = pool.manifest.conditions.get(condition, ConditionRecord())
        having = [name for name in pool.models_under(condition) if name in arena.names]
        able = set(arena.members(name for name in having if not pool.damage(name, condition)))
        victim = arena.members([record.victim]) if record.victim in arena.names else ()
        teams = [team for team in ledger.ranking() if able.issuperset(team)]
        picks = {"victim": ledger.recipe(victim)} if victim else {"best_single": single}
        picks["recommended"] = recommended
        if not (able.issuperset(recommended.members) and set(victim) <= set(recommended.members)):
            for team in [team for team in teams if set(victim) <= set(team)][:1]:
                picks["with_victim" if victim else "best_available"] = ledger.recipe(team)
        picks = {role: recipe for role, recipe in picks.items() if able.issuperset(recipe.members)}
        images = pool.covered({n for r in picks.values() for n in arena.named(r.members)}, [CLEAN, condition])
        rows = []
        for role, recipe in picks.items() if arena.has_objects(images) else ():
            rows.append({"role": role, **_both_ways(contest, arena.team(recipe), condition, images)})
            if len(recipe.members) > 1 and recipe.fusion.name != "nms":
                off_scale = not set(arena.off_scale).isdisjoint(arena.named(recipe.members))
                nms = arena.team(Recipe(recipe.members, Fusion.of("nms"), calibrated=off_scale))
                rows.append({"role": role, **_both_ways(contest, nms, condition, images)})
        result.append(
            {
                "condition": condition,
                "kind": record.kind,
                "victim": record.victim,
                "images": int(images.sum()) if rows else 0,
                "rows": rows,
            }
        )
    return result


def _both_ways(contest: Contest, team: Team, condition: str, images: np.ndarray) -> Row:
    arena = contest.arena
    clean, changed = (
        arena.evaluator.match(output_of(team, arena.pool, name, images))[0].on(images).map() or 0.0
        for name in (CLEAN, condition)
    )
    return {
        "members": team.members,
        "fusion": team.record.fusion if len(team.members) > 1 else None,
        "clean_map": clean,
        "map": changed,
        "kept": changed / clean if clean else None,
    }
