"""What may be wrong with a pool's classifiers. Rows or classes in another order raise no error, so this
looks for an order under which a model would do much better."""

from collections.abc import Collection, Iterable, Iterator

import numpy as np

from ..data.errors import some
from ..pool.health import TOO_GOOD, Health, Notice, Problem, merged
from ..pool.manifest import CLEAN
from .data import NO_CLASS, ClassTruth
from .storage import ClassifierPool

#: Accuracy is near chance if it gets less than this share of the way from chance to 100% (Cohen's kappa).
NEAR_CHANCE = 0.1
#: Another order explains a model's mistakes if it mends this share of the images, and more than luck can.
_CLEAR_GAIN = 0.05
_SHIFTS = (1, -1, 2, -2, 3, -3)
#: Probabilities may be right on all of fewer images than this. Labels that are could be the truth's own.
_TOO_MANY_TO_BE_PERFECT = 100
#: Above this share, a few corrections may be all that parts a model from the truth.
_NEARLY_PERFECT = 0.995
_CAUSES = (
    "Likely causes: rows in another order than the truth's (give both an id column), classes in another "
    "order (--class-names, --labels), the wrong column (--columns), or the outputs of other images."
)


class ClassifierHealth(Health):
    pool: ClassifierPool
    rounding = 1e-3

    def notices(
        self, models: Iterable[str], condition: str = CLEAN, misread: Collection[str] = ()
    ) -> list[Notice]:
        return merged(problem for name in models for problem in _problems(self.pool, name, condition))

    def quick_signature(self, model: str) -> float | None:
        return self.pool.predictions_record(model).value

    def signature(self, model: str) -> np.ndarray:
        label, confidence, _ = self.pool.outputs(model, probabilities=False)
        return np.array([label, np.ones(len(label)) if confidence is None else confidence])


def _problems(pool: ClassifierPool, name: str, condition: str) -> Iterator[Problem]:
    if damage := pool.damage(name, condition):
        yield Problem(name, damage)
        return
    truth = pool.truth
    given, confidence, _ = pool.outputs(name, condition, probabilities=False).take(truth.image)
    covered = given != NO_CLASS
    has_probabilities = pool.class_reading(name, condition).has_probabilities
    is_graded = has_probabilities and confidence is not None and (confidence[covered] < 1).any()
    if not covered.any():
        yield Problem(name, "the truth has none of the images covered, so there is no accuracy.")
        return
    said, true = given[covered], truth.label[covered]
    accuracy = float((said == true).mean())
    times_said, times_true = (np.bincount(one, minlength=len(truth.class_names)) for one in (said, true))
    chance = float(times_said @ times_true) / len(true) ** 2
    figure = f"{100 * accuracy:.2f}"
    near_chance = accuracy - chance < NEAR_CHANCE * (1 - chance)
    explanations = [*_other_rows(given, truth), _other_classes(said, true, truth)]
    right, cause = max(explanations, key=lambda explanation: explanation[0])
    luck = 2 * np.sqrt(len(true))  # at least four standard errors of the number of right images
    if right - accuracy * len(true) >= max(luck, _CLEAR_GAIN * len(true)):
        state = f"near chance ({figure})" if near_chance else figure
        yield Problem(name, f"its accuracy is {state}, and would be {100 * right / len(true):.2f} if {cause}")
    elif near_chance and condition == CLEAN:
        text = f"its accuracy is near chance ({figure}, where guessing gives {100 * chance:.2f}). {_CAUSES}"
        yield Problem(name, text, f"their accuracy is near chance. {_CAUSES}", figure)
    elif accuracy > _NEARLY_PERFECT and (len(true) >= _TOO_MANY_TO_BE_PERFECT or not is_graded):
        state = "every label" if accuracy == 1 else "nearly every label"
        yield Problem(name, f"{state} equals the truth's. {TOO_GOOD}")


def _other_rows(given: np.ndarray, truth: ClassTruth) -> Iterator[tuple[int, str]]:
    """How many images would be right under each usual mix-up of rows. ``given`` is in the truth's order."""
    remedy = "Give the truth and the outputs an id column, or save both in one order."
    rows = np.arange(len(given))
    orders = {
        f"its rows were moved {'up' if shift > 0 else 'down'} by {abs(shift)}": np.roll(rows, shift)
        for shift in _SHIFTS
    }
    orders["its rows were reversed"] = rows[::-1]
    orders["its rows were taken to be sorted by id"] = np.argsort(truth.image)
    as_text = np.array(truth.image_ids, object)[truth.image]
    orders["its rows were taken to be sorted by id as text (1, 10, 100)"] = np.argsort(as_text)
    orders["its rows were taken to be sorted by class"] = np.argsort(truth.label, kind="stable")
    for cause, order in orders.items():
        yield int((given == truth.label[order]).sum()), f"{cause}: the rows are in another order. {remedy}"


def _permutation(said: np.ndarray, true: np.ndarray, classes: int) -> np.ndarray:
    """The true class that each predicted class goes with, one to one, taking the commonest pairs first."""
    pairs, times = np.unique(said.astype(np.int64) * classes + true, return_counts=True)
    meant: dict[int, int] = {}
    taken = set()
    for pair in pairs[np.argsort(-times, kind="stable")].tolist():
        own, other = divmod(pair, classes)
        if own not in meant and other not in taken:
            meant[own] = other
            taken.add(other)
    return np.array([meant.get(own, own) for own in range(classes)])


def _other_classes(said: np.ndarray, true: np.ndarray, truth: ClassTruth) -> tuple[int, str]:
    """Some permutation always fits a few images, so each half is judged by that of the other half."""
    names = truth.class_names
    even, odd = slice(0, None, 2), slice(1, None, 2)
    right = sum(
        int((_permutation(said[fitted], true[fitted], len(names))[said[judged]] == true[judged]).sum())
        for fitted, judged in ((even, odd), (odd, even))
    )
    meant = _permutation(said, true, len(names))
    moved = (f"'{names[own]}' as '{names[other]}'" for own, other in enumerate(meant) if own != other)
    return right, (
        f"its classes were in another order, reading {some(moved, 3)}. Import it again with --replace and "
        "--class-names, a file of its classes in its own order."
    )
