"""Checks on the arguments that ``run_model``, ``attack_model`` and ``measure_vulnerability`` share."""

from collections.abc import Mapping

from ..data.errors import InputError
from ..inference.spec import Spec, parse_spec
from ..pool.stored import StoredPool
from .arguments import as_names


def specs_by_name(pool: StoredPool, models: Mapping[str, str] | None) -> dict[str, Spec]:
    """The specs that the caller gave for models of the pool."""
    models = {} if models is None else models
    if not isinstance(models, Mapping) or not all(isinstance(text, str) for text in models.values()):
        raise InputError(f"models is {models!r}. It must be a dict of specs by model name.")
    for name in as_names("models", models):
        pool.record(name)
    return {name: parse_spec(text) for name, text in models.items()}
