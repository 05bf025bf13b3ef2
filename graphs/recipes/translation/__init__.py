"""Translation in three steps, with checks in code."""
