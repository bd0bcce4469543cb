"""Model adapters and the runner."""
