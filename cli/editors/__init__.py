"""Memory for a coding agent, through its editor's hooks."""
