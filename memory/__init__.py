"""The learner, its sources of lessons, and the store that keeps them in Chroma."""

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.learner import Learner
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.store import LessonStore

__all__ = ["Advice", "Learner", "Lesson", "LessonStore", "StoreError", "Trace"]
