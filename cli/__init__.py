"""The `reflexion` command."""
