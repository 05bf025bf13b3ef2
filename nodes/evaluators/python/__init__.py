"""The parts of `PythonTests`. `runner` and `suite` run in its child process."""
