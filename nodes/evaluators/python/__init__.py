"""The parts of `PythonTests`: reading the tests and the answer, and the child that runs them."""
