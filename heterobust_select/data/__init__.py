"""What every folder builds on: names, errors, limits, options, and the truth that all tasks have."""
