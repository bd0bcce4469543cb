import csv
import json
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from PIL import Image

from heterobust_select import plots, prune_pool, select_team, write_report
from heterobust_select.analysis.result import Report
from heterobust_select.detection.data import box_iou
from heterobust_select.report import outputs
from heterobust_select.report.wording import pruning_verdict
from tests.helpers import cases

HOSTILE = ["<script>alert(1)</script>", "=cmd()", "$x_{$ é/[red]", "\"'><img src=x onerror=alert(1)>"]
PLOTS = [name for name in plots.__all__ if name != "pruning"]


def test_sorting_returns_to_the_top_of_a_table(visit, folder):
    page = visit(folder / "report.html")
    page.click("#agreement > summary")
    scrolled = "document.getElementById('pairs').parentNode.scrollTop"
    page.evaluate(f"{scrolled} = 100")
    assert page.evaluate(scrolled) > 0
    page.click("#pairs th:has-text('kappa')")
    assert page.evaluate(scrolled) == 0


CUT_OR_BROKEN = """() => [...document.querySelectorAll("td, .member")].filter((part) => {
  const box = part.getBoundingClientRect(), line = parseFloat(getComputedStyle(part).lineHeight);
  if (part.matches(".member")) return !part.children.length && box.height > 1.5 * line;
  return !box.width || box.right > innerWidth || part.scrollWidth > part.clientWidth + 1;
}).map((part) => part.textContent)"""


def test_a_phone_shows_every_figure_and_breaks_no_name(visit, cli, tmp_path):
    truth = cases.coco_truth(0, images=40)
    costs = {f"faster_rcnn_x101_fpn_3x_{i}": 1234 + i for i in range(4)}
    cases.make_pool(tmp_path / "p", truth, cases.zoo(truth, list(costs)), costs)
    for command, share, name in (("search", 0.4, "report"), ("search", 0, "report"), ("prune", 0.4, "prune")):
        assert cli(command, "--pool", "./p", "--holdout", share, "--out", "out").code == 0
        page = visit(tmp_path / f"out/{name}.html")
        page.set_viewport_size({"width": 360, "height": 700})
        page.evaluate("document.querySelectorAll('details').forEach(section => section.open = true)")
        assert page.evaluate("document.documentElement.scrollWidth") <= 360
        assert page.evaluate(CUT_OR_BROKEN) == []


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
    assert len(page.encode()) < 5e6 and "the first 2,000 of 45,000" in page


def test_names_stay_text(cli, visit, tmp_path):
    truth = cases.coco_truth(0, images=30)
    cases.make_pool(tmp_path / "p", truth, cases.zoo(truth, HOSTILE))
    shown = cli("--pool", "./p", "--min-size", 1, "--out", "out")
    assert "=cmd()" in shown.out and "é/[red]" in shown.out
    with (tmp_path / "out/teams.csv").open(encoding="utf-8") as stream:
        members = [row["members"] for row in csv.DictReader(stream)]
    assert "'=cmd()" in members and not any(cell.startswith("=") for cell in members)
    page = visit(tmp_path / "out/report.html")
    assert all(name in page.inner_text("#teams") for name in HOSTILE)
    tips = page.eval_on_selector_all("#diversity rect[data-tip]", "all => all.map(one => one.dataset.tip)")
    assert all(any(name in tip for tip in tips) for name in HOSTILE)
    assert "=cmd()" in page.text_content("#diversity svg") and not page.locator("img").count()
    assert cli("prune", "--pool", "./p", "--out", "out").code == 0
    assert all(name in visit(tmp_path / "out/prune.html").inner_text("main") for name in HOSTILE)


@pytest.fixture(scope="module", params=[2, 3, 50])
def long_named(request, tmp_path_factory):
    truth, folder = cases.coco_truth(0, images=15), tmp_path_factory.mktemp("long") / "p"
    costs = {f"a_detector_with_a_long_name_{i}": 3 * 1.2**i for i in range(request.param)}
    return select_team(cases.make_pool(folder, truth, cases.zoo(truth, list(costs)), costs), budget=20, cv=0)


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
            for panel in example["panels"]:
                assert panel["found"] == (panel["found_by"] in panel["boxes"])
                assert (
                    not panel["found"]
                    or box_iou(np.array(panel["found_by"][:4]), np.array(example["box"])) >= 0.5
                )
    examples = len(gallery["rescued"]) + len(gallery["lost"])
    panels = visit(tmp_path / "reports/zoo/report.html").locator("#gallery .photo")
    assert panels.count() == examples * (len(report["recommended"]["members"]) + 2)
    finds = sum(
        panel["found"] for kind in ("rescued", "lost") for one in gallery[kind] for panel in one["panels"]
    )
    assert panels.locator(".counted").count() == finds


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


def test_the_details_are_folded_until_they_are_asked_for(visit, folder):
    page = visit(folder / "report.html")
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


def test_the_pruning_verdict_tells_the_kept_team_from_the_models_that_keep_keeps(world):
    report = prune_pool(world.pool, max_size=2, budget=15).details
    assert len(pruning_verdict(report)) == 2
    unproven = msgspec.structs.replace(report.after, gain=-0.4, gain_low=-2, gain_high=1)
    more = {"keep": [*report.keep, "z"], "kept_teams": [report.keep[0], "z"], "after": unproven}
    *_, no_gain, kept = pruning_verdict(msgspec.structs.replace(report, **more))
    assert "No gain over one model can be shown" in no_gain and "-0.40" in no_gain
    assert kept == f"The kept team is {report.after.name}. Only --keep keeps z."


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
