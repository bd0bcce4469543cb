"""An Ultralytics detector with another NMS threshold than that of ``ultralytics:FILE``, which it builds on.

select-team run --pool P --model examples/ultralytics_factory.py:load --weights best.pt --images DIR
"""

from heterobust_select.inference.from_ultralytics import Detector, build
from heterobust_select.inference.spec import Spec


def load(weights: str, device: str = "cpu", size: int | None = None, half: bool = False) -> Detector:
    spec = Spec(kind="ultralytics", target=weights, size=str(size) if size else None, half=half)
    return build(spec, device, nms_iou=0.7)
