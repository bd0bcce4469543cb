"""A pool as a notebook shows it, and its correctness as a DataFrame."""

from typing import TYPE_CHECKING

import numpy as np

from ..data.errors import count
from ..data.labels import DETECTION
from ..data.notebook import summary_html
from ..pool.manifest import CLEAN
from ..pool.stored import StoredPool
from ..report.pools import contents, value_heading
from ..report.text import number

if TYPE_CHECKING:
    import pandas as pd


def pool_html(pool: StoredPool) -> str:
    truth, rows = pool.labels, []
    for name in pool.models:
        record = pool.record(name)
        clean = record.runs.get(CLEAN)
        points = clean.value if clean else None
        figures = number(clean.rows if clean else None, ","), number(points), number(record.cost, "g")
        rows.append([name, *figures, ", ".join(record.runs)])
    held = contents(truth.metric, len(truth.image_ids), len(truth), len(truth.class_names))
    about = f"{count(len(rows), 'model')}, and truth for {held}."
    counted = "Detections" if pool.task == DETECTION else "Images"
    headers = ["Model", counted, value_heading(truth.metric), "Cost", "Conditions"]
    return summary_html(f"Pool {pool.name}", [about], headers, rows)


def correctness_frame(pool: StoredPool, condition: str) -> "pd.DataFrame":
    """See ``Pool.correctness``."""
    import pandas as pd

    truth, models = pool.labels, pool.models_under(condition)
    covered = np.array([pool.covered([name], [condition])[truth.image] for name in models], bool)
    model, row = np.nonzero(covered.reshape(len(models), len(truth)))
    matched = np.array([pool.matched(name, condition) for name in models]).reshape(-1, 2, len(truth))
    frame = pd.DataFrame(
        {
            "model": np.array(models, object)[model],
            "object_id": truth.object_ids[row],
            "image_id": np.array(truth.image_ids, object)[truth.image[row]],
            "label": np.array(truth.class_names, object)[truth.label[row]],
            "ignored": ~truth.counted[row],
            "score": matched[model, 0, row],
            "iou": matched[model, 1, row],
        }
    )
    if pool.task == DETECTION:
        return frame
    said = [pool.outputs(name, condition, probabilities=False).label[truth.image] for name in models]
    predicted = np.array(truth.class_names, object)[np.array(said, int).reshape(-1, len(truth))[model, row]]
    return frame.drop(columns="iou").assign(predicted=predicted, correct=frame["score"].notna())
