"""The learner, its sources of lessons, and the store that keeps them."""

import logging

from langgraph_reflexion.core.conversation import ToolCall
from langgraph_reflexion.core.errors import StaleLessonError, StoreError
from langgraph_reflexion.core.trace import Trace
from langgraph_reflexion.memory.advice import Advice
from langgraph_reflexion.memory.checking import Check
from langgraph_reflexion.memory.evidence import Effect
from langgraph_reflexion.memory.learner import Learner
from langgraph_reflexion.memory.learning.context import Question
from langgraph_reflexion.memory.learning.sources import SOURCES
from langgraph_reflexion.memory.lesson import Event, Lesson
from langgraph_reflexion.memory.proof.outcomes import Summary
from langgraph_reflexion.memory.recall.examples import Shortlist
from langgraph_reflexion.memory.store import LessonStore

__all__ = [
    "SOURCES",
    "Advice",
    "Check",
    "Effect",
    "Event",
    "Learner",
    "Lesson",
    "LessonStore",
    "Question",
    "Shortlist",
    "StaleLessonError",
    "StoreError",
    "Summary",
    "ToolCall",
    "Trace",
]

# Only here: other folders warn of a guessed encoding, which must be seen.
logging.getLogger(__name__).addHandler(logging.NullHandler())
