"""An import into a pool, whatever its task: the flow, what it asks of a task, and its summary."""
