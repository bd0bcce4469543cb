"""A row of totals below a table is no image, class or box."""

import pandas as pd
import pytest

from heterobust_select import InputError, Pool, import_files
from heterobust_select.pool.stored import stored_pool

NAMED = "image_id,label\na,cat\nb,dog\nc,cat\n"
NUMBERED = "image_id,label\n1,0\n2,1\n3,1\n"
BOXES = "image_id,label,x1,y1,x2,y2\na,cat,0,0,9,9\nb,dog,5,5,20,20\n"


@pytest.fixture
def read(tmp_path):
    def import_truth(text, **options):
        (tmp_path / "truth.csv").write_text(text, encoding="utf-8")
        imported = import_files(tmp_path / "pool", tmp_path / "truth.csv", **options)
        labels = stored_pool(tmp_path / "pool").truth
        skipped = {entry.reason: entry.names for entry in imported.truth.skipped}
        return (labels.image_ids, labels.class_names, labels.label.tolist()), skipped.get("rows of totals")

    return import_truth


@pytest.mark.parametrize(
    ("clean", "below"),
    [
        (NAMED, "Total,3"),
        (NAMED, "TOTAL:,"),
        (NAMED, ",Total"),
        (NAMED, "Total: 3,"),
        (NAMED, "Grand Total,3 images"),
        (NUMBERED, "Total,2"),
        (NUMBERED, "Sum,2\nMean,0.67"),
        (NUMBERED.replace(",", ";"), "Ergebnis;2"),
        ("fold,image_id,label\n0,a,cat\n1,b,dog\n", "Total,2,2"),
        ("photo,label\na,cat\nb,dog\n", "Total,2"),
        (BOXES, "Total,,,,,"),
        (BOXES, "Total,2,5,5,29,29"),
    ],
)
def test_totals_are_skipped_and_named(read, clean, below):
    expected, skipped = read(clean)
    assert skipped is None
    first = clean.count("\n") + 1
    assert read(clean + below) == (expected, [f"line {first + i}" for i in range(below.count("\n") + 1)])


@pytest.mark.parametrize("table", ["label\ncat\ndog\ncat\nTotal", NAMED + "3,Total", "label\n0\n1\nTotal: 2"])
def test_a_total_in_the_column_of_classes_is_refused(read, table):
    with pytest.raises(
        InputError, match=rf"line {table.count(chr(10)) + 1}: 'Total.*row of totals.*class_names"
    ):
        read(table)


@pytest.mark.parametrize(
    ("table", "options"),
    [
        (NAMED + "d,total\ne,total", {}),
        (NAMED + "d,total", {"class_names": ["cat", "dog", "total"]}),
        ("label,image_id,x1,y1,x2,y2\ncat,a,0,0,9,9\ntotal,a,5,5,20,20", {}),
    ],
)
def test_a_class_may_be_called_total(read, table, options):
    (_, classes, label), skipped = read(table, **options)
    assert (classes[label[-1]], len(label), skipped) == ("total", table.count("\n"), None)


def test_the_mean_below_a_models_outputs_is_skipped():
    pool = Pool.create(None, pd.DataFrame({"image_id": ["a", "b"], "label": ["cat", "dog"]}))
    outputs = pd.DataFrame({"cat": [0.9, 0.4], "dog": [0.1, 0.6]}, index=["a", "b"])
    outputs.loc["Mean"] = outputs.mean()
    (model,) = pool.add("m", outputs).models
    assert (model.detections, model.value, str(model.skipped[0])) == (2, 100, "rows of totals: row 3")
