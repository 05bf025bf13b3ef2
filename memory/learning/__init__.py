"""From a trace to lessons: the sources, what they are given, and how much is kept."""
