"""Checking the arguments of a public function against its own signature."""

import inspect
import re
from collections.abc import Callable, Iterable, Mapping
from functools import wraps
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

import msgspec
import numpy as np

from .errors import InputError, unknown

P = ParamSpec("P")
R = TypeVar("R")

_SCALARS = {int: "a whole number", float: "a number", bool: "True or False", str: "text", NoneType: "None"}
# A suggested command runs to the end of its sentence, and keeps its flags.
_COMMAND_OR_FLAG = re.compile(r"`[^`]*`|select-team [a-z-].*?(?:\.\s|$)|(?<![\w'-])--([a-z][a-z-]*)")


class SignatureError(InputError, TypeError):
    """A keyword that the function does not have. Also a ``TypeError``, as Python's own would be."""


def checked(function: Callable[P, R]) -> Callable[P, R]:
    """Make a public function raise ``InputError`` for an unknown keyword or a scalar of the wrong type.

    NumPy scalars become plain ones. Messages, which are written for the command line, name the function's
    keywords in place of flags.
    """
    signature = inspect.signature(function)

    @wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        if misspelt := kwargs.keys() - signature.parameters.keys():
            raise SignatureError(str(unknown("keyword", min(misspelt), signature.parameters)))
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise SignatureError(f"{function.__qualname__}: {error}.") from None
        for name, value in bound.arguments.items():
            bound.arguments[name] = _converted(name, value, signature.parameters[name].annotation)
        try:
            return function(*bound.args, **bound.kwargs)
        except InputError as error:
            error.args = (_with_keywords(str(error), signature.parameters),)
            raise

    return call


def _converted(name: str, value: Any, annotation: Any) -> Any:
    """``value`` in the annotated type, if that is a scalar. Other types are the function's to check."""
    value = value.item() if isinstance(value, np.generic) else value
    allowed = get_args(annotation) if get_origin(annotation) in (Union, UnionType) else (annotation,)
    choices = [choice for kind in allowed if get_origin(kind) is Literal for choice in get_args(kind)]
    scalars = [kind for kind in allowed if get_origin(kind) is not Literal]
    if not all(kind in _SCALARS for kind in scalars) or (isinstance(value, str) and value in choices):
        return value
    if isinstance(value, str) and str not in scalars and choices:
        raise unknown(name, value, choices)
    value = value.item() if isinstance(value, np.ndarray) and value.ndim == 0 else value
    for kind in scalars:
        try:
            # Lax conversion takes 4.0 for 4 and 1 for True. Text is never taken for a number.
            return msgspec.convert(value, kind, strict=isinstance(value, str))
        except msgspec.ValidationError:
            continue
    wanted = [*(_SCALARS[kind] for kind in scalars if kind is not NoneType), *map(repr, choices)]
    raise InputError(f"{name} is {value!r}. It must be {' or '.join(wanted)}.")


def _with_keywords(message: str, keywords: Iterable[str]) -> str:
    known = set(keywords)

    def keyword(found: re.Match[str]) -> str:
        name = (found[1] or "").replace("-", "_")
        return name if name in known else found[0]

    return _COMMAND_OR_FLAG.sub(keyword, message)


def keywords_for(target: Callable[..., object], arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a function's ``locals()`` that ``target`` takes by the same name, to hand them on."""
    return {name: arguments[name] for name in inspect.signature(target).parameters if name in arguments}
