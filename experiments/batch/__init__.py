"""Run many tasks: side by side, written as they finish, and resumable."""
