"""The table and the chart of the shortlist."""

import json

import msgspec
from matplotlib.figure import Figure

from heterobust_select import import_files, plots
from heterobust_select.analysis.result import Report
from heterobust_select.report import outputs
from heterobust_select.report.terminal import selection_html, show_selection
from heterobust_select.report.text import console
from tests.helpers import zoo


def names(page):
    return page.locator("#teams tbody tr:visible .name").all_text_contents()


def column(page, i):
    """Without the small print."""
    cells = page.locator(f"#teams tbody tr:visible td:nth-child({i})").all_inner_texts()
    return [cell.splitlines()[0] for cell in cells]


def test_the_table_is_the_shortlist_and_sorts_and_filters(visit, folder, result):
    page, teams = visit(folder / "report.html"), result.details.shortlist
    assert names(page) == [team.name for team in teams]
    assert column(page, 3) == [f"{team.value:.2f}" for team in teams]
    for falling in (True, False):
        page.click("#teams th:has-text('Cost')")
        assert list(map(float, column(page, 6))) == sorted((team.cost for team in teams), reverse=falling)
    page.click("#teams th:has-text('Gain')")
    assert column(page, 5)[0] == f"{max(team.gain for team in teams):+.2f}"
    page.fill("#filter", "A c")
    page.select_option("#size", "3")
    wanted = {team.name for team in teams if {"a", "c"} <= set(team.members) and len(team.members) == 3}
    assert set(names(page)) == wanted != set()


def test_the_front_filter_keeps_the_choices_and_holds_after_back(visit, folder, result, tmp_path):
    page = visit(folder / "report.html")
    page.check("#front")
    front = [team.name for team in result.details.shortlist if team.pareto_cost]
    assert names(page) == front and len(front) < len(result.details.shortlist)
    assert {row.name for row in (result.recommended, *result.alternatives)} <= set(front)
    (tmp_path / "other.html").write_text("<p>Another page")
    page.goto((tmp_path / "other.html").as_uri())
    page.go_back()
    page.wait_for_selector(f"#shown:text('{len(front)} of')")
    assert page.is_checked("#front") and names(page) == front


def test_each_point_of_the_cost_front_gives_its_own_name_and_figures(visit, folder, result):
    page = visit(folder / "report.html")
    rows, tip = {row.name: row for row in result.details.shortlist}, page.locator("#tip")
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 2500})
        marks = page.locator("#front-chart svg:visible [data-tip]").all()
        assert len(marks) > 10
        for mark in marks:
            row, box = rows[mark.get_attribute("data-tip").splitlines()[0]], mark.bounding_box()
            page.mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
            figures = f"{row.value:.2f} selection mAP\n{row.holdout_value:.2f} held-out mAP"
            assert any(
                part.startswith(f"{row.name}\n{row.cost:g};") and part.endswith(figures)
                for part in tip.inner_text().split("\n\n")
            )
            assert 0 <= tip.bounding_box()["x"] <= width - tip.bounding_box()["width"]
        page.hover("h1")
        assert not tip.is_visible()


def test_a_logarithmic_axis_says_so(result):
    for cost, is_log in ((result.recommended.cost, False), (1e5, True)):
        rows = [msgspec.structs.replace(row, cost=cost + row.cost) for row in result.details.shortlist]
        rows[-1] = msgspec.structs.replace(rows[-1], cost=result.recommended.cost, value=rows[0].value)
        report = msgspec.structs.replace(result.details, shortlist=rows)
        assert ("log scale" in outputs.report_page(report)) == is_log
        assert ("log scale" in plots.cost_front(report).axes[0].get_xlabel()) == is_log


def test_the_screening_is_shown_only_under_its_own_name(visit, result, tmp_path, capsys):
    def screened(row):
        return msgspec.structs.replace(row, value=77.77, holdout_value=77.77) if row.fusion else row

    report = msgspec.structs.replace(
        result.details,
        teams=list(map(screened, result.details.teams)),
        baselines={role: screened(row) for role, row in result.details.baselines.items()},
    )
    (tmp_path / "page.html").write_text(outputs.report_page(report))
    page = visit(tmp_path / "page.html")
    show_selection(console(), report, 50, tmp_path)
    views = [
        page.inner_text("main"),
        page.inner_html("#front-chart"),
        capsys.readouterr().out,
        selection_html(report),
    ]
    assert not any("77.77" in view for view in views) and "focal" not in views[2]
    assert not any(77.77 in line.get_ydata() for line in plots.cost_front(report).axes[0].lines)
    top_k = next(row for row in report.shortlist if row.is_top_k)
    assert f"{top_k.holdout_value:.2f}" in page.inner_text("#baselines")
    assert "77.77" in page.text_content("#screening") and "fixed rule" in page.text_content(
        "#screening summary"
    )


def test_a_team_that_was_passed_over_says_why_in_place(visit, result, tmp_path, capsys):
    rows = result.details.shortlist
    lucky = msgspec.structs.replace(
        rows[-1], members=["e", "f"], value=99.0, search_score=99.0, within_chance=True
    )
    report = msgspec.structs.replace(result.details, shortlist=[lucky, *rows])
    (tmp_path / "page.html").write_text(outputs.report_page(report))
    page = visit(tmp_path / "page.html")
    assert "within chance" in page.inner_text("#teams tbody tr:first-child")
    assert page.locator("#front-chart svg:visible .passed[data-tip^='e + f']").count() == 1
    show_selection(console(), report, 10, tmp_path)
    for text in (page.inner_text("#front-chart"), " ".join(capsys.readouterr().out.split())):
        assert "no more than chance gives" in text


def test_classifiers_show_the_log_loss_that_decided(visit, cli, tmp_path):
    import_files(
        tmp_path / "p", zoo.truth(), {n: zoo.probabilities(i, skill=2 - i / 10) for i, n in enumerate("abcd")}
    )
    shown = cli("--pool", "./p", "--out", "out")
    rows = json.loads((tmp_path / "out/report.json").read_text())["shortlist"]
    page = visit(tmp_path / "out/report.html")
    losses = [f"{-row['search_score'] / 100:.4f}" for row in rows]
    assert column(page, 3) == losses == sorted(losses) and losses[0] in shown.out
    assert "selection log loss" in page.text_content("#front-chart .on-wide")
    assert losses[0] in page.inner_html("#front-chart .on-wide")
    assert not any(name in page.inner_text("dl") for name in ("max_dets", "quorum", "min_score"))


def test_an_earlier_releases_report_still_renders(result):
    earlier = {
        name: value for name, value in result.report.items() if name not in ("shortlist", "over_top_k", "cv")
    }
    earlier["verdict"] = ["It cannot be told from another."]
    page = outputs.report_page(msgspec.convert(earlier, Report))
    assert page.count("<tr data-size") == 1 + len(result.alternatives) and "cannot be told from" not in page
    assert isinstance(plots.cost_front(earlier), Figure)
