"""Batches of tasks, the comparison of strategies, and reports."""

from langgraph_reflexion.experiments.comparison import compare
from langgraph_reflexion.experiments.figures import Comparison
from langgraph_reflexion.experiments.pages import ResultView

__all__ = ["Comparison", "ResultView", "compare"]
