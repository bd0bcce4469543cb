"""Calibrating and fusing classifiers. Arrays go in and come out."""
