"""Read a task file: `formats` finds its records, and `layouts` gives their fields roles."""
