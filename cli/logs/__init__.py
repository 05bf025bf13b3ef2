"""Read an agent's logs, for `reflexion learn`."""
