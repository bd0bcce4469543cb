"""Warnings about the models of a choice stand at the top of a report, and the others further down."""

import html
import re

import pytest

from heterobust_select import select_team, write_report
from tests.helpers import cases

TRUTH = cases.coco_truth(0, images=40)


def with_scores_cut(rows):
    return [row for row in rows if row["score"] >= 0.5]


def warnings_on(page):
    """The list at the top of the page, and the one about other models."""
    top, _, rest = page.partition('<section id="other-warnings">')
    parts = top, rest.partition("</section>")[0]
    return [[html.unescape(text) for text in re.findall(r"(?s)<li>(.*?)</li>", part)] for part in parts]


@pytest.mark.parametrize("outsider", ["weak", "a, b", "b (3)", "a: weak [v2]", "a and b"])
def test_a_warning_about_a_model_outside_all_choices_comes_later(cli, outsider, tmp_path):
    """Its name may look like a list of the members' names."""
    models = cases.zoo(TRUTH, "ab")
    models["a"] = with_scores_cut(models["a"])
    models[outsider] = [row | {"score": 0.3} for row in cases.coco_results(TRUTH, 9, recall=0.3, noise=0.1)]
    pool = cases.make_pool(tmp_path / "p", TRUTH, models)

    result = select_team(pool, max_size=2, tune=False)
    assert {name for row in (result.recommended, *result.alternatives) for name in row.members} == {"a", "b"}
    (of_outsider,) = (text for text in result.warnings if text.startswith(f"{outsider}: all its scores"))
    (of_member,) = (text for text in result.warnings if text.startswith("a: ") and text != of_outsider)

    write_report(result, tmp_path / "report")
    first, later = warnings_on((tmp_path / "report/report.html").read_text(encoding="utf-8"))
    assert later == [of_outsider]
    assert of_member in first and of_outsider not in first

    shown = " ".join(cli("--pool", pool.path, "--max-size", 2, "--no-tune").out.split())
    assert shown.index(of_member) < shown.index("Pool p: 3 models") < shown.index(of_outsider)


def test_a_warning_shared_with_a_member_comes_first(tmp_path):
    models = cases.zoo(TRUTH, "ab")
    models["a"] = with_scores_cut(models["a"])
    models["c, d"] = with_scores_cut(cases.coco_results(TRUTH, 9, recall=0.3, noise=0.1))
    result = select_team(cases.make_pool(tmp_path / "p", TRUTH, models), max_size=2, tune=False)
    assert result.recommended.members == ["a", "b"]
    (shared,) = (text for text in result.warnings if "c, d" in text)

    write_report(result, tmp_path / "report")
    first, later = warnings_on((tmp_path / "report/report.html").read_text(encoding="utf-8"))
    assert shared in first and later == []
