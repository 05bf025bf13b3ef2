"""The loop, and the graphs around it."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from langgraph_reflexion.core.errors import InputError, ModelError, ReflexionError
from langgraph_reflexion.graphs.feedback import create_feedback
from langgraph_reflexion.graphs.reducers import merge_results
from langgraph_reflexion.graphs.reflexion import create_reflexion
from langgraph_reflexion.nodes.policy import Policy
from langgraph_reflexion.nodes.settings import Limits

if TYPE_CHECKING:
    from langgraph_reflexion.experiments import Comparison, ResultView, compare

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


def __getattr__(name: str) -> Any:
    """Three names live in `experiments`, which imports this folder, so they load when used."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("langgraph_reflexion.experiments"), name)
