"""A deployed team of detectors: its file, and reading, checking and fusing its members' outputs."""
