"""One classifier's outputs, in any headings, order, rounding and class names, read alike or are refused."""

import os
import random
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, fuse_files, import_files
from heterobust_select.data.progress import SILENT
from heterobust_select.pool.stored import stored_pool
from tests.classification.teams import team_of
from tests.helpers import zoo

TABLES = int(os.environ.get("HETEROBUST_TEST_TABLES", "120"))
IMAGES = 60
NAMES = [
    ["pear", "fig", "lime", "apple", "plum"],
    ["0", "1", "2", "3", "4"],
    ["1", "2", "3", "4", "5"],
    ["7", "30", "100", "42", "9"],
    ["01", "02", "10", "11", "20"],
    ["01", "1", "2", "02", "3"],
    ["Aa", "AA", "aa", "Bb", "BB"],
    ["no finding", "grade 1", "grade 2", "grade 3", "grade 4"],
]
OF_IMAGE = ["image_id", "id", "filename", "patientId", "StudyUID", ""]
OF_CLASS = ["{}", "{}", "prob_{}", "p_{}", "{}_prob", "P({})", "oof_{}"]
OF_ONE = ["prob", "probability", "score", "confidence", "oof", "y_prob", "pred_proba", "prob_{}", "{}"]
OF_TRUTH = ["label", "target", "y_true", "class", "grade", "true_label", "diagnosis"]
OF_PREDICTION = ["prediction", "pred", "y_pred", "guess", "label", "pred_class"]


class Case(NamedTuple):
    """``columns`` says what the table's columns are, and ``probabilities`` what its rounded numbers mean."""

    truth: pd.DataFrame
    table: pd.DataFrame
    columns: dict
    probabilities: pd.DataFrame


def random_case(seed):
    rng = random.Random(seed)
    names = rng.choice(NAMES)[: rng.choice([2, 2, 3, 5])]
    true = np.array(rng.sample(range(IMAGES), IMAGES)) % len(names)
    spelling = rng.choice(["im{}", "{}.png", "{}"])
    ids = [spelling.format(i + 100) for i in range(IMAGES)]
    exact = zoo.probabilities(seed, true=true, classes=len(names), skill=1.5)
    values = exact.round(rng.choice([2, 3, 4, 16]))
    if len(names) == 2 and rng.random() < 0.6:
        values[:, 0] = 1 - values[:, 1]
        # Only names that sort like the classes say which of two is the second.
        is_second = names[1] == max(
            names, key=lambda name: (len(name), name) if name.isdigit() else (0, name)
        )
        heading = rng.choice(OF_ONE if is_second and names[0] != "01" else ["prob_{}"]).format(names[1])
        shares = {heading: values[:, 1]}
    else:
        manner = rng.choice(OF_CLASS)
        shares = {manner.format(name): values[:, i] for i, name in enumerate(names)}
    image = rng.choice(OF_IMAGE)
    cells = {image: ids, **shares}
    if rng.random() < 0.5:
        cells[rng.choice(OF_TRUTH)] = np.array(names)[true]
    if rng.random() < 0.4:
        cells.setdefault(rng.choice(OF_PREDICTION), np.array(names)[values.argmax(axis=1)])
    if rng.random() < 0.4:
        cells[rng.choice(["fold", "fold_id", "site"])] = np.arange(IMAGES) % 2
    if rng.random() < 0.2:
        cells[rng.choice(["loss", "seconds"])] = np.linspace(0.2, 3, IMAGES)
    order = rng.sample(list(cells)[1:], len(cells) - 1)
    order.insert(rng.choice([0, 0, len(order)]) if image else 0, image)
    return Case(
        truth=pd.DataFrame({"image_id": ids, "label": np.array(names)[true]}),
        table=pd.DataFrame(cells)[order].sample(frac=1, random_state=seed),
        columns={"probability": list(shares)} | ({"image": image} if image else {}),
        probabilities=pd.DataFrame(values / values.sum(axis=1, keepdims=True), ids, names),
    )


def figures(probabilities, truth):
    """The accuracy, in which a tie counts as right, and the log loss."""
    own = np.array([probabilities.at[image, label] for image, label in truth.to_numpy()])
    top = probabilities.loc[truth["image_id"]].max(axis=1).to_numpy()
    return np.mean(own >= top - 1e-9), -np.log(np.maximum(own, 1e-4)).mean()


@pytest.mark.parametrize("seed", range(TABLES))
def test_a_table_is_read_rightly_or_refused_with_a_way_in(tmp_path, seed, record_property):
    case, file = random_case(seed), tmp_path / ("m.csv" if seed % 4 else "m.parquet")
    (case.table.to_csv if seed % 4 else case.table.to_parquet)(file, index=False)
    try:
        import_files(tmp_path / "p", case.truth, {"m": file}, progress=SILENT)
    except InputError as error:
        refusal = error.command_line_message
        record_property("refusal", refusal)
        assert "--columns" in refusal
        import_files(tmp_path / "p", case.truth, {"m": file}, columns=case.columns, progress=SILENT)
    pool, expected = stored_pool(tmp_path / "p"), figures(case.probabilities, case.truth)
    stored = pd.DataFrame(pool.outputs("m").probabilities, pool.truth.image_ids, pool.truth.class_names)
    assert figures(stored, case.truth) == pytest.approx(expected, abs=1e-3)

    fuse_files(team_of(pool, ["m"]), {"m": file}, tmp_path / "fused.npz", progress=SILENT)
    with np.load(tmp_path / "fused.npz") as fused:
        deployed = pd.DataFrame(fused["probs"], fused["ids"], fused["classes"])
    assert figures(deployed, case.truth) == pytest.approx(expected, abs=1e-3)
