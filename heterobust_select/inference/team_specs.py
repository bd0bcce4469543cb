"""How each member of a team is run: as its file says, or as the caller does. Nothing is loaded here."""

import os
import shlex
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from ..data.errors import InputError, some
from ..data.progress import Progress
from ..data.views import PLAIN, View, views_among
from ..teams.team import HowToRun
from .spec import SPEC_FORMS, Spec, parse_spec, refuse_untrusted


@dataclass(frozen=True)
class MemberSource:
    """What one member is loaded from.

    Attributes:
        model: A ``Spec`` without its view, or the caller's own object.
        stored: How the member ran when the team was chosen; None if it was imported.
    """

    model: Any
    stored: Spec | None

    @property
    def view(self) -> View:
        return self.stored.seen_through if self.stored else PLAIN


@dataclass(frozen=True)
class TeamSpecs:
    """The team file's ``runners`` by member, None for an imported one, and ``how`` the caller runs them."""

    runners: Mapping[str, Mapping[str, Any] | None]
    how: HowToRun

    def stored(self, name: str) -> Spec | None:
        if (runner := self.runners[name]) is None:
            return None
        try:
            if strange := sorted(runner.keys() - {"digest", *Spec.__struct_fields__}):
                raise msgspec.ValidationError(f"unknown option {some(strange)}")
            return msgspec.convert(runner, Spec)
        except msgspec.ValidationError as error:
            raise InputError(
                f"The team file's 'runner' of '{name}' is damaged, or from a later release ({error}). "
                "Mend it, or remove it and name the model with --model."
            ) from error

    @property
    def follow_exif(self) -> bool:
        """False if the members were run with ``--exif ignore``."""
        return {spec.exif for spec in map(self.stored, self.runners) if spec} != {"ignore"}

    def sources(self, progress: Progress) -> dict[str, MemberSource]:
        """Refuses a member that cannot or may not be run, and says if its files have changed."""
        given = {name: self._given(name) for name in self.runners}
        if lacking := [name for name, model in given.items() if model is None and not self.runners[name]]:
            raise InputError(
                f"The team file does not say how to run {some(map(repr, lacking))}, whose detections were "
                f"imported. Give --model {shlex.quote(lacking[0])}=SPEC, where SPEC is {SPEC_FORMS}. "
                "In Python, models= also takes any function of an image."
            )
        return {name: self._source(name, model, progress) for name, model in given.items()}

    def _given(self, name: str) -> Any:
        """What is given for a model or one of its views serves them all."""
        bases = {view: of.base for view, of in views_among(self.runners).items()}
        base = bases.get(name, name)
        sharing = [name, base, *(view for view in bases if bases[view] == base)]
        return next((self.how.models[other] for other in sharing if other in self.how.models), None)

    def _source(self, name: str, given: Any, progress: Progress) -> MemberSource:
        stored = self.stored(name)
        if given is not None and not isinstance(given, str):
            return MemberSource(given, stored)
        named = None if given is None else parse_spec(given)
        if named:
            named.paths()  # Refuses missing files.
        if stored is None:
            return MemberSource(named, None)
        digest = (self.runners[name] or {}).get("digest")
        spec = stored.named_again(named) if named else stored
        spec = self._located(name, spec, digest, may_move_target=given is None)
        if given is None and not self.how.trust_code:
            refuse_untrusted(name, spec, " (in Python, trust_code= or models= of Team.load or with_models)")
        # A model on a hub has no files here, so its name has to tell.
        if spec.digest() != digest or (not spec.paths() and spec.text != stored.text):
            what = " or ".join(map(str, spec.paths().values())) or spec.text
            progress.notice(
                f"'{name}': {what} is not what the team was chosen with. Its calibration, the threshold "
                "and the reported figures may not hold. Run it into the pool, and choose again."
            )
        return MemberSource(spec.plain, stored)

    def _located(self, name: str, spec: Spec, digest: object, may_move_target: bool) -> Spec:
        """The spec with its files where they are now. Of several places, one with the right files wins."""
        written = {key: path for key, path in spec.local().items() if may_move_target or key != "target"}
        home = Path(self.how.folder or Path.cwd())
        as_written = {key: os.path.abspath(home / os.path.expanduser(path)) for key, path in written.items()}
        places = [
            replace(spec, **{key: _under(base, path) or path for key, path in as_written.items()})
            for base in (None, home, Path.cwd())
        ]
        present = [place for place in places if all(map(os.path.exists, place.local().values()))]
        if len(set(present)) > 1 or places[0] not in present:
            # Any file of the working folder might happen to have the name, so only the right one counts.
            present = [p for p in present if p.digest() == digest] or [p for p in present if p in places[:2]]
        if present:
            return present[0]
        missing = next(path for path in places[0].local().values() if not os.path.exists(path))
        raise InputError(
            f"'{name}' needs {missing}, which does not exist. Put it beside the team file, or say where it "
            f"is: --model {shlex.quote(name)}=SPEC, where SPEC is {SPEC_FORMS}."
        )


def _under(folder: Path | None, path: str) -> str | None:
    """The longest ending of ``path`` that exists in ``folder``."""
    parts = path.replace("\\", "/").split("/")[1:]
    endings = (folder.joinpath(*parts[i:]) for i in range(len(parts))) if folder else ()
    return next((str(ending) for ending in endings if os.path.exists(ending)), None)
