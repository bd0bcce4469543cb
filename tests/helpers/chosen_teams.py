"""Teams of each kind, chosen from each task's scenario."""

from functools import cache
from types import SimpleNamespace

from heterobust_select import import_files, select_team
from tests.helpers.scenarios import COSTS, KINDS, MEMBERS, SCENARIOS

TEAMS = KINDS | {
    "unlearned": {"require": MEMBERS, "max_size": 3, "calibrate": False},
    "one model": {"require": ["large"], "min_size": 1, "max_size": 1},
}


def team_chooser(tmp_path_factory):
    """A function from a task and a kind of team to that team, with its members' files and some images."""

    @cache
    def zoo(task):
        scenario, folder = SCENARIOS[task](), tmp_path_factory.mktemp(task)
        files = scenario.write_files(folder, COSTS)
        import_files(folder / "pool", scenario.write_truth(folder), files, costs=COSTS)
        return scenario, folder, files, scenario.write_pictures(folder / "images", scenario.images[:40])

    @cache
    def search(task, kind="fixed", **options):
        scenario, folder, files, images = zoo(task)
        result = select_team(folder / "pool", holdout=0.4, tune=False, **TEAMS[kind] | options)
        members = result.team.members
        team = result.team.with_models(scenario.functions(members))
        files = {name: files[name] for name in members}
        return SimpleNamespace(scenario=scenario, result=result, team=team, files=files, images=images)

    return search
