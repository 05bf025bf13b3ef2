"""What may be stored, and what another user may see."""
