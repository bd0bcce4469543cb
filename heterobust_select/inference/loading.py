"""From a spec to a model."""

import hashlib
import inspect
import os
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, cast

from ..data.errors import InputError, unknown
from ..tasks import Part, of_every_task
from .devices import choose_device, require
from .model import Model, as_model, reraising
from .spec import Spec

#: What each library's models need. A task that can run them has a part of that name.
_PACKAGES = {
    "hf": ("torch", "torchvision", "transformers"),
    "torchvision": ("torch", "torchvision"),
    "ultralytics": ("ultralytics", "torch", "torchvision"),
}


def check_installed(spec: Spec) -> None:
    if spec.kind != "factory":
        require(spec.text, *_PACKAGES[spec.kind])


def load_model(spec: Spec, device: str | None = None) -> Model:
    """This runs a factory's or a checkpoint's code: the caller has made sure that the user wants it."""
    check_installed(spec)
    spec.paths()
    model = _from_factory(spec, device) if spec.kind == "factory" else _built_in(spec, choose_device(device))
    return model.flipped() if spec.flip else model


def _built_in(spec: Spec, device: str) -> Model:
    remedy = "Check the name and the network. Without one, give a local folder to hf:, or --weights."
    if spec.kind == "ultralytics":
        remedy = (
            "Check the file, and install the runtime for its format, such as onnxruntime or ai-edge-litert."
        )
    with reraising(f"Cannot load {spec.text}", remedy):
        adapters = (adapter.build(spec, device) for adapter in of_every_task(cast(Part, spec.kind)))
        inner = next(filter(None, adapters), None)
    if inner is None:
        raise InputError(
            f"{spec.text} is a model that its library offers neither as an object detector, nor as a "
            "semantic segmenter or a classifier. Choose another, or wrap it in a factory."
        )
    return as_model(inner, spec.text, device)


def _from_factory(spec: Spec, device: str | None) -> Model:
    with reraising(f"Cannot load {spec.text}", "Mend the factory, or install what it imports.", spec.target):
        module = _execute(Path(spec.target))
        factory: Any = getattr(module, spec.function or "", None)
        if not callable(factory):
            own = [
                k for k, value in vars(module).items() if getattr(value, "__module__", 0) == module.__name__
            ]
            raise InputError(f"{spec.target}: {unknown('factory', spec.function or '', own)}")
        parameters = inspect.signature(factory).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        if spec.edges and spec.edges[1]:
            raise InputError(f"--size is '{spec.size}', but a factory takes one number. Give only that.")
        given = {"weights": spec.weights, "size": spec.edges and spec.edges[0], "half": spec.half}
        options: dict[str, Any] = {key: value for key, value in given.items() if value}
        if "device" in parameters or device not in (None, "cpu"):
            options["device"] = choose_device(device)
        for key in (*given, "device"):
            if key in options and key not in parameters and not takes_any:
                raise InputError(f"{spec.text} has no parameter '{key}'. Add one, or leave out --{key}.")
            if (
                key in parameters
                and key not in options
                and parameters[key].default is inspect.Parameter.empty
            ):
                raise InputError(f"{spec.text} needs --{key}. Give it, or give that parameter a default.")
        inner = factory(**options)
        if spec.names:
            inner.classes = spec.names
        return as_model(inner, spec.text, options.get("device", "cpu"), spec.target)


def _execute(path: Path) -> ModuleType:
    """Run the file as Python runs a script: it can import its neighbours, and is never read from a cache."""
    module = ModuleType(f"heterobust_factory_{hashlib.sha256(os.fsencode(path)).hexdigest()[:12]}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module
    if str(path.parent) not in sys.path:
        sys.path.insert(0, str(path.parent))
    exec(compile(path.read_bytes(), str(path), "exec"), vars(module))
    return module
