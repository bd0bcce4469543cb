"""What the built-in adapters share."""

import pickle
from collections import OrderedDict, defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np
import torch

from ..data.errors import InputError, some
from .devices import require_recent, reraising

T = TypeVar("T")
#: The built-in adapters keep detections above this score. A higher cut would handicap them.
MIN_SCORE = 0.01


class TorchModel:
    """A torch module, frozen and on its device."""

    def __init__(self, module: Any, names: Mapping[int, str], device: str, half: bool) -> None:
        self.module = module.eval().requires_grad_(False).to(device)
        # COCO's numbering has gaps, which these libraries fill with "N/A".
        self.classes = {label: None if name == "N/A" else name for label, name in names.items()}
        self.device, self._half = torch.device(device), half

    def infer(self, *arguments: Any, **options: Any) -> Any:
        # Not inference_mode: some models cache tensors, which a later loss could then not use.
        with torch.no_grad(), torch.autocast(self.device.type, torch.float16, enabled=self._half):
            return self.module(*arguments, **options)

    def pixels(self, image: np.ndarray) -> torch.Tensor:
        """(3, H, W) uint8, on the device that resizes it. In older torch, MPS lacks antialiasing."""
        return (
            torch.from_numpy(image).to("cpu" if self.device.type == "mps" else self.device).permute(2, 0, 1)
        )


def by_shape(
    items: Sequence[T], shapes: Iterable[Hashable], run: Callable[[list[T]], Iterable[Any]]
) -> list[Any]:
    """Run items of equal shape together. Padding would make a result depend on the rest of its batch."""
    groups = defaultdict(list)
    for i, shape in enumerate(shapes):
        groups[shape].append(i)
    results: dict[int, Any] = {}
    for group in groups.values():
        results.update(zip(group, run([items[i] for i in group]), strict=True))
    return [results[i] for i in range(len(items))]


def in_32_bits(nest: Any) -> Any:
    """A tensor, or any nest of lists, tuples and dicts of them."""
    if isinstance(nest, Mapping):
        return OrderedDict((key, in_32_bits(value)) for key, value in nest.items())
    if isinstance(nest, list | tuple):
        return type(nest)(map(in_32_bits, nest))
    return None if nest is None else nest.float()


def edges(size: tuple[int, int | None], shortest: int, longest: int) -> tuple[int, int]:
    """The shortest and longest edge for ``--size``. Without a longest, the model's own ratio is kept."""
    return size[0], size[1] or round(size[0] * longest / shortest)


def longer_side(fixed: Sequence[int] | None, shortest: int | None, longest: int | None) -> int | None:
    """What the longer side of a photo of 4:3 is resized to, given a fixed shape or limits on the edges."""
    limits = [shortest and shortest * 4 // 3, longest]
    return max(fixed) if fixed else min(filter(None, limits), default=None)


def read_weights(path: str) -> dict[str, torch.Tensor]:
    """Read tensors and nothing else: a file that would run code is refused."""
    remedy = "Save the state dict alone, with torch.save(model.state_dict(), FILE) or as safetensors."
    with reraising(f"Cannot read the weights in {path}", remedy):
        if path.endswith(".safetensors"):
            from safetensors.torch import load_file

            state = load_file(path)
        else:
            require_recent(f"Reading {path} safely", "torch")
            try:
                state = torch.load(path, map_location="cpu", weights_only=True)
            except pickle.UnpicklingError as error:
                raise InputError(f"{path} holds more than tensors, so it is not loaded. {remedy}") from error
        state = next(
            (state[key] for key in ("model", "state_dict", "model_state_dict") if key in state), state
        )
        # DataParallel and torch.compile wrap a model, and put their own names into its keys.
        return {
            key.replace("_orig_mod.", "").removeprefix("module."): value
            for key, value in state.items()
            if isinstance(value, torch.Tensor)
        }


def refuse_unfilled(path: str, keys: Iterable[str]) -> None:
    """``keys`` name the model's tensors that the weights lack, or have in another shape."""
    if unfilled := [key for key in keys if not key.endswith("num_batches_tracked")]:
        raise InputError(
            f"{path} does not fit the model: missing or of another shape are {some(unfilled, 3)}. "
            "For other classes, give --class-names; for another architecture, write a factory."
        )
