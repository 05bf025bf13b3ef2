"""What `PythonTests` reads from the tests and from the answer, before it runs them."""
