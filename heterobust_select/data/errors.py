"""The one error that bad input raises, warnings, and helpers to word both."""

import sys
import warnings
from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input or usage. The message names the place, the cause and the remedy.

    Example:
        >>> Pool.open("no-such-pool")
        Traceback (most recent call last):
        heterobust_select.data.errors.InputError: Unknown pool 'no-such-pool'. ...
    """

    def __init__(self, *args: object) -> None:
        super().__init__(*args)
        #: The message as it was raised, with flags. ``keywords.checked`` rewords ``args`` for Python callers.
        self.command_line_message = str(self)


def some(names: Iterable[object], most: int = 8) -> str:
    """The first few names, for a message."""
    texts = [str(name) for name in names]
    rest = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + rest


def count(number: int, noun: str) -> str:
    """``1 image``, ``1,000 images``."""
    plural = "es" if noun.endswith(("s", "x")) else "s"
    return f"{number:,} {noun}{'' if number == 1 else plural}"


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a name that is not among ``known``."""
    choices = list(known)
    close = get_close_matches(name, choices, n=1)
    hint = f" Did you mean '{close[0]}'?" if close else ""
    listing = f"Choose from: {some(choices, 20)}." if choices else "There is none."
    return InputError(f"Unknown {kind} '{name}'.{hint} {listing}")


def warn(text: str) -> None:
    """A warning that points at the line which called this package, however deep within it the cause lies."""
    package = __name__.partition(".")[0]
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in (package, "contextlib"):
        frame, level = frame.f_back, level + 1
    warnings.warn(text, stacklevel=level)
