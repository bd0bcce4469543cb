"""The metrics of detectors."""
