"""The loop, the graphs around it, and the comparison of its strategies."""

from langgraph_reflexion.graphs.comparison.arms import compare
from langgraph_reflexion.graphs.comparison.figures import Comparison
from langgraph_reflexion.graphs.display import ResultView
from langgraph_reflexion.graphs.feedback import create_feedback
from langgraph_reflexion.graphs.reducers import merge_results
from langgraph_reflexion.graphs.reflexion import create_reflexion
from langgraph_reflexion.models.errors import InputError, ModelError, ReflexionError
from langgraph_reflexion.nodes.policy import Policy
from langgraph_reflexion.nodes.settings import Limits

__all__ = [
    "Comparison",
    "InputError",
    "Limits",
    "ModelError",
    "Policy",
    "ReflexionError",
    "ResultView",
    "compare",
    "create_feedback",
    "create_reflexion",
    "merge_results",
]
