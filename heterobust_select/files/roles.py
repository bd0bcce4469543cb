"""``--columns``: what the user says that the columns of a table are."""

from collections.abc import Iterable, Mapping, Sequence

from msgspec import UnsetType

from ..data.errors import InputError, unknown
from .text import normalize_heading

BOX_PARTS = (
    *("x1", "y1", "x2", "y2", "x", "y", "w", "h", "cx", "cy", "bbox"),
    *("xmin", "ymin", "xmax", "ymax", "left", "top", "right", "bottom", "width", "height"),
    *("x3", "y3", "x4", "y4"),
)
#: Each is also a heading that the readers know, so a column is read as if it were headed by its role.
ROLES = (
    "image",
    "label",
    "score",
    "group",
    "prediction",
    "confidence",
    "probability",
    "skip",
    "angle",
    *BOX_PARTS,
)
#: ``"image=patientId,label=grade"``, several such texts, or each role's heading or headings.
Columns = str | Sequence[str] | Mapping[str, str | int | Sequence[str | int]] | None


class ColumnRoles:
    """Each heading's role, for all tables of one command. A table need not have them all."""

    def __init__(self, columns: Columns = None) -> None:
        self.by_heading: dict[str, str] = {}
        self._seen: dict[str, None] = {}
        for role, heading in _pairs(columns):
            if role not in ROLES:
                raise unknown("role in --columns:", role, ROLES)
            if self.by_heading.setdefault(heading, role) != role:
                raise InputError(f"--columns gives '{heading}' two roles. Keep one.")

    @classmethod
    def recorded(cls, by_heading: Mapping[str, str] | UnsetType) -> "ColumnRoles":
        """Those that a pool or a team file has kept."""
        kept = by_heading or {}
        return cls({role: [heading for heading in kept if kept[heading] == role] for role in kept.values()})

    def __bool__(self) -> bool:
        return bool(self.by_heading)

    def has(self, *roles: str) -> bool:
        return not set(roles).isdisjoint(self.by_heading.values())

    def keys(self, headings: Iterable[str]) -> list[str]:
        """The headings normalized, with its role in place of each that has one."""
        by_key = {normalize_heading(heading): role for heading, role in self.by_heading.items()}
        return [by_key.get(key, key) for key in map(normalize_heading, headings)]

    def among(self, headings: Sequence[str]) -> dict[int, str]:
        """The role of each position that has one. An exact spelling wins over a loose one."""
        self._seen |= dict.fromkeys(headings if self else ())
        return {i: role for named, role in self.by_heading.items() for i in _positions(named, headings)}

    def refuse_unused(self) -> None:
        """Once all tables are read: a misspelt heading must not leave its role to be guessed."""
        for named in self.by_heading:
            if not _positions(named, list(self._seen)):
                raise unknown("heading in --columns:", named, filter(None, self._seen))


def _positions(named: str, headings: Sequence[str]) -> list[int]:
    exact = [i for i, heading in enumerate(headings) if heading == named]
    key = normalize_heading(named)
    return exact or [i for i, heading in enumerate(headings) if normalize_heading(heading) == key]


def _pairs(columns: Columns) -> list[tuple[str, str]]:
    """Each role and heading. In text, a heading by itself has the role before it: ``skip=fold,loss``."""
    if isinstance(columns, Mapping):
        lists = {role: own if isinstance(own, list | tuple) else [own] for role, own in columns.items()}
        return [(role, str(heading)) for role, own in lists.items() for heading in own]
    texts = columns if isinstance(columns, list | tuple) else [] if columns is None else [columns]
    pairs: list[tuple[str, str]] = []
    for part in filter(str.strip, ",".join(map(str, texts)).split(",")):
        role, has_role, heading = map(str.strip, part.partition("="))
        if not (heading if has_role else pairs):
            raise InputError(f"--columns has '{part}'. Give ROLE=HEADING, as in image=patientId,label=grade.")
        pairs.append((role.lower(), heading) if has_role else (pairs[-1][0], role))
    return pairs


NO_ROLES = ColumnRoles()
