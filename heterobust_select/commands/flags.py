"""Declaring a command's flags, the flags that many commands have, and reading what is typed for them."""

import inspect
import sys
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from pathlib import Path
from typing import Annotated, Any, TypeVar

import typer
from rich.console import Console

from ..data.options import OPTIONS, flag
from ..report.text import console, json_text

T = TypeVar("T")
Command = Callable[..., None]
REQUIRED = inspect.Parameter.empty

#: The search's options that are typed in another form than Python callers give them.
_TYPED_AS: dict[str, Any] = {
    **dict.fromkeys(("require", "exclude", "classes"), list[str]),
    **dict.fromkeys(("costs", "groups", "holdout_ids"), Path),
    "floors": str,
}


@dataclass(frozen=True)
class Flag:
    """One flag, whose value a command receives as ``keyword``.

    Attributes:
        spelling: By default the keyword with dashes. A switch that is not off by default has a ``--no-`` too.
        least, most: The range of a number.
    """

    keyword: str
    kind: Any
    help: str
    metavar: str | None = None
    _: KW_ONLY
    default: Any = None
    spelling: str | None = None
    least: int | None = None
    most: int | None = None

    def for_typer(self) -> Any:
        spelling = flag(self.keyword)
        if self.kind in (bool, bool | None) and self.default is not False:
            spelling += f"/{flag('no_' + self.keyword)}"
        return typer.Option(
            self.spelling or spelling, help=self.help, metavar=self.metavar, min=self.least, max=self.most
        )


class Argument(Flag):
    """A value that is typed without a flag before it."""

    def for_typer(self) -> Any:
        return typer.Argument(help=self.help, metavar=self.metavar)


def switch(keyword: str, help: str, spelling: str | None = None) -> Flag:
    """A flag that takes no value, and is off by default."""
    return Flag(keyword, bool, help, default=False, spelling=spelling)


SHAPE = Flag(
    "shape", str, "What a new pool scores and fuses: boxes, masks or rotated. Default: boxes.", "NAME"
)
POOL = Flag("pool", str, "A pool's name, or its path (with a slash).", default=REQUIRED)
JSON = switch("as_json", "Print one JSON document on stdout.", "--json")


def with_flags(*flags: Flag | str, **defaults: object) -> Callable[[Command], Command]:
    """Give a command these flags, in this order, and ``--json``. ``defaults`` replace the flags' own.

    A name stands for that option of ``data/options.py``. The command names as parameters the values that
    it looks at, and hands the others on as ``**options``.
    """

    def decorate(command: Command) -> Command:
        parameters = [
            inspect.Parameter(
                own.keyword,
                inspect.Parameter.KEYWORD_ONLY,
                default=defaults.get(own.keyword, own.default),
                annotation=Annotated[own.kind, own.for_typer()],
            )
            for own in (_of_option(one) if isinstance(one, str) else one for one in (*flags, JSON))
        ]
        command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return command

    return decorate


def _of_option(name: str) -> Flag:
    entry = OPTIONS[name]
    own = Flag(name, entry.type, entry.metadata["help"], entry.metadata["metavar"], default=entry.default)
    return replace(own, kind=_TYPED_AS[name], default=None) if name in _TYPED_AS else own


def split_names(values: Sequence[str] | None, known: Sequence[str] = ()) -> list[str]:
    """The names in repeated or comma-separated options. A known name may itself hold a comma."""
    parts = (part for value in values or () for part in ([value] if value in known else value.split(",")))
    return [part.strip() for part in parts if part.strip()]


def print_json(document: Any) -> None:
    sys.stdout.write(json_text(document))


def print_result(result: T, as_json: bool, show: Callable[[Console, T], None]) -> None:
    if as_json:
        print_json(result)
    else:
        show(console(), result)
