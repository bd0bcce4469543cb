"""Fuse one image's predictions, as a service would."""

import numpy as np

from heterobust_select import Team, select_team

# Once, where the pool is:
select_team("coco", require=["yolo11n", "yolo26n"], max_size=2).team.save("team.json")

# In production, with team.json alone. Each member gives boxes (x1, y1, x2, y2 in pixels), scores and labels.
team = Team.load("team.json")
outputs = {
    "yolo11n": (
        np.array([[50, 40, 210, 400], [300, 250, 480, 390]]),
        np.array([0.91, 0.40]),
        np.array([1, 18]),
    ),
    "yolo26n": (
        np.array([[54, 38, 206, 404], [296, 255, 476, 392]]),
        np.array([0.88, 0.72]),
        ["person", "dog"],
    ),
}
boxes, scores, labels = team.fuse(outputs, threshold="auto")
for box, score, label in zip(boxes, scores, labels, strict=True):
    print(f"{team.classes[label]:8} {score:.2f} {box.round(1)}")
