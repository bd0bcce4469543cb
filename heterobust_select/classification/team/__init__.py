"""A deployed team of classifiers: its file, and reading, checking and fusing its members' outputs."""
