"""Lessons in Chroma: storage, recall and track record."""

from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.store import LessonStore

__all__ = ["Lesson", "LessonStore", "StoreError"]
