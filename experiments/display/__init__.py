"""Results as HTML, for notebooks and reports. Templates escape all text."""

from langgraph_reflexion.experiments.display.pages import ResultView, comparison_page

__all__ = ["ResultView", "comparison_page"]
