"""Everything that can grade an attempt."""
