"""Evaluators: the built-in ones, and the code that runs any evaluator on an attempt."""
