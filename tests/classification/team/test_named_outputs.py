"""``Team.fuse`` uses the names that an output carries, and refuses probabilities in place of logits."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from heterobust_select import InputError, Pool
from heterobust_select.pool.stored import stored_pool
from tests.classification.teams import team_of
from tests.helpers import zoo
from tests.helpers.zoo import IDS, NAMES

P, Z = zoo.probabilities(0), zoo.logits(1)


@pytest.fixture
def pool():
    pool = Pool.create(None, zoo.truth())
    for name, outputs in {"p": P, "z": Z, "top": (P.argmax(axis=1), P.max(axis=1))}.items():
        pool.add(name, outputs, progress=True)
    return stored_pool(pool)


@pytest.mark.parametrize("index", [NAMES, [f"prob_{name}" for name in NAMES], range(5)])
def test_a_series_goes_by_its_index(pool, index):
    fused = team_of(pool, ["p"]).fuse({"p": pd.Series(P[1], index).sort_values()})
    np.testing.assert_allclose(fused.probabilities, P[1:2])


def test_rows_go_by_their_index(pool):
    team, p, z = team_of(pool, ["p", "z"]), pd.DataFrame(P, IDS, NAMES), pd.DataFrame(Z, IDS, NAMES)
    with pytest.warns(UserWarning, match="those of p, which the result follows"):
        fused = team.fuse({"z": z.sort_index(), "p": p})
    np.testing.assert_allclose(fused.probabilities, team.fuse({"p": P, "z": Z}).probabilities)
    with pytest.raises(InputError, match="has images that 'p' lacks: other"):
        team.fuse({"p": p, "z": z.rename({IDS[3]: "other"})})
    with pytest.raises(InputError, match="rows of top name none"):
        team_of(pool, ["p", "z", "top"]).fuse(
            {"p": p, "z": z[::-1], "top": (P.argmax(axis=1), P.max(axis=1))}
        )


def pipeline(row, top_k=5):
    return [{"label": NAMES[i], "score": float(row[i])} for i in np.argsort(-row)[:top_k]]


RESULTS = {
    "transformers": pipeline,
    "supervision": lambda row: SimpleNamespace(class_id=np.argsort(row), confidence=np.sort(row)),
    "ultralytics": lambda row: SimpleNamespace(probs=SimpleNamespace(data=row), names=dict(enumerate(NAMES))),
}


@pytest.mark.parametrize("library", RESULTS)
@pytest.mark.parametrize("member", ["p", "z", "top"])
def test_a_librarys_results_are_read_alone_or_in_a_list(pool, library, member):
    team, results = team_of(pool, [member]), list(map(RESULTS[library], P[:4]))
    fused = team.fuse({member: results})
    assert fused.labels.tolist() == P[:4].argmax(axis=1).tolist()
    np.testing.assert_allclose(fused.confidence, P[:4].max(axis=1))
    assert team.fuse({member: results[1]}).names == fused.names[1:2]


def test_too_few_of_a_pipelines_classes_name_its_option(pool):
    with pytest.raises(InputError, match="top_k=5"):
        team_of(pool, ["p"]).fuse({"p": pipeline(P[0], 3)})


@pytest.mark.parametrize(
    "values", [P.astype(np.float16), P.round(4), P.round(2), P.round(1), (100 * P).round()]
)
def test_rounded_probabilities_do_not_pass_as_logits(pool, values):
    with pytest.raises(InputError, match="holds probabilities"):
        team_of(pool, ["z"]).fuse({"z": values})
