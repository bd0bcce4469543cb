"""The verdict is one instruction, whatever the held-out figures say."""

import re

import pytest
from msgspec.structs import asdict, replace

from heterobust_select import Selection, select_team
from heterobust_select.analysis.result import Alternative, CrossValidatedGain, Lead, TeamInUse
from heterobust_select.analysis.verdict import verdict
from heterobust_select.report.outputs import report_page
from heterobust_select.report.terminal import show_selection
from heterobust_select.report.text import console

NO_GAIN = "No gain over one model can be shown"
NOT_MEASURED = (None, None, None)


@pytest.fixture(scope="module")
def searched(world):
    return select_team(world.pool, budget=5, tune=False)


def three(name, figures):
    return dict(zip((name, f"{name}_low", f"{name}_high"), figures, strict=True))


@pytest.fixture
def made(searched):
    """A report that offers a + b + c, then a + b, then a, with these gains and leads over the others."""
    base = searched.details
    single = base.baselines["best_single"]
    assert single.members == ["a"]

    def make(gain, b_gain=(0.5, -1, 2), over_b=(0.5, -1, 2), **fields):
        is_held_out = gain != NOT_MEASURED

        def row(members, cost, figures):
            figures = figures if is_held_out else NOT_MEASURED
            value = None if figures[0] is None else 50 + figures[0]
            own = {"members": members, "cost": cost, "holdout_value": value, **three("gain", figures)}
            return (
                replace(base.recommended, selection_gain=2.64, **own)
                if members[1:]
                else replace(single, **own)
            )

        def other(team, lead, file):
            lead = three("lead", lead if is_held_out else NOT_MEASURED)
            return Alternative(**asdict(team), **lead, operating_point=None, team_file=file)

        alone = row(["a"], 100, (0, 0, 0))
        alternatives = [
            other(row(["a", "b"], 160, b_gain), over_b, "team-b.json"),
            other(alone, gain, "team-c.json"),
        ]
        own = {
            "recommended": row(["a", "b", "c"], 190, gain),
            "alternatives": alternatives,
            "cost_unit": "ms",
        }
        own |= {"baselines": base.baselines | {"best_single": alone}, "shortlist": [], "over_top_k": None}
        report = replace(base, **own | fields)
        return replace(report, verdict=verdict(report))

    return make


def cv(*figures):
    return CrossValidatedGain(folds=5, **three("gain", figures))


def flat(text):
    return " ".join(re.sub("<[^>]*>", "", text).split())


@pytest.mark.parametrize(
    ("arguments", "fields", "headline", "file"),
    [
        ([(3, 2, 4)], {}, "Run a + b + c", "team.json"),
        ([(1, -1, 3)], {}, f"{NO_GAIN}. Still, run a + b + c", "team.json"),
        ([(1, None, None)], {}, f"{NO_GAIN}. Still, run a + b + c", "team.json"),
        ([(1, None, None)], {"cv": cv(2, 1, 3)}, "Run a + b + c", "team.json"),
        ([(1, -1, 3), (0.8, 0.1, 2)], {}, f"{NO_GAIN} for A. Still, run a + b + c", "team.json"),
        ([(-0.44, -2, 1)], {}, f"{NO_GAIN}. Run a alone", "team-c.json"),
        ([(0, -2, 2)], {}, f"{NO_GAIN}. Run a alone", "team-c.json"),
        ([(-2, -3, -1), (-1, -2, 0), (-1, -1.5, -0.5)], {}, f"{NO_GAIN}. Run a alone", "team-c.json"),
        ([(3, 2, 4), (4, 3, 5), (-1, -1.5, -0.5)], {}, "Run a + b", "team-b.json"),
        ([(3, 2, 4), (4, 3, 5), (-1, -2.5, 0.5)], {}, "Run a + b + c", "team.json"),
        ([(-0.1, -2, 2), (1, 0.5, 2), (-1.1, -3, 1)], {}, "Run a + b", "team-b.json"),
        ([NOT_MEASURED], {}, f"{NO_GAIN}. Still, run a + b + c", "team.json"),
        ([NOT_MEASURED], {"cv": cv(2, 1, 3)}, "Run a + b + c", "team.json"),
        ([NOT_MEASURED], {"cv": cv(1, -1, 3)}, f"{NO_GAIN}. Still, run a + b + c", "team.json"),
        ([NOT_MEASURED], {"cv": cv(-1.03, -3, 1)}, f"{NO_GAIN}. Run a alone", "team-c.json"),
    ],
)
def test_every_view_gives_the_same_instruction(
    made, searched, capsys, tmp_path, arguments, fields, headline, file
):
    report = made(*arguments, **fields)
    page = report_page(report)
    show_selection(console(), report, 10, tmp_path)
    assert report.verdict[0].startswith(f"{headline}. ")
    assert flat(re.search("<h1.*?</h1>", page)[0]) == headline
    assert flat(capsys.readouterr().out).startswith(
        flat(" ".join(report.verdict).replace(f"{headline}.", headline))
    )
    assert f"<strong>{headline}</strong>" in Selection(searched.team, report)._repr_html_()
    assert re.findall("Run this.</b> <code>(.*?)<", page) == [file]
    assert re.findall(r"<details open>.*?--team (\S+)", page, re.DOTALL) == [file]
    if file != "team.json":
        assert (
            f"The file to run is {file}" in report.verdict[1]
            and "team.json holds choice A" in report.verdict[1]
        )
    assert not re.search(r"\bits\b", " ".join(report.verdict))


def test_it_says_when_to_take_the_next_cheaper_choice(made):
    take = "Take choice B, a + b (team-b.json),"
    assert made((3, 2, 4), over_b=(-0.16, -0.51, 0.2)).verdict[1] == (
        f"{take} if a cost of 160 ms in place of 190 ms matters to you: on held-out images B scores "
        "+0.16 mAP (95% interval -0.20 to +0.51) against A, which chance can explain."
    )
    assert made((3, 2, 4), over_b=(2, 1, 3)).verdict[1] == (
        f"{take} only if a cost of 160 ms in place of 190 ms is worth the loss: on held-out images B scores "
        "-2.00 mAP (95% interval -3.00 to -1.00) against A."
    )
    assert (
        made((3, 2, 4), (4, 3, 5), (-1, -1.5, -0.5)).verdict[2].startswith("Take choice C, a (team-c.json)")
    )
    assert "Take" not in " ".join(made((-1, -2, 1)).verdict)


@pytest.mark.parametrize(
    ("members", "lead", "words"),
    [
        ("abc", (0, 0, 0), "simply the 3 best single models: the search found nothing better beyond chance"),
        (
            "abd",
            (1, 0.5, 2),
            "(a + b + d), the search added +1.00 mAP (95% interval +0.50 to +2.00) on held-out",
        ),
        ("abd", (-1.2, -2, -0.3), "(a + b + d) lead choice A by +1.20 mAP (95% interval +0.30 to +2.00)."),
        ("abd", NOT_MEASURED, "the search added +0.70 mAP in-sample"),
    ],
)
def test_it_says_what_the_search_added(made, members, lead, words):
    over = Lead(members=list(members), selection_lead=0.7, **three("lead", lead))
    assert words in made((3, 2, 4), over_top_k=over).verdict[-1]


def test_a_cross_validated_gain_replaces_the_in_sample_one(made, searched, capsys, tmp_path):
    assert "+2.64" in report_page(made(NOT_MEASURED)) and "--cv" in made(NOT_MEASURED).verdict[0]
    report = made(NOT_MEASURED, cv=cv(0.37, -1, 2))
    show_selection(console(), report, 10, tmp_path)
    for view in (
        report_page(report),
        capsys.readouterr().out,
        Selection(searched.team, report)._repr_html_(),
    ):
        assert flat(view).count("+0.37") == 2 and "+2.64" not in view


def test_a_best_model_without_a_file_is_still_the_one_to_run(made):
    report = made((-1, -2, 1), alternatives=[])
    assert "Run a alone" in report.verdict[0] and "a has no team file" in report.verdict[1]
    assert "<b>Run this.</b> one model" in report_page(report)


def in_use(row, lead, **fields):
    own = {
        "joining": [],
        "leaving": [],
        "meets_constraints": True,
        "is_recommended": False,
        "fitted_on_holdout": 0,
    }
    return TeamInUse(**asdict(row), **three("lead", lead), operating_point=None, **own | fields)


def test_a_better_team_in_use_is_kept_unless_it_may_have_seen_the_images(made):
    row = replace(made((5, 4, 6)).recommended, members=["d", "e"])
    report = made((3, 2, 4), against=in_use(row, (-2, -3, -1)))
    assert report.verdict[0].startswith("Keep running d + e.")
    assert "No, the team in use is better" in report_page(report)
    flattered = in_use(row, (-2, -3, -1), fitted_on_holdout=None)
    assert made((3, 2, 4), against=flattered).verdict[0].startswith("Run a + b + c.")


def test_a_cascades_cost_comes_with_its_worst(made):
    fixed = made((3, 2, 4)).recommended
    cascade = replace(fixed, stages=[["a"], ["b", "c"]], cost=600, worst_cost=1381)
    report = made((3, 2, 4), recommended=cascade, against=in_use(replace(fixed, cost=256), (1, 0.5, 2)))
    assert "160 ms in place of 600 ms (1,381 at worst)" in report.verdict[1]
    assert "The cost goes from 256 ms to 600 ms (1,381 at worst)." in report_page(report)
