"""Attacks on detectors, and the vulnerability of a team."""
