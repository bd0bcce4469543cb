"""``run`` and ``predict`` for classifiers."""

import gzip

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from heterobust_select import InputError, Pool, Team, predict_files, run_model
from heterobust_select.pool.stored import stored_pool
from tests.classification.teams import team_of
from tests.helpers.running import file_size_limit

COLOURS = ["red", "green", "blue"]
FACTORY = """
class Channels:
    def __init__(self, order, power):
        self.order, self.power = order, power
        self.classes = [["red", "green", "blue"][i] for i in order]

    def classify(self, images):
        means = [image[:, :8].mean(axis=(0, 1))[self.order] ** self.power for image in images]
        return [values / values.sum() for values in means]

def plain(): return Channels([0, 1, 2], 1)
def sharp(): return Channels([2, 0, 1], 3)

class Logits(Channels):
    def classify(self, images): return [[-1, 2, 3]] * len(images)

def logits(): return Logits([0, 1, 2], 1)

class boxes:
    classes = ["red"]
    def detect(self, images): return [([], [], [])] * len(images)
"""


@pytest.fixture
def pictures(tmp_path):
    """A folder for each colour, and each image's pixels by its name in it."""
    random, pixels = np.random.default_rng(0), {}
    for i in range(12):
        name = f"{COLOURS[i % 3]}/{i // 3}.png"
        pixels[name] = random.integers(0, 128, (24, 32, 3), np.uint8) + np.uint8(100) * (
            np.arange(3) == i % 3
        )
        (tmp_path / "val" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels[name]).save(tmp_path / "val" / name)
    (tmp_path / "models.py").write_text(FACTORY)
    return pixels


def shares(image, power=1):
    """In the pool's order: blue, green, red."""
    means = image[:, :8].mean(axis=(0, 1))[::-1] ** power
    return means / means.sum()


def test_factories_run_into_a_pool_and_as_a_team(pictures, cli, tmp_path):
    models = ["--model", "a=models.py:plain", "--model", "b=models.py:sharp"]
    rows = cli("run", "--pool", "p", "--truth", "val", *models, "--flip", "--json").json["models"]
    assert [(row["value"], row["map"], row["images"]) for row in rows] == [(100, None, 12)] * 4
    assert "Accuracy" in cli("run", "--pool", "p", "--images", "val", *models, "--corrupt", "noise:40").out
    pool = stored_pool("p")
    images = [pictures[name] for name in pool.truth.image_ids]
    a, b = (np.array([shares(image, power) for image in images]) for power in (1, 3))
    np.testing.assert_allclose(pool.outputs("b").probabilities, b, atol=1e-6)
    flipped = np.array([shares(image[:, ::-1]) for image in images])
    np.testing.assert_allclose(pool.outputs("a-flip").probabilities, flipped, atol=1e-6)
    assert not np.allclose(pool.outputs("a", pool.conditions[1]).probabilities, a, atol=1e-3)

    team_of(pool, ["a-flip", "b"]).save("team.json")
    with pytest.raises(InputError, match="trust"):
        Team.load("team.json").predict(images[0])
    fused = Team.load("team.json", trust_code=True).predict(images, batch_size=5)
    np.testing.assert_allclose([one.probabilities[0] for one in fused], (flipped + b) / 2, atol=1e-6)
    by_function = Team.load("team.json", models={"a-flip": lambda x: shares(x)[::-1]}, trust_code=True)
    np.testing.assert_allclose(
        by_function.predict(images[3]).probabilities, fused[3].probabilities, atol=1e-6
    )

    (tmp_path / "val" / "broken.png").write_bytes(b"no image")
    predict = ["predict", "--team", "team.json", "val", "--trust-code", "--out", "out.csv"]
    result = cli(*predict, "--json").json
    assert (result["images"], result["calls"], list(result["skipped"])) == (
        12,
        {"a-flip": 12, "b": 12},
        ["broken.png"],
    )
    table = pd.read_csv("out.csv")
    assert table["label"].tolist() == [name.partition("/")[0] for name in table["file_name"]]
    for more in (["--draw", "drawn"], ["--threshold", "0.5"]):
        assert "does not apply" in cli(*predict, *more).err


@pytest.mark.parametrize("is_there", [False, True], ids=["new", "existing"])
def test_predict_files_writes_a_compressed_table(pictures, tmp_path, is_there):
    run_model(
        tmp_path / "p", "a", f"{tmp_path}/models.py:plain", images=tmp_path / "val", truth=tmp_path / "val"
    )
    team = team_of(stored_pool(tmp_path / "p"), "a")
    (tmp_path / "out").mkdir()
    out, models = tmp_path / "out/out.csv.gz", {"a": f"{tmp_path}/models.py:plain"}
    if is_there:
        out.write_bytes(gzip.compress(b"earlier"))
    assert predict_files(team, tmp_path / "val", out, models=models).images == len(pictures)
    assert list(out.parent.iterdir()) == [out]
    table = pd.read_csv(out, compression="gzip").set_index("file_name")
    assert table["label"].to_dict() == {name: name.partition("/")[0] for name in pictures}
    expected = {name: shares(image).max() for name, image in pictures.items()}
    assert table["confidence"].to_dict() == pytest.approx(expected, abs=1e-4)


def test_arrays_grow_as_lines_and_keep_every_digit(pictures, tmp_path):
    spec = f"{tmp_path}/models.py:plain"
    run_model(tmp_path / "p", "a", spec, images=tmp_path / "val", truth=tmp_path / "val")
    team, out = team_of(stored_pool(tmp_path / "p"), "a").with_models({"a": spec}), tmp_path / "out.npz"
    expected = np.vstack([fused.probabilities for fused in team.predict(tmp_path / "val")])
    with file_size_limit(600), pytest.raises(InputError, match=r"are in .*out.partial.npz.jsonl"):
        predict_files(team, tmp_path / "val", out)
    kept = pd.read_json(tmp_path / "out.partial.npz.jsonl", lines=True)
    np.testing.assert_allclose(kept.probs.tolist(), expected[: len(kept)])
    predict_files(team, tmp_path / "val", out)
    np.testing.assert_array_equal(np.load(out)["probs"], expected, strict=True)
    assert list(tmp_path.glob("out*")) == [out]


def test_an_imported_member_is_cut_down_to_the_form_it_was_imported_in(pictures, tmp_path):
    pool = Pool.create(None, tmp_path / "val")
    pool.add("a", {name: name.partition("/")[0] for name in pictures})
    team = team_of(stored_pool(pool), "a").with_models({"a": f"{tmp_path}/models.py:sharp"})
    fused = team.predict(pictures["red/0.png"])
    assert (fused.names, fused.labels.tolist(), fused.confidence) == (["red"], [2], None)


def test_a_model_of_the_wrong_kind_is_refused(pictures, cli, tmp_path):
    pd.DataFrame({"file": list(pictures), "label": "red", "x1": 0, "y1": 0, "x2": 5, "y2": 5}).to_csv(
        "boxes.csv"
    )
    pd.DataFrame({"file": list(pictures), "label": ["hen", "fox"] * 6}).to_csv("other.csv")
    for truth, factory, words in (
        ("val", "boxes", "gives boxes"),
        ("val", "logits", "Apply a softmax"),
        ("boxes.csv", "plain", "is a classifier"),
        ("other.csv", "plain", "--class-names"),
    ):
        result = cli(
            "run", "--pool", "p", "--truth", truth, "--images", "val", "--model", f"models.py:{factory}"
        )
        assert result.code == 2 and words in result.err


@pytest.mark.torch
@pytest.mark.parametrize("truth_has", ["names", "numbers"])
def test_resnet_50_gives_transformers_own_probabilities(pictures, tmp_path, truth_has):
    torch, hf = pytest.importorskip("torch"), pytest.importorskip("transformers")
    name = "microsoft/resnet-50"
    try:
        model, processor = (
            hf.AutoModelForImageClassification.from_pretrained(name),
            hf.AutoImageProcessor.from_pretrained(name),
        )
    except OSError as error:
        pytest.skip(f"needs {name}: {error}")
    files, numbers = list(pictures)[:3], [0, 281, 517]
    with torch.no_grad():
        inputs = processor([Image.open(tmp_path / "val" / file) for file in files], return_tensors="pt")
        expected = model(**inputs).logits.softmax(1).numpy()
    # A first synonym, a name in another case, and one that ImageNet has twice.
    truth = pd.DataFrame({"file": files, "label": numbers, "name": ["tench", "Tabby Cat", "crane"]})
    truth.drop(columns=[] if truth_has == "names" else "name").to_csv(tmp_path / "truth.csv")
    run_model(
        tmp_path / "pool",
        "r",
        f"hf:{name}",
        images=tmp_path / "val",
        truth=tmp_path / "truth.csv",
        limit=3,
        progress=True,
    )

    pool = stored_pool(tmp_path / "pool")
    team = team_of(pool, "r")
    columns = team._deployed.member("r").columns
    assert pool.truth.class_ids[columns].tolist() == list(range(1000))
    stored = pool.outputs("r").probabilities[pool.truth.image]
    predicted = np.vstack([one.probabilities for one in team.predict([tmp_path / "val" / f for f in files])])
    np.testing.assert_allclose(stored, expected, atol=1e-5, rtol=1e-3)
    np.testing.assert_allclose(predicted, expected, atol=1e-5, rtol=1e-3)


@pytest.mark.torch
@pytest.mark.parametrize(
    ("label", "problem", "classes"),
    [
        ("LABEL_0", None, ["0", "1"]),
        ("LABEL_0", "multi_label_classification", ["healthy", "ill"]),
        ("cat", None, ["dog", "cat"]),
    ],
)
def test_one_logit_gives_the_sigmoid_of_transformers_pipeline(pictures, tmp_path, label, problem, classes):
    torch, hf = pytest.importorskip("torch"), pytest.importorskip("transformers")
    torch.manual_seed(0)
    config = hf.ResNetConfig(hidden_sizes=[8], depths=[1], id2label={0: label}, problem_type=problem)
    module = hf.ResNetForImageClassification(config).eval()
    processor = hf.ConvNextImageProcessor(size={"shortest_edge": 32})
    for part in (module, processor):
        part.save_pretrained(tmp_path / "model")
    paths = [tmp_path / "val" / name for name in pictures]
    pipeline = hf.pipeline("image-classification", module, image_processor=processor, device="cpu")
    expected = [pipeline(Image.open(path))[0]["score"] for path in paths]
    pd.DataFrame({"file": list(pictures), "label": classes * 6}).to_csv(tmp_path / "truth.csv", index=False)

    arguments = tmp_path / "pool", "m", f"hf:{tmp_path / 'model'}"
    options = {"images": tmp_path / "val", "truth": tmp_path / "truth.csv"}
    if label in classes:
        with pytest.raises(InputError, match=r"lacks.*dog.*non-cat.*class_names"):
            run_model(*arguments, **options)
        options["class_names"] = classes
    run_model(*arguments, **options)
    pool = stored_pool(tmp_path / "pool")
    positive = list(pool.truth.class_names).index(classes[1])
    predicted = [one.probabilities[0, positive] for one in team_of(pool, "m").predict(paths)]
    assert predicted == pytest.approx(expected, abs=1e-4) and max(expected) < 0.99
