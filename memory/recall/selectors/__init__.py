"""Which solved examples a task is shown. The nearest are not always the best."""

from langgraph_reflexion.memory.recall.selectors.nearest import nearest
from langgraph_reflexion.memory.recall.selectors.protocol import Selector, Shortlist
from langgraph_reflexion.memory.recall.selectors.questions import same_question, with_casebook
from langgraph_reflexion.memory.recall.selectors.votes import by_votes

__all__ = ["SELECTORS", "Selector", "Shortlist"]

# By their names in a namespace's record. The first serves until another has done better.
SELECTORS: dict[str, Selector] = {
    "nearest": nearest,
    "votes": by_votes,
    "question": same_question,
    "casebook": with_casebook,
}
