"""Lessons in Chroma: storage, recall and track record."""

from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.store import LessonStore
from langgraph_reflexion.models.errors import StoreError

__all__ = ["Lesson", "LessonStore", "StoreError"]
