"""Flags made from the options that ``data/options.py`` declares."""

import inspect
import re
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

import typer

from ..data.errors import InputError
from ..data.options import OPTIONS, flag
from .console import split_names

if TYPE_CHECKING:
    from ..pool.stored import StoredPool

Command = TypeVar("Command", bound=Callable[..., None])

Out = Annotated[Path | None, typer.Option(metavar="DIR", help="Where to write. Default: reports/<pool>/.")]
Top = Annotated[int, typer.Option(min=0, metavar="N", help="Rows of the terminal table.")]

# The options that are typed in another form than Python callers give them.
_NAME_LISTS = ("require", "exclude", "classes")
_TYPED_AS: dict[str, Any] = {
    **dict.fromkeys(_NAME_LISTS, list[str] | None),
    **dict.fromkeys(("costs", "groups", "holdout_ids"), Path | None),
    "floors": str | None,
}


def with_flags(names: Iterable[str], **defaults: object) -> Callable[[Command], Command]:
    """Give a command a flag for each of these options. It receives them as ``**options``."""

    def parameter(name: str) -> inspect.Parameter:
        entry, spelling = OPTIONS[name], flag(name)
        declared, kind = entry.metadata["declaration"], _TYPED_AS.get(name, entry.type)
        if kind == bool | None:
            spelling += f"/{flag('no_' + name)}"
        return inspect.Parameter(
            name,
            inspect.Parameter.KEYWORD_ONLY,
            default=None if name in _TYPED_AS else defaults.get(name, entry.default),
            annotation=Annotated[kind, typer.Option(spelling, help=declared.help, metavar=declared.metavar)],
        )

    def decorate(command: Command) -> Command:
        first, *own, _options = inspect.signature(command).parameters.values()
        parameters = [first, *map(parameter, names), *(p.replace(kind=p.KEYWORD_ONLY) for p in own)]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {p.name: p.annotation for p in parameters}
        return command

    return decorate


def as_keywords(options: dict[str, Any], pool: "StoredPool | None") -> dict[str, Any]:
    """The flags' values as the public functions take them."""
    keywords = dict(options)
    for name in options.keys() & _NAME_LISTS:
        known = () if pool is None else pool.truth.class_names if name == "classes" else pool.models
        keywords[name] = split_names(options[name], known)
    if options.get("floors") is not None:
        keywords["floors"] = _floors(options["floors"])
    return keywords


def numbers(text: str, where: str) -> list[float]:
    try:
        return [float(part) for part in text.split(",")]
    except ValueError:
        raise InputError(f"{where} is '{text}', where numbers were expected.") from None


def _floors(text: str) -> dict[str, float] | float:
    if "=" not in text:
        floor, *more = numbers(text, "--floors")
        if more:
            raise InputError(
                f"--floors is '{text}'. Give one number for all models, or NAME=SCORE,NAME=SCORE."
            )
        return floor
    pairs = re.findall(r"(.+?)=([^,=]*)(?:,|$)", text)
    if ",".join(map("=".join, pairs)) != text:
        raise InputError(f"--floors is '{text}'. Write it as NAME=SCORE,NAME=SCORE.")
    return {name.strip(): numbers(value, f"--floors {name}")[0] for name, value in pairs}
