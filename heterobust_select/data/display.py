"""How a result displays as text, and in Jupyter."""

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

import msgspec


def summary_html(
    title: str, lines: Iterable[str] = (), headers: Sequence[str] = (), rows: Iterable[Sequence[str]] = ()
) -> str:
    """A heading, some sentences and a table. All of it stays text, whatever a user's names hold."""

    def row(tag: str, cells: Sequence[str]) -> str:
        return "<tr>" + "".join(f"<{tag}>{escape(cell)}</{tag}>" for cell in cells) + "</tr>"

    parts = [f"<p><strong>{escape(title)}</strong></p>"] if title else []
    parts += [f"<p>{escape(line)}</p>" for line in lines]
    if body := "".join(row("td", cells) for cells in rows):
        parts.append(f"<table><thead>{row('th', headers)}</thead><tbody>{body}</tbody></table>")
    # The classes keep MathJax from reading a dollar sign in a name as mathematics.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def number(value: float | None, spec: str = ".2f") -> str:
    return "-" if value is None else format(value, spec)


def data_frame(rows: Any, columns: list[str] | None = None) -> Any:
    """A DataFrame of typed records."""
    import pandas as pd

    return pd.DataFrame(msgspec.to_builtins(rows), columns=columns)
