"""Which spec runs a pool's model. Pools get passed around, so code that one names is not run unasked."""

import shlex
from collections.abc import Sequence

from msgspec.structs import replace

from ..data.errors import InputError
from ..data.progress import Progress
from ..pool.stored import StoredPool
from .spec import FORMS, Spec, parse_spec, stored_spec


def named_specs(pool: StoredPool, texts: Sequence[str]) -> dict[str, Spec]:
    """The specs in ``--model NAME=SPEC`` options, for models that the pool has."""
    specs = {}
    for text in texts:
        name, spec = parse_spec(text)
        if name is None or spec is None:
            raise InputError(f"--model is '{text}'. Write NAME=SPEC, where SPEC is {FORMS}.")
        pool.record(name)
        specs[name] = spec
    return specs


def spec_to_run(pool: StoredPool, name: str, named: Spec | None, trust_code: bool) -> Spec:
    """The spec that the user ``named`` or else the stored one, with the options of the model's clean run."""
    stored, quoted = stored_spec(pool, name), shlex.quote(name)
    if named is not None:
        if stored is None or (stored.kind, stored.function) != (named.kind, named.function):
            return named
        return replace(stored, target=named.target)
    if stored is None:
        raise InputError(
            f"'{name}' was imported from a file, so the pool cannot run it. "
            f"Say how with --model {quoted}=SPEC, where SPEC is {FORMS}."
        )
    if stored.kind == "factory" and not trust_code:
        weights = f" with the weights {stored.weights}" if stored.weights else ""
        raise InputError(
            f"Running '{name}' would execute {stored.text}{weights}. If you trust that, pass --trust-code, "
            f"or name it: --model {shlex.quote(f'{name}={stored.text}')}"
        )
    return stored


def notice_change(pool: StoredPool, name: str, spec: Spec, progress: Progress) -> None:
    """A condition is compared with the clean run, which means little if the model is another one."""
    before, now = pool.record(name).runner, spec.stored()
    if before is None:
        return
    moved = {"weights", "target"} if "target" in spec.paths() else {"weights"}
    if changed := sorted(key for key in {*before, *now} - moved if before.get(key) != now.get(key)):
        what = ", ".join("files' content" if key == "digest" else key for key in changed)
        progress.notice(f"'{name}' differs from its first run in: {what}. Its conditions may not compare.")
