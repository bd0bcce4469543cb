"""A small seeded zoo for each task, behind one interface. Another task needs a class in ``SCENARIOS``.

Whatever the task, an *answer* is what a team says about one image, as a 2-D array.
"""

import copy
import json
from abc import ABC, abstractmethod
from functools import partial

import numpy as np
import pandas as pd
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from tests.helpers import cases, zoo

COSTS = {"large": 40, "medium": 20, "small": 10, "tiny": 5}
MEMBERS = ["large", "medium", "small"]
#: Keywords of ``select_team``. No fixed team of the members can afford the limit, so that gives a cascade.
KINDS = {
    "fixed": {"require": MEMBERS, "max_size": 3, "fusion": "learned"},
    "cascade": {"require": MEMBERS, "max_size": 3, "cascade": True, "max_cost": 50},
}
IMAGES = 240
SIDE = 400

FACTORY = """
OUTPUTS = {outputs!r}


class Model:
    classes = {classes!r}

    def {method}(self, images):
        return [OUTPUTS[image[0, 0, 0]] for image in images]
"""


class Scenario(ABC):
    """The truth and four models' outputs. Each picture's colour is its place in ``images``.

    Attributes:
        images, classes: The truth's image ids, and its class names by id.
        method: What a factory's object is called by.
        ending: Of the files of outputs.
    """

    task: str
    method: str
    ending: str
    images: list[int]
    classes: dict[int, str]

    @abstractmethod
    def write_truth(self, folder):
        """Returns the path."""

    @abstractmethod
    def output(self, model, image):
        """What ``Team.fuse`` takes, as lists."""

    @abstractmethod
    def write_outputs(self, path, outputs):
        """Write a model's outputs, given by image id, as ``import`` and ``fuse`` read them."""

    @abstractmethod
    def answer(self, fused):
        """From what ``Team.fuse`` returns."""

    @abstractmethod
    def read_answers(self, path):
        """From a fused file, by image id."""

    @abstractmethod
    def measure(self, path, images):
        """The default metric of a fused file on these images, worked out without the package."""

    def outputs(self, models, image):
        return {model: self.output(model, image) for model in models}

    def write_files(self, folder, models, images=None):
        folder.mkdir(exist_ok=True)
        paths = {model: folder / f"{model}{self.ending}" for model in models}
        for model, path in paths.items():
            self.write_outputs(path, {image: self.output(model, image) for image in images or self.images})
        return paths

    def write_pictures(self, folder, images):
        folder.mkdir()
        for image in images:
            Image.new("RGB", (SIDE, SIDE), (self.images.index(image), 0, 0)).save(folder / f"{image}.png")
        return folder

    def functions(self, models):
        """Each model as a plain function of a picture."""
        return {model: partial(self._output_on, model) for model in models}

    def write_factory(self, folder, model):
        """Returns the model's spec."""
        outputs = [self.output(model, image) for image in self.images]
        path = folder / f"{model}.py"
        path.write_text(FACTORY.format(outputs=outputs, classes=self.classes, method=self.method))
        return f"{path}:Model"

    def _output_on(self, model, picture):
        return self.output(model, self.images[picture[0, 0, 0]])


class Detection(Scenario):
    task, method, ending = "detection", "detect", ".json"
    classes = cases.CLASSES

    def __init__(self):
        self.truth = cases.coco_truth(0, images=IMAGES, span=SIDE - 100)
        self.images = [image["id"] for image in self.truth["images"]]
        self._rows = {(model, image): [] for model in COSTS for image in self.images}
        for model, rows in cases.zoo(self.truth, list(COSTS)).items():
            for row in rows:
                self._rows[model, row["image_id"]].append(row)

    def write_truth(self, folder):
        return cases.write_json(folder / "truth.json", self.truth)

    def output(self, model, image):
        rows = self._rows[model, image]
        corners = [[x, y, x + w, y + h] for x, y, w, h in (row["bbox"] for row in rows)]
        boxes = np.clip(corners, 0, SIDE).round(2).tolist()
        return boxes, [row["score"] for row in rows], [row["category_id"] for row in rows]

    def write_outputs(self, path, outputs):
        rows = [
            {"image_id": image, "category_id": label, "bbox": [x1, y1, x2 - x1, y2 - y1], "score": score}
            for image, output in outputs.items()
            for (x1, y1, x2, y2), score, label in zip(*output, strict=True)
        ]
        cases.write_json(path, rows)

    def answer(self, fused):
        boxes, scores, labels = fused
        assert fused.names == [self.classes[label] for label in labels]
        return _in_order(np.column_stack([boxes, labels, scores]))

    def read_answers(self, path):
        rows = {}
        for row in json.loads(path.read_text()):
            x, y, w, h = row["bbox"]
            rows.setdefault(row["image_id"], []).append(
                [x, y, x + w, y + h, row["category_id"], row["score"]]
            )
        return {image: _in_order(np.array(own)) for image, own in rows.items()}

    def measure(self, path, images):
        truth = COCO()
        truth.dataset = {"info": {}, **copy.deepcopy(self.truth)}
        truth.createIndex()
        evaluation = COCOeval(truth, truth.loadRes(str(path)), "bbox")
        evaluation.params.imgIds = images
        evaluation.evaluate()
        evaluation.accumulate()
        evaluation.summarize()
        return 100 * evaluation.stats[0]


def _in_order(rows):
    """By place, since scores may tie."""
    return rows[np.lexsort(rows.round(1).T)]


class Classification(Scenario):
    task, method, ending = "classification", "classify", ".csv"

    def __init__(self):
        self.classes = dict(enumerate(zoo.NAMES))
        self.images = (5 * np.random.default_rng(0).permutation(IMAGES) + 1).tolist()
        true = zoo.TRUE[:IMAGES]
        self._true = pd.Series(true, self.images)
        self._probabilities = {
            model: zoo.probabilities(seed, true=true, skill=2 - seed / 5) for seed, model in enumerate(COSTS)
        }

    def write_truth(self, folder):
        truth = pd.DataFrame({"label": self._true, "name": self._true.map(self.classes)})
        truth.to_csv(folder / "truth.csv", index_label="image_id")
        return folder / "truth.csv"

    def output(self, model, image):
        return self._probabilities[model][self.images.index(image)].tolist()

    def write_outputs(self, path, outputs):
        pd.DataFrame.from_dict(outputs, "index", columns=zoo.NAMES).to_csv(path, index_label="image_id")

    def answer(self, fused):
        assert fused.names == [self.classes[label] for label in fused.labels]
        return np.column_stack([fused.labels, fused.confidence])

    def read_answers(self, path):
        rows = pd.read_csv(path).itertuples()
        return {row.image_id: np.array([[row.class_id, row.confidence]]) for row in rows}

    def measure(self, path, images):
        predicted = pd.read_csv(path, index_col="image_id").class_id
        return 100 * np.mean(predicted[images] == self._true[images])


SCENARIOS = {scenario.task: scenario for scenario in (Detection, Classification)}
