"""Kept runs, and the mistakes that recur in them or in a log."""
