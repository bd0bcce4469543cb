"""How a classifier's output is read: decided once at import, and applied again at deployment."""

from typing import Annotated, Literal

import msgspec

#: ``scores`` lie in 0-1 but do not sum to 1. ``top-1`` is a label with its confidence.
OutputForm = Literal["probabilities", "logits", "scores", "top-1", "labels"]
#: The forms that have a number for every class.
MATRIX_FORMS = ("probabilities", "logits", "scores")
#: The numbering of a model that gives names.
BY_NAME = "names"


class ClassReading(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """Stored in the pool and in the team file.

    Attributes:
        scale: Probabilities and confidences are divided by this: 100 for percentages.
        one_column: It gives one number for each image, which is for the second of two classes.
        matching: How rows were matched to images.
        numbering: What the model's labels or columns stand for, in words.
        labels: Each label that the model can give, or each of its columns in order, as the model spells it.
        classes: The class name of each of those.
    """

    form: OutputForm
    scale: Annotated[float, msgspec.Meta(ge=1e-9, le=1e9)] = 1.0
    one_column: bool = False
    matching: Literal["id", "position"] = "id"
    numbering: str = BY_NAME
    labels: list[str]
    classes: list[str]

    def __post_init__(self) -> None:
        if not 0 < len(self.labels) == len(set(self.labels)) == len(self.classes):
            raise ValueError("a reading needs distinct labels, and one class for each")
        if self.has_probabilities and len(set(self.classes)) < len(self.classes):
            raise ValueError("two columns of a model stand for the same class")
        if self.one_column and len(self.classes) != 2:
            raise ValueError("one column stands for two classes")

    @property
    def has_probabilities(self) -> bool:
        return self.form in MATRIX_FORMS

    @property
    def kind(self) -> str:
        """What the model's output comes to, once it is read."""
        return "probabilities" if self.has_probabilities else self.form

    def describe(self) -> str:
        """In words, for the summary of an import."""
        form = {
            "logits": "logits, put through a softmax",
            "scores": "scores, scaled to sum to 1",
            "top-1": "top-1 labels with a confidence",
            "labels": "labels alone",
        }.get(self.form, self.form)
        scale = "" if self.scale == 1 else f" in 0-{self.scale:g}"
        return f"{form}{scale}; classes by {self.numbering}; rows by {self.matching}"
