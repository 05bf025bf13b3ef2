"""Compare strategies on the same tasks."""
