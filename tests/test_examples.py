"""Every public function and class explains itself, and the example in its docstring is true."""

import doctest
import inspect
import json
import shutil
from typing import Any

import numpy as np
import pytest
from PIL import Image

import heterobust_select
from heterobust_select import plots, prune_pool, run_models, score_team, select_team

EXPORTED = {name: getattr(heterobust_select, name) for name in heterobust_select.__all__}
PUBLIC = {name: value for name, value in EXPORTED.items() if callable(value)}
PUBLIC |= {f"plots.{name}": getattr(plots, name) for name in plots.__all__}
NEED_TORCH = ("attack_model", "measure_vulnerability")

# It finds the one bright square of an image.
DETECTOR = """
import numpy as np

class Detector:
    classes = ["car"]

    def detect(self, images):
        squares = (np.argwhere(image[..., 0] > 128)[:, ::-1] for image in images)
        return [([[*xy.min(0), *xy.max(0) + 1]], [0.9], [0]) for xy in squares]

    def loss(self, image, boxes, labels):
        return image.square().mean()

def load():
    return Detector()
"""


def methods(kind):
    members = (vars(kind)[name] for name in vars(kind) if not name.startswith("_"))
    unwrapped = (getattr(m, "fget", getattr(m, "func", getattr(m, "__func__", m))) for m in members)
    return [member for member in unwrapped if inspect.isfunction(member)]


@pytest.fixture(scope="module")
def sample(tmp_path_factory):
    """A folder with the files that the examples name, and with the pool ``zoo`` in ``pools``."""
    folder = tmp_path_factory.mktemp("examples")
    (folder / "images").mkdir()
    images, objects = [], []
    for number in range(1, 13):
        pixels = np.zeros((64, 64, 3), np.uint8)
        pixels[10:40, number : number + 30] = 255
        Image.fromarray(pixels).save(folder / f"images/{number}.png")
        images.append({"id": number, "file_name": f"{number}.png", "width": 64, "height": 64})
        objects.append({"id": number, "image_id": number, "category_id": 0, "bbox": [number, 10, 30, 30]})
    truth = {"images": images, "annotations": objects, "categories": [{"id": 0, "name": "car"}]}
    (folder / "truth.json").write_text(json.dumps(truth))
    (folder / "detector.py").write_text(DETECTOR)

    pool, spec = folder / "pools/zoo", f"{folder / 'detector.py'}:load"
    run_models(pool, {"a": spec, "b": spec}, images=folder / "images", truth=folder / "truth.json")
    select_team(pool, require=["a", "b"], fusion="consensus", tune=False).team.save(folder / "team.json")
    for name in "ab":
        score_team(pool, [name], save=folder / f"{name}.json")
    return folder


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    """What the examples of the plots draw."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("HETEROBUST_CACHE", str(tmp_path_factory.mktemp("no-pools")))
        return {
            "result": select_team("coco", max_size=2, tune=False),
            "pruning": prune_pool("coco", max_size=2),
        }


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=pytest.mark.torch if name in NEED_TORCH else pytest.mark.slow)
        for name in PUBLIC
    ],
)
def test_the_example_gives_what_it_shows(name, sample, request, tmp_path, monkeypatch):
    shutil.copytree(sample, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HETEROBUST_CACHE", str(tmp_path / "pools"))
    names = EXPORTED | (request.getfixturevalue("results") if name.startswith("plots.") else {})
    example = doctest.DocTestParser().get_doctest(inspect.getdoc(PUBLIC[name]), names, name, None, 0)
    failed, attempted = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS).run(example)
    assert attempted > 0 and failed == 0


@pytest.mark.parametrize("name", PUBLIC)
def test_it_says_what_it_is_and_what_it_returns(name):
    value = PUBLIC[name]
    functions = methods(value) if inspect.isclass(value) else [value]
    for documented in (value, *functions):
        first_line = (documented.__doc__ or "").partition("\n")[0]
        assert first_line.strip(), f"{documented.__qualname__} has no summary"
    for function in functions:
        assert function.__annotations__.get("return", Any) not in (Any, "Any"), function.__qualname__
