"""The fixed rules for fusing boxes, and score calibration."""
