"""Calibrating and fusing detectors. Arrays go in and come out."""
