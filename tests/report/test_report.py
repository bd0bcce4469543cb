import csv
import json
import shutil
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from heterobust_select import plots, select_team, write_report
from heterobust_select.analysis.result import Report
from heterobust_select.report import outputs
from tests.helpers import cases

HOSTILE = ["<script>alert(1)</script>", "=cmd()", "$x_{$ é/[red]", "\"'><img src=x onerror=alert(1)>"]
PLOTS = [name for name in plots.__all__ if name != "pruning"]


@pytest.fixture(scope="module")
def result(world):
    return select_team(world.pool, budget=30, tune=False)


@pytest.fixture(scope="module")
def folder(result, tmp_path_factory):
    write_report(result, folder := tmp_path_factory.mktemp("report"))
    return folder


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    found = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not found:
        pytest.skip("needs Chromium on PATH")
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=found, args=["--disable-background-networking"])


@pytest.fixture
def visit(browser):
    """Opens a page, and fails the test on any console error, dialog or request."""
    page, trouble = browser.new_page(), []
    page.on("console", lambda message: trouble.append(message.text) if message.type == "error" else None)
    page.on("pageerror", trouble.append)
    page.on("dialog", lambda dialog: (trouble.append(dialog.message), dialog.dismiss()))
    page.on(
        "request",
        lambda r: None if r.is_navigation_request() or r.url[:5] == "data:" else trouble.append(r.url),
    )

    def go(path):
        page.goto(path.as_uri())
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        return page

    yield go
    page.close()
    assert trouble == []


def column(page, i):
    return page.locator(f"#teams tbody tr:visible td:nth-child({i})").all_text_contents()


def test_the_table_sorts_and_filters(visit, folder, result):
    page, teams = visit(folder / "report.html"), result.report["teams"]
    assert column(page, 2) == [" + ".join(team["members"]) for team in teams]
    assert column(page, 4) == [f"{team['map']:.2f}" for team in teams]
    for falling in (True, False):
        page.click("#teams th:has-text('Cost')")
        assert list(map(float, column(page, 8))) == sorted((team["cost"] for team in teams), reverse=falling)
    page.click("#teams th:has-text('Gain')")
    assert (
        column(page, 6)[0] == f"{max(team['gain'] or 0 for team in teams):+.2f}"
        and column(page, 6)[-1] == "-"
    )
    page.fill("#filter", "A c")
    page.select_option("#size", "3")
    wanted = {
        " + ".join(t["members"]) for t in teams if {"a", "c"} <= set(t["members"]) and len(t["members"]) == 3
    }
    assert set(column(page, 2)) == wanted != set()


def test_the_pages_fit_a_phone(visit, folder, cli, world, tmp_path):
    assert cli("prune", "--pool", world.path).code == 0
    for path in (folder / "report.html", tmp_path / "reports/zoo/prune.html"):
        page = visit(path)
        page.set_viewport_size({"width": 360, "height": 700})
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def report_page(content):
    return outputs.report_page(msgspec.convert(content, Report))


def test_the_page_follows_from_report_json_alone(folder, result):
    page = (folder / "report.html").read_text(encoding="utf-8")
    report = json.loads((folder / "report.json").read_text())
    assert report == result.report and report_page(report) == page
    assert len(page) < 5e6
    report["recommended"]["gain"] = 12.3456
    assert "+12.35" in report_page(report) and "+12.35" not in page


@pytest.mark.slow
def test_a_huge_result_stays_under_5_mb(result):
    report = {**result.report, "teams": result.report["teams"] * 3000, "pairs": result.report["pairs"] * 3000}
    page = report_page(report)
    assert len(page.encode()) < 5e6 and "the first 2,000 of 90,000" in page


def test_names_stay_text(cli, visit, tmp_path):
    truth = cases.coco_truth(0, images=30)
    cases.make_pool(tmp_path / "p", truth, cases.zoo(truth, HOSTILE))
    shown = cli("--pool", "./p", "--min-size", 1, "--out", "out")
    assert "=cmd()" in shown.out and "é/[red]" in shown.out
    with (tmp_path / "out/teams.csv").open(encoding="utf-8") as stream:
        members = [row["members"] for row in csv.DictReader(stream)]
    assert "'=cmd()" in members and not any(cell.startswith("=") for cell in members)
    page = visit(tmp_path / "out/report.html")
    assert set(column(page, 2)) >= set(HOSTILE)
    tips = page.eval_on_selector_all("#diversity rect[data-tip]", "all => all.map(one => one.dataset.tip)")
    assert all(any(name in tip for tip in tips) for name in HOSTILE)
    assert "=cmd()" in page.text_content("#diversity svg") and not page.locator("img").count()
    assert cli("prune", "--pool", "./p", "--out", "out").code == 0
    assert all(name in visit(tmp_path / "out/prune.html").inner_text("main") for name in HOSTILE)


@pytest.fixture(scope="module", params=[2, 3, 50])
def long_named(request, tmp_path_factory):
    truth, folder = cases.coco_truth(0, images=15), tmp_path_factory.mktemp("long") / "p"
    names = [f"a_detector_with_a_long_name_{i}" for i in range(request.param)]
    costs = {name: 3 * 1.2**i for i, name in enumerate(names)}
    return select_team(cases.make_pool(folder, truth, cases.zoo(truth, names), costs), budget=20)


CLASHING_LABELS = """() => [...document.querySelectorAll("svg.chart")].flatMap((chart) => {
  const frame = chart.getBoundingClientRect();
  const labels = [...chart.querySelectorAll("text:not(.letter)")].map((t) => [t, t.getBoundingClientRect()]);
  const covers = (a, b) =>
    Math.min(a.right, b.right) - Math.max(a.left, b.left) > 2 &&
    Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 2;
  return labels
    .filter(([text, box]) => box.left < frame.left - 2 || box.right > frame.right + 2 ||
      labels.some(([other, its]) => other !== text && covers(box, its)))
    .map(([text]) => text.textContent);
})"""


def test_no_chart_of_the_page_has_overlapping_or_clipped_labels(visit, long_named, tmp_path):
    write_report(long_named, tmp_path)
    page = visit(tmp_path / "report.html")
    page.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert page.locator("svg.chart:visible").count() >= 4
        assert page.evaluate(CLASHING_LABELS) == []
        assert page.evaluate("document.documentElement.scrollWidth") <= width


@pytest.mark.slow
def test_no_plot_has_overlapping_or_clipped_labels(long_named):
    for name in PLOTS:
        figure = getattr(plots, name)(long_named)
        assert isinstance(figure, Figure)
        renderer, boxes = FigureCanvasAgg(figure).get_renderer(), []
        renderer.draw_text = lambda *_, mtext, boxes=boxes, renderer=renderer, **__: boxes.append(
            mtext.get_window_extent(renderer).padded(-1)
        )
        figure.draw(renderer)
        assert all(figure.bbox.contains(*box.min) and figure.bbox.contains(*box.max) for box in boxes), name
        assert boxes and all(box.count_overlaps(boxes) == 1 for box in boxes), name


def test_the_gallery_shows_rescued_and_lost_objects(cli, world, tmp_path, visit):
    (tmp_path / "images").mkdir()
    for image in world.truth["images"]:
        Image.new("RGB", (300, 300), "grey").save(tmp_path / "images" / image["file_name"])
    report = cli("--pool", world.path, "--images", "images", "--budget", 5, "--no-tune", "--json").json
    gallery = report["gallery"]
    assert gallery["rescued_objects"] > gallery["lost_objects"] > 0
    for kind in ("rescued", "lost"):
        for example in gallery[kind]:
            assert example["image_id"] in report["holdout_ids"]
            found = {panel["name"]: panel["found"] for panel in example["panels"]}
            assert (found[None], found[gallery["against"]]) == (kind == "rescued", kind == "lost")
    examples = len(gallery["rescued"]) + len(gallery["lost"])
    panels = visit(tmp_path / "reports/zoo/report.html").locator("#gallery .photo")
    assert panels.count() == examples * (len(report["recommended"]["members"]) + 2)


def test_the_explanations_agree_with_score(cli, world, result, folder, tmp_path):
    report = result.report
    (tmp_path / "ids.txt").write_text("\n".join(report["holdout_ids"]))
    score = ("score", "--pool", world.path, "--team", folder / "team.json", "--only", "ids.txt", "--json")
    assert {c["name"]: c["team"] for c in report["classes"]} == pytest.approx(cli(*score).json["per_class"])
    assert np.mean([c["gain"] for c in report["classes"]]) == pytest.approx(report["recommended"]["gain"])
    for row in report["leave_one_out"]:
        weights = ",".join(str(int(name != row["name"])) for name in result.team.members)
        assert row["loss"] == pytest.approx(
            report["recommended"]["holdout_map"] - cli(*score, "--weights", weights).json["map"]
        )


def test_pointing_at_the_cost_front_names_a_team(visit, folder, result):
    page = visit(folder / "report.html")
    rows, tip = [result.recommended, *result.alternatives], page.locator("#tip")
    for width in (1200, 360):
        page.set_viewport_size({"width": width, "height": 2000})
        chart = page.locator("#front-chart svg:visible")
        marks = chart.locator("circle.recommended, circle.alternative").all()[::-1]
        assert len(marks) == len(rows)
        for mark, row in zip(marks, rows, strict=True):
            mark.hover()
            name, cost, *gain = tip.inner_text().splitlines()
            assert name == " + ".join(row.members) and cost.startswith(f"{row.cost:g};")
            assert len(row.members) == 1 or f"{row.gain:+.2f}" in gain[0]
            box = tip.bounding_box()
            assert 0 <= box["x"] <= width - box["width"]
        page.hover("h1")
        assert not tip.is_visible()
    page.set_viewport_size({"width": 1200, "height": 2000})
    page.locator("#front-chart svg:visible circle.other[data-tip]").last.hover()
    assert tip.inner_text().splitlines()[0] in [team.name for team in result.details.teams]
    assert f"A: {result.recommended.name}" in page.locator("#front-chart .on-wide").text_content()


def test_the_details_are_folded_until_they_are_asked_for(visit, folder):
    page = visit(folder / "report.html")
    assert page.is_visible("#teams th:has-text('Diversity')")
    raw = page.locator("#sizes th:has-text('Raw pairwise')")
    assert raw.count() == 1 and not raw.is_visible()
    for section, words in (("diversity", "can look uncorrelated"), ("agreement", "Double fault")):
        assert words not in page.inner_text("main")
        page.click(f"#{section} > summary")
        assert words in page.inner_text("main")
        page.locator(f"#{section} svg [data-tip]").last.scroll_into_view_if_needed()
        page.wait_for_timeout(100)  # scrolling hides a tip
        page.locator(f"#{section} svg [data-tip]").last.hover()
        assert page.is_visible("#tip")
    assert raw.is_visible()


def test_warnings_about_members_come_first(visit, result, tmp_path):
    members = {name for row in (result.recommended, *result.alternatives) for name in row.members}
    member = min(members)
    first = [
        f"{member}: its scores are cut.",
        f"z (3), {member} (4): they have empty boxes.",
        "It was stopped.",
    ]
    later = ["z: its scores are cut.", "y and z hold the same predictions. A team gains nothing from a copy"]
    report = msgspec.structs.replace(result.details, warnings=later + first)
    about = [[member], ["z", member], [], ["z"], ["y", "z"]]
    report.models_by_warning.update(zip(first + later, about, strict=True))
    (tmp_path / "page.html").write_text(report_page(report))
    page = visit(tmp_path / "page.html")
    assert page.locator(".answer .warnings li").all_inner_texts() == first
    assert page.locator("#other-warnings li").all_inner_texts() == later


def test_the_pruning_page_leads_with_its_held_out_result(cli, visit, world, tmp_path):
    report = cli("prune", "--pool", world.path, "--tolerance", 8, "--json").json
    page = visit(tmp_path / "reports/zoo/prune.html")
    difference = report["after"]["holdout_map"] - report["before"]["holdout_map"]
    assert difference < 0 and page.inner_text(".figures strong") == f"{difference:+.2f}"
    assert page.inner_text(".figures + p").startswith("On held-out images")


@pytest.mark.slow
def test_writing_a_report_does_without_matplotlib(folder, tmp_path):
    script = (
        "import json, sys; from heterobust_select import Selection, Team, write_report\n"
        "report = json.load(open('report.json'))\n"
        "write_report(Selection(Team.load('team.json'), report), sys.argv[1])\n"
        "print('matplotlib' in sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", script, tmp_path], cwd=folder, text=True)
    assert printed.strip() == "False" and "<svg" in (tmp_path / "report.html").read_text()


def test_a_cascade_is_explained_on_the_page_and_in_the_terminal(cli, visit, world, tmp_path):
    shown = cli(
        "--pool", world.path, "--cascade", "--max-cost", 80, "--no-tune", "--budget", 10, "--out", "out"
    )
    cascade = json.loads((tmp_path / "out/report.json").read_text())["cascade"]
    page, team = visit(tmp_path / "out/report.html"), cascade["team"]
    for text in (page.inner_text("#cascade"), " ".join(shown.out.split())):
        for words in (
            f"The first stage, {' + '.join(team['stages'][0])}, runs",
            f"on {cascade['holdout_share']:.0%} of the held-out images",
            f"{team['holdout_cost']:.3g} on held-out images",
            f"an image costs {team['worst_cost']:g}",
            f"{cascade['lead']:+.2f} mAP (95% interval {cascade['lead_low']:+.2f}",
            "rises on harder images",
            "makes the first stage confident",
        ):
            assert words in text
    assert page.locator("#front-chart svg:visible rect.cascade[data-tip]").count() > 0
    assert page.locator("#cascade circle.other").count() == len(cascade["routing"])
    page.set_viewport_size({"width": 1200, "height": 3000})
    page.hover("#cascade circle.recommended[data-tip]")
    assert f"{team['holdout_map']:.2f} by doubt" in page.inner_text("#tip")
