"""Whether torch is there, and where it computes."""

import sys
from importlib.util import find_spec

from ..data.errors import InputError

TORCH_PACKAGES = ("torch", "torchvision", "transformers", "timm")
INSTALL_TORCH = 'Install the torch extra: pip install ".[torch]" in a clone of heterobust-select.'


def require(purpose: str, *packages: str) -> None:
    for package in packages:
        if find_spec(package) is None:
            raise InputError(f"{purpose} needs {package}, which is not installed. {INSTALL_TORCH}")


def choose_device(wanted: str | None) -> str:
    """``wanted`` if it works; by default CUDA, else MPS, else the CPU."""
    if wanted == "cpu" or find_spec("torch") is None:
        return wanted or "cpu"
    import torch

    if wanted is None:
        return "cuda" if torch.cuda.is_available() else "mps" if torch.backends.mps.is_available() else "cpu"
    try:
        torch.zeros(1, device=wanted).cpu()
    except (AssertionError, ImportError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].partition(". ")[0][:200]
        raise InputError(
            f"--device {wanted} cannot be used ({cause}). Try cpu, cuda, cuda:1 or mps."
        ) from error
    return wanted


def is_out_of_memory(error: BaseException) -> bool:
    """CUDA and MPS say "out of memory"; torch's CPU allocator and ONNX Runtime have their own words."""
    signs = ("out of memory", "can't allocate memory", "failed to allocate memory")
    return isinstance(error, MemoryError) or any(sign in str(error).lower() for sign in signs)


def release_memory() -> None:
    """Hand cached blocks back, so that a smaller batch or the next model finds room."""
    if torch := sys.modules.get("torch"):
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
        elif torch.backends.mps.is_available():
            torch.mps.empty_cache()
