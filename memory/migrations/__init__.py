"""Read what formats 1 to 3 stored, and rewrite it once. Nothing else knows those formats."""
