"""The results of ``info``, ``score`` and ``diversity`` in the terminal."""

from itertools import groupby

from rich.console import Console

from ..data.errors import count
from . import wording
from .text import number, paragraph, say, table
from .wording import Document


def show_pools(out: Console, result: Document) -> None:
    rows = [
        [
            p["name"],
            number(p["models"], ","),
            number(p["images"], ","),
            "bundled" if p["bundled"] else p["path"],
        ]
        for p in result["pools"]
    ]
    out.print(table(["pool", "models", "images", "where"], rows, left=(0, 3)))
    for problem in filter(None, (pool["problem"] for pool in result["pools"])):
        say(out, problem, "yellow")


def show_pool(out: Console, pool: Document) -> None:
    say(out, f"Pool {pool['pool']} at {pool['path']}")
    paragraph(
        out,
        f"{count(pool['images'], 'image')} with truth ({pool['shared_images']:,} covered by every model), "
        f"{count(pool['objects'], 'object')}, {count(pool['classes'], 'class')}; metric {pool['metric']}. "
        f"Conditions: {', '.join(pool['conditions'])}.",
    )
    say(out)
    rows = [
        [
            m["name"] + (" (damaged)" if m["damaged"] else ""),
            *(number(m[key], ",") for key in ("detections", "images", "classes")),
            *(number(m["min_score"], ".3g"), number(m["map"]), wording.cost(m["cost"])),
        ]
        for m in pool["models"]
    ]
    out.print(table(["model", "detections", "images", "classes", "lowest score", "mAP", "cost"], rows))
    say(out)
    for problem in pool["problems"]:
        paragraph(out, f"Note: {problem}", "yellow")
    if not pool["problems"]:
        say(out, "No problems found.")
    if pool["sample_note"]:
        say(out, pool["sample_note"], "yellow")


def show_score(out: Console, result: Document) -> None:
    cells = [text for name, ap in result["per_class"].items() for text in (name, number(ap))]
    rows = [[*cells[i : i + 6], *[""] * 6][:6] for i in range(0, len(cells), 6)]
    out.print(table(["class", "AP"] * 3, rows, left=(0, 2, 4)))
    if "official" in result:
        say(out)
        figures = list(result["official"].items())
        for part in (figures[:6], figures[6:]):
            say(out, "pycocotools: " + "  ".join(f"{name} {number(value, '.1f')}" for name, value in part))
    say(out)
    paragraph(out, f"{wording.team(result)}: {result['map']:.2f} mAP", "bold")
    where = f"Metric {result['metric']} on {count(result['images'], 'image')} ({result['condition']})"
    paragraph(out, f"{where}; {wording.method(result)}.")


def show_diversity(out: Console, result: Document, top: int) -> None:
    paragraph(out, f"{count(len(result['models']), 'model')} on {count(result['objects'], 'object')}.")
    keys = ("focal_pairwise", "focal_nonpairwise", "raw_nonpairwise", "majority_error", "good", "bad")
    headers = ["focal\npair", "focal\nnon-pair", "raw\nnon-pair", "vote\nerror", "good", "bad"]
    for size, teams in groupby(result["teams"], key=lambda row: len(row["members"])):
        rows = [[", ".join(row["members"]), *(number(row[key], ".3f") for key in keys)] for row in teams]
        say(out)
        out.print(table([f"most diverse teams of {size}", *headers], rows[:top]))
    keys = ("q", "rho", "kappa", "disagreement", "double_fault", "error")
    pairs = sorted(result["pairs"], key=lambda pair: -2 if pair["kappa"] is None else -pair["kappa"])
    rows = [
        [f"{pair['a']}, {pair['b']}", *(number(pair[key], ".3f") for key in keys)] for pair in pairs[:top]
    ]
    say(out)
    out.print(table(["most alike pairs", "Q", "rho", "kappa", "dis-\nagree", "double\nfault", "error"], rows))
    say(out)
    paragraph(out, "Focal scores compare teams of one size only. --json has every team and pair.", "dim")
