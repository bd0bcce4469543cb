"""A metric of either kind of model, by its name."""

from ..data.errors import InputError, unknown
from .classification import CLASS_METRICS, ClassMetric
from .metric import DEFAULT_MAX_DETS, Metric, get_metric

AnyMetric = Metric | ClassMetric


def metric_named(name: str) -> AnyMetric:
    return CLASS_METRICS.get(name.lower()) or get_metric(name)


def metric_for(truths_own: str, name: str | None, max_dets: int = DEFAULT_MAX_DETS) -> AnyMetric:
    """The metric that a user named, which must be of the same kind as the truth's own."""
    name = (name or truths_own).lower()
    if truths_own in CLASS_METRICS:
        if name not in CLASS_METRICS:
            raise unknown("metric for classifiers", name, CLASS_METRICS)
        return CLASS_METRICS[name]
    if name in CLASS_METRICS:
        raise InputError(
            f"--metric {name} is for classifiers, and this pool holds detectors. Try coco or f1."
        )
    return get_metric(name, max_dets)
