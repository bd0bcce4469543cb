"""What is said about a cascade's stages, for detectors and classifiers alike."""

from collections.abc import Container, Sequence

from ..data.errors import InputError, some


def stage_lines(stages: Sequence[Sequence[str]]) -> list[str]:
    """Nothing for a fixed team."""
    if len(stages) == 1:
        return []
    return [f"A cascade: {' + '.join(stages[0])} on every image, and {' + '.join(stages[1])} where in doubt."]


def require_first_stage(first: Sequence[str], given: Container[str]) -> None:
    if lacking := [name for name in first if name not in given]:
        raise InputError(
            f"No output was given for {some(lacking)}, of the first stage. It decides which images go on."
        )


def second_stage_missing(missing: Sequence[str], images: str) -> InputError:
    """``images`` says which images go on."""
    return InputError(
        f"The first stage is in doubt about {images}, so the output of {some(missing)} is needed there. "
        "`fuse --needs` lists such images, and Team.needs tells of one. To go without, pass --allow-missing "
        "(allow_missing=True in Python)."
    )


def first_stage_alone_notice(missing: Sequence[str]) -> str:
    return (
        f"Without {some(missing)}, the first stage answers where it is in doubt too. The team's reported "
        "figures no longer hold."
    )
