"""Fusing classifiers: calibration, averaging, the vote and fitted pooling. Arrays go in and come out."""
