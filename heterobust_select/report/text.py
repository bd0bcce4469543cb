"""Terminal output. Users' text is never read as markup or as control codes."""

import json
import re
from collections.abc import Iterable, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

_CONTROL = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def console(stderr: bool = False) -> Console:
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, force_jupyter=False)


def printable(text: str) -> str:
    """With control codes spelled out."""
    return _CONTROL.sub(lambda found: repr(found[0])[1:-1], text)


def one_line(text: str) -> str:
    return printable(text).replace("\n", " ")


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style)


def say(out: Console, text: str = "", style: str = "") -> None:
    """One line. The terminal wraps it, so a command or a path in it can be copied whole."""
    out.print(plain(text, style), soft_wrap=True)


def paragraph(out: Console, text: str, style: str = "") -> None:
    """Prose, wrapped between words."""
    out.print(plain(text, style))


def table(headers: Sequence[str], rows: Iterable[Sequence[str]], left: Sequence[int] = (0,)) -> Table:
    """Columns in ``left`` hold text and may wrap; the others hold numbers."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for i, header in enumerate(headers):
        result.add_column(
            plain(header), justify="left" if i in left else "right", no_wrap=i not in left, overflow="fold"
        )
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def json_text(result: object) -> str:
    """Typed records, or dicts and lists of them."""
    import msgspec  # --help does without it

    return json.dumps(msgspec.to_builtins(result), indent=1, allow_nan=False) + "\n"
