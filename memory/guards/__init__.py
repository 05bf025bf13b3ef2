"""Guards: conditions that must hold before a tool runs, and how they do on recorded calls."""
