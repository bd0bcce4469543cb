"""The fusions, score calibration, and the Team that a user deploys."""
