"""The loop, and the graphs around it."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from langgraph_reflexion.core.errors import InputError, ModelError, ReflexionError
from langgraph_reflexion.graphs.feedback import create_feedback
from langgraph_reflexion.graphs.reflexion import create_reflexion, merge_results
from langgraph_reflexion.nodes.policy import Policy
from langgraph_reflexion.nodes.settings import Limits

if TYPE_CHECKING:
    from langgraph_reflexion.experiments import Comparison, ResultView, compare
    from langgraph_reflexion.graphs.middleware.lessons import LessonMiddleware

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
if find_spec("langchain"):  # an extra, without which `import *` must still work
    __all__ += ["LessonMiddleware"]


def __getattr__(name: str) -> Any:
    """Import the middleware and the three names from `experiments` on first use."""
    if name == "LessonMiddleware":
        if name not in __all__:
            raise ImportError("LessonMiddleware needs langchain: install the `agents` extra.")
        return import_module(f"{__name__}.middleware.lessons").LessonMiddleware
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module("langgraph_reflexion.experiments"), name)
