"""The names that ``examples/ultralytics_factory.py`` imports. Users' copies of it need them at this path."""

from ..tasks import of_every_task

_adapter = next(of_every_task("ultralytics"))
Detector, Limits, build = _adapter.Detector, _adapter.Limits, _adapter.build
