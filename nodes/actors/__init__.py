"""Everything that can make an attempt, adapted to one protocol."""
