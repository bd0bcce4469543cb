"""``ultralytics:FILE`` with the library's own NMS threshold and number of boxes.

select-team run --pool P --model examples/ultralytics_factory.py:load --weights best.pt --images DIR
"""

from heterobust_select.inference.from_ultralytics import Detector, Limits, build
from heterobust_select.inference.spec import Spec


def load(weights: str, device: str = "cpu", size: int | None = None, half: bool = False) -> Detector:
    spec = Spec(kind="ultralytics", target=weights, size=str(size) if size else None, half=half)
    return build(spec, device, Limits(nms_iou=0.7, most=300))
