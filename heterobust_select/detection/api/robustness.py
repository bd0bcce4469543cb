"""Attacking one model of a pool, and measuring how alike the gradients of a team's members are."""

from collections.abc import Mapping, Sequence

from ...data.errors import InputError
from ...data.keywords import checked
from ...data.options import ATTACK_EPSILON, ATTACK_STEP_SIZE, ATTACK_STEPS, ATTACK_TARGET, BOXES, DEFAULT_SEED
from ...data.progress import Progress
from ...files.arguments import as_names, as_path, require_at_least
from ...files.paths import PathLike
from ...inference.corruptions import check_destination, write_images
from ...inference.devices import require
from ...inference.images import ImageFolder, sample
from ...inference.model import load_model
from ...inference.plan import spec_to_run, specs_by_name
from ...inference.predictor import Hardware, Predictors
from ...inference.runner import Checkpoints
from ...pool.manifest import ConditionRecord
from ...pool.stored import PoolLike, pool_location, stored_pool
from ...pool.writing import changing
from ...report.progress import reporting
from ..metrics.evaluator import Evaluator
from ..metrics.metric import get_ap_metric
from ..robustness.attack import Attack, AttackResult, Tog, check_attackable, epsilon_levels
from ..robustness.vulnerability import TeamVulnerability, member_gradients, vulnerability
from ..running.runner import DetectorRunner
from ..shapes.kinds import plural
from ..storage import DetectorPool


@checked
def attack_model(
    pool: PoolLike,
    victim: str,
    *,
    images: PathLike,
    kind: str,
    epsilon: int | Sequence[int] = ATTACK_EPSILON,
    steps: int = ATTACK_STEPS,
    step_size: float = ATTACK_STEP_SIZE,
    target: str = ATTACK_TARGET,
    limit: int | None = None,
    save_images: PathLike | None = None,
    models: Mapping[str, str] | None = None,
    exclude: Sequence[str] | None = None,
    trust_code: bool = False,
    device: str | None = None,
    batch_size: int | None = None,
    exif: str | None = None,
    seed: int = DEFAULT_SEED,
    replace: bool = False,
    metric: str | None = None,
    progress: bool | Progress = False,
) -> AttackResult:
    """Attack ``victim`` with TOG, run the pool's models on those images, and store that as a condition.

    The keywords are the options of ``select-team attack``: see docs/robustness.md.

    Args:
        kind: ``vanishing`` or ``mislabeling``.
        epsilon: The largest change of a value, in whole 8-bit levels. Each of several makes a condition.
        models: A spec by model name, for a stored factory or an imported model.

    Example:
        >>> result = attack_model("zoo", "a", images="images", kind="vanishing", limit=2, trust_code=True)
        >>> result.conditions[0].condition
        'vanishing-8-a'
    """
    require_at_least(1, steps=steps, limit=limit, batch_size=batch_size)
    require_at_least(0, seed=seed)
    togs = [Tog(kind, level, steps, step_size, target) for level in epsilon_levels(epsilon)]
    before = DetectorPool.require(stored_pool(pool))  # first, since installing torch would not help there
    if before.shape != BOXES:
        raise InputError(
            f"An attack does not apply to {plural(before.shape)}: its losses are those of upright boxes. Use "
            "run --corrupt, or import predictions on attacked images with --condition."
        )
    require("attack", "torch")
    chosen_metric = get_ap_metric(metric or before.truth.metric)
    folder = as_path("images", images)
    named = specs_by_name(before, models)
    excluded = [] if exclude is None else as_names("exclude", exclude)
    save_to = None if save_images is None else as_path("save_images", save_images)
    with reporting(progress) as shown:
        attack = Attack(before, victim, togs, seed, shown)
        specs = attack.specs(named, excluded, trust_code)
        files = attack.clean_images(folder, exif or specs[victim].exif, limit)
        for tog in togs:
            attack.check_free(tog, specs, replace)
            if save_to:
                code = [path for spec in specs.values() for path in spec.files()]
                check_destination(attack.folder(save_to, tog), folder, files, replace, [*code, *before.files])

        checkpoints = Checkpoints(pool_location(pool), "attack", *map(attack.condition, togs))
        attacked = attack.attacked_images(specs[victim], device, files, checkpoints)
        runs = []
        with Predictors(Hardware(device, batch_size)) as predictors:
            for tog in togs:
                runner = DetectorRunner(before.truth, attacked[tog], predictors, checkpoints, shown)
                runs += [runner.run(name, spec, attack.condition(tog)) for name, spec in specs.items()]
        if save_to:
            for tog in togs:
                write_images(attack.folder(save_to, tog), attacked[tog], None, shown)

        with changing(pool_location(pool)) as change:  # The conditions are stored together, or not at all.
            for run in runs:
                change.add(run, replace)
            for tog in togs:
                record = ConditionRecord(kind=tog.kind, victim=victim, level=tog.epsilon, seed=seed)
                change.describe(attack.condition(tog), record)
        checkpoints.delete()
        after = DetectorPool.require(change.pool)
        return attack.result(after, Evaluator(after.truth, chosen_metric))


@checked
def measure_vulnerability(
    pool: PoolLike,
    team: Sequence[str],
    *,
    images: PathLike,
    limit: int | None = None,
    models: Mapping[str, str] | None = None,
    trust_code: bool = False,
    device: str | None = None,
    exif: str | None = None,
    seed: int = DEFAULT_SEED,
    progress: bool | Progress = False,
) -> TeamVulnerability:
    """Measure how far a small change of the image can move the mean loss of a team's members.

    The keywords are the options of ``select-team vulnerability``: see docs/robustness.md.

    Args:
        team: The members' names. Each member needs a loss.
        models: A spec by model name, for a stored factory or an imported model.

    Example:
        >>> result = measure_vulnerability("zoo", ["a", "b"], images="images", trust_code=True)
        >>> result.members, result.images
        (['a', 'b'], 12)
    """
    require_at_least(1, limit=limit)
    require_at_least(0, seed=seed)
    stored = DetectorPool.require(stored_pool(pool))  # first, since installing torch would not help there
    members = sorted(as_names("team", team))
    require("vulnerability", "torch")
    named = specs_by_name(stored, models)
    if not members:
        raise InputError("--team is empty. Name its members.")
    specs = {name: spec_to_run(stored, name, named.get(name), trust_code) for name in members}
    with reporting(progress) as shown:
        folder = ImageFolder(as_path("images", images), stored.truth, exif or specs[members[0]].exif)
        files = folder.inspect(sample(folder.with_truth, limit, seed), shown)
        loaded = {}
        for name, spec in specs.items():
            shown.start(f"Loading {name}")
            loaded[name] = load_model(spec, device)
            check_attackable(loaded[name], name)
        return vulnerability(member_gradients(members, loaded, stored.truth, files, shown), members)
