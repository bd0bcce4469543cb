"""Whether a model's libraries are there, where and how torch computes, and how their failures are told."""

import os
import re
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import metadata
from importlib.util import find_spec

from ..data.errors import InputError

TORCH_PACKAGES = ("torch", "torchvision", "transformers", "timm")
_INSTALL_TORCH = 'Install the torch extra: pip install ".[torch]" in a clone of heterobust-select.'
#: What to do about other packages that are missing. Ultralytics is left to the user, for its licence.
_REMEDIES = {
    "av": 'Install the video extra: pip install ".[video]" in a clone of heterobust-select.',
    "ultralytics": "If its AGPL licence suits you, run: pip install -U ultralytics",
}
#: The floors of the extras. Before 2.6, torch.load can be made to run code despite weights_only
#: (CVE-2025-32434), and transformers turns torch off. Before 5.4, its image processors have another layout.
#: Before 17, av ignores a video's colour matrix, and before 18.1.1 it raises on side data new to it.
OLDEST: dict[str, tuple[int, ...]] = {"torch": (2, 6), "transformers": (5, 4), "av": (18, 1, 1)}
#: Ultralytics is in no extra. Earlier releases run best.torchscript.onnx as TorchScript, which is code, and
#: some send usage statistics despite YOLO_OFFLINE=1, or run cuda:1 on GPU 0.
_FLOORS = OLDEST | {"ultralytics": (8, 4, 174)}
#: How allocation fails in CUDA and its libraries, MPS, torch on the CPU, ONNX Runtime, XLA, TensorRT and C++.
_OUT_OF_MEMORY = re.compile(
    r"out ?of ?memory|_alloc(ation)?_failed|invalid buffer size|(can't|cannot|failed to) allocate memory"
    r"|not enough memory|resource_?exhausted|bad[ _]alloc",
    re.IGNORECASE,
)
#: Characters kept of another library's error message.
_LONGEST_CAUSE = 400


def _remedy(package: str) -> str:
    return _REMEDIES.get(package, _INSTALL_TORCH)


def require(purpose: str, *packages: str) -> None:
    for package in packages:
        if find_spec(package) is None:
            raise InputError(f"{purpose} needs {package}, which is not installed. {_remedy(package)}")


def require_recent(purpose: str, package: str, installed: str | None = None) -> None:
    """Refuse a release below the floor, which pip does not enforce on a package installed by other means."""
    installed = installed or metadata.version(package)
    oldest = _FLOORS[package]
    if tuple(map(int, re.findall(r"[0-9]+", installed))) < oldest:
        raise InputError(
            f"{purpose} needs {package} {'.'.join(map(str, oldest))} or later, and {installed} is installed. "
            f"{_remedy(package)}"
        )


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


@contextmanager
def without_tf32(device: str) -> Iterator[None]:
    """By default, CUDA convolutions round 32-bit numbers to TF32's ten bits of mantissa."""
    torch = sys.modules.get("torch")
    if not (torch and device.startswith("cuda")):
        yield
        return
    cudnn, matmul = torch.backends.cudnn, torch.backends.cuda.matmul
    with ExitStack() as restore:
        # Reading allow_tf32 raises once it disagrees with the newer fp32_precision. A model's code may
        # read it, so the newer is set only where the older does not suffice.
        for switch in (cudnn, matmul):
            with suppress(RuntimeError):
                if switch.allow_tf32:
                    switch.allow_tf32 = False
                    restore.callback(setattr, switch, "allow_tf32", True)
        for switch in (getattr(cudnn, "conv", None), getattr(cudnn, "rnn", None), matmul):
            if switch is not None and getattr(switch, "fp32_precision", None) == "tf32":
                switch.fp32_precision = "ieee"
                restore.callback(setattr, switch, "fp32_precision", "tf32")
        yield


@contextmanager
def reproducible(device: str) -> Iterator[None]:
    """On CUDA, choose kernels that give the same bits each time. torch warns of a step that has none."""
    import torch

    if not device.startswith("cuda") or torch.are_deterministic_algorithms_enabled():
        yield
        return
    os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # cuBLAS's own setting for this
    benchmark = torch.backends.cudnn.benchmark
    torch.backends.cudnn.benchmark = False
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)
        torch.backends.cudnn.benchmark = benchmark


def _is_out_of_memory(error: BaseException) -> bool:
    """Also where a library has wrapped the failure in an error of its own."""
    if isinstance(error, MemoryError) or _OUT_OF_MEMORY.search(f"{type(error).__name__}: {error}"):
        return True
    return error.__cause__ is not None and _is_out_of_memory(error.__cause__)


def release_memory() -> None:
    """Hand cached blocks back, so that a smaller batch or the next model finds room."""
    if torch := sys.modules.get("torch"):
        if torch.cuda.is_initialized():
            torch.cuda.empty_cache()
        elif torch.backends.mps.is_available():
            torch.mps.empty_cache()


class OutOfMemoryError(InputError):
    """The model ran out of memory. A smaller batch may fit."""


@contextmanager
def reraising(what: str, remedy: str, file: str | None = None) -> Iterator[None]:
    """Turn a failure of a model's code into an InputError that names its last line in ``file``."""
    try:
        yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name in TORCH_PACKAGES:
            raise InputError(f"{what}: {error.name} is not installed. {_INSTALL_TORCH}") from error
        if _is_out_of_memory(error):
            raise OutOfMemoryError(f"{what}: out of memory. Lower --size, or change --device.") from error
        lines = [
            frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file
        ]
        location = f" at {file}, line {lines[-1]}" if lines else ""
        cause = " ".join(str(error).split())[:_LONGEST_CAUSE].rstrip(".")
        raise InputError(f"{what}{location} ({type(error).__name__}: {cause}). {remedy}") from error
