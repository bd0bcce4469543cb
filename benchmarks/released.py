"""This checkout beside an installed earlier release: is the output the same?

    python benchmarks/released.py OLD_VENV/bin/select-team [PART ...] [--keep FOLDER]

It exits with 1 if any output differs. Both sides run as commands and nothing of the package is imported, so
it works however the package is laid out.
"""

import argparse
import difflib
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

CHECKOUT = Path(__file__).resolve().parents[1]
#: The version may differ, and whether a side's kernels were cached. So may the folder in which it ran.
IGNORED_FIELDS = {"version"}
IGNORED_TEXT = re.compile(r"(?<=heterobust-select )\d+\.\d+[\w.+]*|Compiling the numba kernels.*\n")
LISTED_PER_FILE = 20
#: A side without bytecode takes twice as long to start, so both keep theirs, however they were installed.
SAME_FOR_BOTH = {
    "COLUMNS": "120",
    "PYTHONDONTWRITEBYTECODE": "",
    "PYTHONPYCACHEPREFIX": str(Path(tempfile.gettempdir(), "heterobust-bytecode")),
}


@dataclass(frozen=True)
class Zoo:
    """Real data, and what differs between the commands for detectors and for classifiers."""

    truth: str
    models: str
    costs: str | None
    fused_endings: Sequence[str]

    def files(self) -> dict[str, Path]:
        return {path.name.split(".")[0]: path for path in sorted(data().glob(self.models))}

    def import_arguments(self) -> list[object]:
        costs = ["--costs", data() / self.costs] if self.costs else []
        return ["--truth", data() / self.truth, *self.files().values(), *costs]


COCO = Zoo(
    truth="coco/truth-1000.json",
    models="coco/zoo/*.json.gz",
    costs="coco/zoo/costs.csv",
    fused_endings=("json", "csv"),
)
CIFAR10 = Zoo(
    truth="classifiers/cifar10-probs/truth.csv.gz",
    models="classifiers/cifar10-probs/zoo/*.npz",
    costs=None,
    fused_endings=("csv", "npz"),
)
#: Each comparison's zoo, and the mean cost that its cascade may have.
COMPARISONS = {
    "coco": (COCO, None),
    "coco-cascade": (COCO, 300),
    "cifar10": (CIFAR10, None),
    "cifar10-cascade": (CIFAR10, 1.5),
}


def data() -> Path:
    folder = os.environ.get("HETEROBUST_TEST_DATA")
    if not folder:
        raise SystemExit("Set HETEROBUST_TEST_DATA to the folder of real data: see docs/benchmarks.md.")
    return Path(folder).resolve()


class Side(NamedTuple):
    """How to start one of the two programs."""

    program: Sequence[str]
    python_path: str = ""

    def run(self, folder: Path, *arguments: object) -> subprocess.CompletedProcess[str]:
        """Run in ``folder``, and see none of the user's pools."""
        command = [*self.program, *map(str, arguments)]
        settings = {"PYTHONPATH": self.python_path, "HETEROBUST_CACHE": str(folder / "pools")}
        environment = os.environ | SAME_FOR_BOTH | settings
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} ended with status {done.returncode}:\n{done.stderr}")
        return done

    def record(self, folder: Path, file: str, *arguments: object) -> None:
        """Run, and write what it prints under ``printed/``."""
        done = self.run(folder, *arguments)
        (folder / "printed").mkdir(exist_ok=True)
        for name, text in ((file, done.stdout), (f"{file}.stderr", done.stderr)):
            (folder / "printed" / name).write_text(text.replace(str(folder), "."))

    def record_both(self, folder: Path, job: str, *arguments: object) -> None:
        self.record(folder, f"{job}.txt", *arguments)
        self.record(folder, f"{job}.json", *arguments, "--json")


THIS_CHECKOUT = Side([sys.executable, "-m", "heterobust_select"], str(CHECKOUT))


def choose_teams(side: Side, folder: Path, zoo: Zoo, cascade_cost: float | None) -> None:
    """Write ``pool/`` and ``report/``."""
    side.record(folder, "import.json", "import", "--pool", "./pool", *zoo.import_arguments(), "--json")
    cascade = ["--cascade", "--max-cost", cascade_cost] if cascade_cost else []
    side.record(folder, "search.txt", "--pool", "./pool", "--out", "report", *cascade)
    shutil.rmtree(folder / "report/journals", ignore_errors=True)  # in the order in which threads finish


def use_teams(side: Side, folder: Path, zoo: Zoo, cascade_cost: float | None) -> None:
    """Read ``pool/`` and the team files, whichever side wrote them."""
    (folder / "written").mkdir()
    side.record_both(folder, "info", "info", "--pool", "./pool")
    score = ("score", "--pool", "./pool", "--team")
    for path in sorted(folder.glob("report/team-*.json")):
        side.record(folder, f"score-{path.name}", *score, f"report/{path.name}", "--json")
    saved = f"written/scored.{zoo.fused_endings[0]}"
    side.record_both(folder, "score-team", *score, "report/team.json", "--save", saved)

    recommended = json.loads((folder / "report/report.json").read_text())["recommended"]
    inputs = {name: f"{name}={zoo.files()[name]}" for name in recommended["members"]}
    fuse = ("fuse", "--team", "report/team.json")
    first, second = (("--out", f"written/fused.{ending}") for ending in zoo.fused_endings)
    kaggle = ("--out", "written/kaggle.csv", "--format", "kaggle", "--threshold", "auto")
    side.record(folder, "fuse.txt", *fuse, *inputs.values(), *first)
    side.record(folder, "fuse.json", *fuse, *inputs.values(), *second, "--json")
    side.record(folder, "fuse-kaggle.txt", *fuse, *inputs.values(), *kaggle)
    if cascade_cost:
        if not recommended["stages"]:
            raise SystemExit(f"No cascade is recommended at a cost of {cascade_cost}, so none is compared.")
        first_stage = [inputs[name] for name in recommended["stages"][0]]
        side.record_both(folder, "fuse-needs", *fuse, *first_stage, "--needs", "--out", "written/hard.txt")


def use_pool(side: Side, folder: Path, zoo: Zoo) -> None:
    """The jobs that no cascade bears on."""
    side.record(folder, "import.txt", "import", "--pool", "./again", *zoo.import_arguments())
    shutil.rmtree(folder / "again")
    score = ("score", "--pool", "./pool", "--team", ",".join(list(zoo.files())[:3]))
    side.record_both(folder, "score-weighted", *score, "--calibrate", "--weights", "1,2,3")
    side.record(folder, "score-learned.json", *score, "--fusion", "learned", "--json")
    side.record_both(folder, "diversity", "diversity", "--pool", "./pool", "--max-size", 3)
    side.record(folder, "prune.txt", "prune", "--pool", "./pool", "--out", "pruned")
    small = ("--max-size", 2, "--out", "pruned-to-pairs", "--json")
    side.record(folder, "prune.json", "prune", "--pool", "./pool", *small)


def run_all_jobs(side: Side, folder: Path, zoo: Zoo, cascade_cost: float | None) -> None:
    folder.mkdir()
    choose_teams(side, folder, zoo, cascade_cost)
    use_teams(side, folder, zoo, cascade_cost)
    if not cascade_cost:
        use_pool(side, folder, zoo)


def content(path: Path) -> object:
    """A table or a document as dicts and lists, and any other file as its text."""
    if path.suffix == ".npz":
        return {name: array.tolist() for name, array in np.load(path).items()}
    if path.suffix == ".parquet":
        return json.loads(pd.read_parquet(path).to_json(orient="records", double_precision=15))
    if path.suffix == ".csv":
        return pd.read_csv(path, dtype=str, keep_default_na=False).to_dict("split", index=False)
    text = path.read_text()
    return json.loads(text) if path.suffix == ".json" else IGNORED_TEXT.sub("", text)


def differing_fields(old: object, new: object, field: str = "") -> Iterator[tuple[str, str]]:
    """Each field that is gone, new or changed, with how. Rows of a list share their fields' names."""
    if isinstance(old, dict) and isinstance(new, dict):
        yield from ((f"{field}.{key}", "is gone") for key in old if key not in new)
        yield from ((f"{field}.{key}", "is new") for key in new if key not in old)
        for key in old:
            if key in new and key not in IGNORED_FIELDS:
                yield from differing_fields(old[key], new[key], f"{field}.{key}")
    elif isinstance(old, list) and isinstance(new, list):
        if len(old) != len(new):
            yield field, f"had {len(old)} entries, has {len(new)}"
        for before, after in zip(old, new, strict=False):
            yield from differing_fields(before, after, f"{field}[]")
    elif repr(old) != repr(new):  # which also tells 1 from 1.0 and from True
        yield field, f"was {old!r:.80}, is {new!r:.80}"


def differences(old: Path, new: Path) -> list[str]:
    if not (old.exists() and new.exists()):
        return ["the file is gone" if old.exists() else "the file is new"]
    if old.read_bytes() == new.read_bytes():
        return []
    before, after = content(old), content(new)
    if isinstance(before, str) and isinstance(after, str):
        lines = difflib.unified_diff(before.splitlines(), after.splitlines(), n=0, lineterm="")
        return [line[:200] for line in list(lines)[2:] if not line.startswith("@@")]
    by_field: dict[str, list[str]] = {}
    for field, change in differing_fields(before, after):
        by_field.setdefault(field, []).append(change)
    found = [f"{field} {changes[0]} ({len(changes)} in all)" for field, changes in by_field.items()]
    # A team file is known by its hash, so its bytes count.
    is_team_file = old.match("report/team*.json")
    return found or (["the fields are equal, but the bytes are not"] if is_team_file else [])


def files_in(folder: Path) -> set[Path]:
    return {path.relative_to(folder) for path in folder.rglob("*") if path.is_file()}


def compare(title: str, old: Path, new: Path, files: set[Path]) -> bool:
    """Print what differs, and return whether all is equal."""
    differing = {file: found for file in sorted(files) if (found := differences(old / file, new / file))}
    print(f"{title}: {len(files) - len(differing)} of {len(files)} files are equal", flush=True)
    for file, found in differing.items():
        is_text = file.suffix in (".txt", ".stderr", ".html")
        listed = found[:LISTED_PER_FILE] if is_text else found
        print(f"  {file}", *listed, sep="\n    ")
        if len(listed) < len(found):
            print(f"    and {len(found) - len(listed)} more lines")
    return not differing


def same_output(name: str, release: Side, keep: Path | None) -> bool:
    with tempfile.TemporaryDirectory() as temporary:
        old, new, reopened = (Path(temporary).resolve() / side for side in ("old", "new", "mix"))
        if keep and (keep / name).exists():
            old = keep / name
        else:
            run_all_jobs(release, old, *COMPARISONS[name])
            if keep:
                shutil.copytree(old, keep / name)
        run_all_jobs(THIS_CHECKOUT, new, *COMPARISONS[name])
        is_equal = compare(name, old, new, files_in(old) | files_in(new))

        for inputs in ("pool", "report"):
            shutil.copytree(old / inputs, reopened / inputs)
        use_teams(THIS_CHECKOUT, reopened, *COMPARISONS[name])
        title = f"{name}, from the release's pool and teams"
        return compare(title, old, reopened, files_in(reopened)) and is_equal


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parts = list(COMPARISONS)
    parser.add_argument("release", type=Path, help="The select-team of the earlier release.")
    parser.add_argument("parts", nargs="*", help=f"Of {', '.join(parts)}. By default all.")
    parser.add_argument("--keep", type=Path, help="Keep the release's outputs here, and use those it has.")
    options = parser.parse_intermixed_args()
    if not set(options.parts) <= set(parts):
        parser.error(f"Choose from: {' '.join(parts)}")
    release, all_equal = Side([str(options.release.absolute())]), True
    for part in options.parts or COMPARISONS:
        all_equal &= same_output(part, release, options.keep)
    sys.exit(0 if all_equal else 1)


if __name__ == "__main__":
    main()
