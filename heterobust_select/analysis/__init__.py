"""Measuring and explaining a finished search, as typed records. Nothing here changes the choice."""
