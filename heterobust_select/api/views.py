"""Views, for a model that runs elsewhere."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, get_args

import numpy as np
from numpy.typing import ArrayLike

from ..data.errors import InputError, count
from ..data.keywords import checked
from ..data.options import BOXES, Shape
from ..data.views import View
from ..files.arguments import require_at_least
from ..inference.model import Batches
from ..tasks import DEFAULT_TASK, TASKS, TaskName


@checked
def apply_view(
    view: str | None,
    model: Callable[[Any], Any],
    image: np.ndarray,
    *,
    batch_size: int | None = None,
    task: TaskName = DEFAULT_TASK,
    shape: Shape = BOXES,
) -> tuple[np.ndarray, np.ndarray, np.ndarray] | ArrayLike:
    """Show a model one image through a view, just as ``run`` and ``predict`` do, and map its output back.

    Args:
        view: Such as ``tiles:2``: see ``Team.views``. None is the plain view.
        model: From an (H, W, 3) uint8 RGB array to what ``Team.fuse`` takes, with any boxes in pixels.
        image: Such an array.
        batch_size: With it, ``model`` takes a list of up to so many arrays, and returns a list.
        shape: That of the team, if it fuses ``masks`` or ``rotated`` boxes. Masks or corners then take
            the place of the boxes.

    Returns:
        What ``Team.fuse`` takes for the member that is this view: ``(boxes, scores, labels)`` with the
        model's own labels, a list of those for folds, or a classifier's output.

    Example:
        >>> import numpy as np
        >>> image = np.zeros((60, 100, 3), np.uint8)
        >>> apply_view("flip", lambda pixels: ([[0, 0, 10, 20]], [0.9], ["car"]), image)[0].tolist()
        [[90.0, 0.0, 100.0, 20.0]]
    """
    require_at_least(1, batch_size=batch_size)
    if not (isinstance(image, np.ndarray) and image.dtype == np.uint8 and image.ndim == 3 and image.size):
        raise InputError(f"image is {image!r:.60}. It must be an (H, W, 3) uint8 array.")
    if not callable(model):
        raise InputError(f"model is {model!r:.60}. It must be a function of an image.")
    parsed = View.parse(view)
    TASKS[task].load("runner").check_view(parsed)

    def predict(pictures: Sequence[np.ndarray], _locations: Sequence[str]) -> list[Any]:
        copies = [pixels.copy() for pixels in pictures]
        outputs = list(model(copies) if batch_size else map(model, copies))
        if len(outputs) != len(copies):
            raise InputError(
                f"model gave {count(len(outputs), 'result')} for {len(copies)}. Give one for each."
            )
        return outputs

    runner = TASKS[task].load("team runner")
    gather, for_caller = runner.gather, runner.for_caller
    if shape != BOXES:
        if shape not in get_args(Shape) or not TASKS[task].has_objects:
            raise InputError(f"shape is {shape!r}. For a detector give masks or rotated, or leave it out.")
        gather, for_caller = partial(gather, shape=shape), partial(for_caller, shape=shape)
    [(output, _)] = Batches(predict, "cpu", batch_size, parsed, gather).run([image], ["the image"])
    return for_caller(output)
