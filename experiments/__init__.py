"""Batches of tasks, the comparison of strategies, and reports."""

from langgraph_reflexion.experiments.comparison.figures import Comparison
from langgraph_reflexion.experiments.comparison.running import compare
from langgraph_reflexion.experiments.display.pages import ResultView

__all__ = ["Comparison", "ResultView", "compare"]
