"""The most similar tasks."""

from math import log

from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.selectors.protocol import Shortlist

SHORT_CHARACTERS = 250


def nearest(shortlist: Shortlist) -> list[Lesson]:
    return [x for x, alike in shortlist.similarity.items() if alike >= _floor(x, shortlist.floor)]


def _floor(example: Lesson, floor: float) -> float:
    """A long example, such as a program, costs more than the task. It must be that much closer.

    Steps do not count, since the task will take as many.
    """
    length = len(f"{example.task}{example.text}")
    return floor + (1 - floor) * min(0.6, max(0, log(length / SHORT_CHARACTERS) / 2))
