"""The public functions that only detectors have."""
