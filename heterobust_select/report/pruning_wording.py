"""The sentences on a pruning that the terminal, the page and a notebook share."""

from ..analysis.result import PruningReport
from ..scoring.metric import metric_named
from .wording import figure, interval, unit


def kept(result: PruningReport) -> str:
    return f"Keep {len(result.keep)} of {len(result.keep) + len(result.drop)}: {', '.join(result.keep)}"


def verdict(result: PruningReport) -> list[str]:
    """What the held-out images say, and then why these models were kept."""
    reached = f"{figure(result, result.value_after)} {unit(result)}"
    tolerance = f"{result.tolerance * metric_named(result.metric).point:g}"
    if result.before.members == result.after.members:
        scored = "" if result.exact else " that was scored"
        why = (
            f"they are the best team, with {reached}. No smaller team{scored} comes within {tolerance} of it."
        )
    else:
        best = f"{result.before.name}, at {figure(result, result.value_before)}"
        why = f"they reach {reached}, within {tolerance} of the best team, {best}."
    return [_held_out(result), f"On the selection images {why}"]


def _held_out(result: PruningReport) -> str:
    loss, low, high = result.holdout_loss, result.holdout_loss_low, result.holdout_loss_high
    if loss is None:
        return "No image was held out, so these figures are in-sample."
    reached = figure(result, result.after.holdout_value)
    text = f"On held-out images the kept models reach {reached} {unit(result)}"
    if result.before.members == result.after.members:
        return f"{text}."
    text += f", which is {figure(result, -loss, signed=True)} against the best team"
    if low is None or high is None:
        return f"{text}."
    meaning = "a real loss" if low > 0 else "no loss" if high < 0 else "no clear loss"
    return f"{text} (95% interval {interval(result, -high, -low)}): {meaning}."
