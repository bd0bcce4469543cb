"""A submission has the form of its sample."""

import io
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, fuse_files, import_files
from heterobust_select.pool.stored import stored_pool
from tests.classification.teams import team_of

TREES = ["birch", "cedar", "elm"]
IDS = ["-aB3x", "+1", "007", "@home"]
RIGHT = {
    2: np.array([[0.85, 0.15], [0.75, 0.25], [0.65, 0.35], [0.15, 0.85]]),
    3: np.array([[0.65, 0.25, 0.1], [0.1, 0.8, 0.1], [0.2, 0.2, 0.6], [0.3, 0.45, 0.25]]),
}


@pytest.fixture
def submit(tmp_path, monkeypatch):
    """Fuses two members whose mean is ``RIGHT``. Gives the submission as text by heading, and the notices."""
    monkeypatch.chdir(tmp_path)

    def run(names, header, cells):
        right = RIGHT[len(names)]
        shift = np.r_[0.05, -0.05, [0] * (len(names) - 2)]
        outputs = {"a": right + shift, "b": right - shift}
        numbers = np.arange(len(IDS)) % len(names)
        with warnings.catch_warnings(action="ignore"):
            import_files("./p", pd.DataFrame({"label": numbers, "name": np.array(names)[numbers]}), outputs)
        for name, values in outputs.items():
            np.save(name, values)
        Path("sample.csv").write_text("\n".join([header, *(cells.format(image) for image in IDS)]))
        team, files = team_of(stored_pool("./p"), "ab"), {"a": "a.npy", "b": "b.npy"}
        with warnings.catch_warnings(record=True, action="always") as notices:
            fuse_files(team, files, "s.csv", format="kaggle", ids="sample.csv")
        table = pd.read_csv(io.StringIO(Path("s.csv").read_text()), dtype=str)
        assert table.iloc[:, 0].tolist() == IDS
        return table, " ".join(str(notice.message) for notice in notices)

    return run


@pytest.mark.parametrize(
    ("header", "cells", "classes"),
    [
        ("image_id,birch,cedar,elm", "{},0.33,0.33,0.33", [0, 1, 2]),
        ("id,Elm,Birch,Cedar", "{},0,0,0", [2, 0, 1]),
        ("img,c0,c1,c2", "{},0.1,0.1,0.1", [0, 1, 2]),
        ("id,prob_elm,prob_cedar,prob_birch", "{},1,0,0", [2, 1, 0]),
        ("image_id,2,1,0", "{},0.1,0.1,0.1", [2, 1, 0]),
        ("image_id,cedar,elm", "{},0.5,0.5", [1, 2]),
        ("image_id,elm", "{},0", [2]),
    ],
)
def test_a_column_for_each_class_gets_its_probability(submit, header, cells, classes):
    table, notices = submit(TREES, header, cells)
    assert (list(table), notices) == (header.split(","), "")
    np.testing.assert_allclose(table.iloc[:, 1:].astype(float), RIGHT[3][:, classes], atol=1e-6)


@pytest.mark.parametrize("cell", ["0.5", "0.0", "1e-3"])
@pytest.mark.parametrize(("names", "notice"), [(["0", "1"], ""), (["cat", "dog"], "probability of 'dog'")])
def test_a_decimal_for_two_classes_is_the_probability_of_the_second(submit, names, notice, cell):
    table, notices = submit(names, "image_id,target", "{}," + cell)
    assert table.target.astype(float).tolist() == pytest.approx([0.15, 0.25, 0.35, 0.85])
    assert notice in notices and bool(notice) == bool(notices)


@pytest.mark.parametrize(
    ("names", "header", "cells", "expected", "notice"),
    [
        (["0", "1"], "id,target", "{},0", ["0", "0", "0", "1"], "put 0.5"),
        (["-ve", "+ve"], "id,result", "{},-ve", ["-ve", "-ve", "-ve", "+ve"], ""),
        (["=A1()", "b"], "id,result", "{},b", ["'=A1()"] * 3 + ["b"], ""),
        (TREES, "id,tree", "{},elm", ["birch", "cedar", "elm", "cedar"], ""),
        (TREES, "id,tree", "{},0 1 2", ["0", "1", "2", "1"], ""),
        (TREES, ",image_id,tree", "7,{},2", ["0", "1", "2", "1"], ""),
        (TREES, "image_id,width,height", "{},640,480", ["0", "1", "2", "1"], "only gives the ids"),
    ],
)
def test_other_samples_get_the_likeliest_class(submit, names, header, cells, expected, notice):
    table, notices = submit(names, header, cells)
    assert (table.shape[1], table.iloc[:, 1].tolist()) == (2, expected)
    assert notice in notices and bool(notice) == bool(notices)


@pytest.mark.parametrize(
    ("header", "cells", "cause"),
    [
        ("image_id,birch,cedar,oak", "{},0.3,0.3,0.3", "columns oak do not fit"),
        ("image_id,class_1,class_2,class_3", "{},0,0,0", "columns class_3 do not fit"),
        ("image_id,x,y,z", "{},0.3,0.3,0.3", "columns x, y, z do not fit"),
        ("image_id,target", "{},0.5", "head the column with its name"),
    ],
)
def test_probabilities_of_unknown_classes_are_refused(submit, header, cells, cause):
    with pytest.raises(InputError, match=cause):
        submit(TREES, header, cells)
    assert not Path("s.csv").exists()
