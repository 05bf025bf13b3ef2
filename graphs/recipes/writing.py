"""Self-Refine's acronym task. The dialogue task was released from here too."""

from typing import Any

from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.graphs.recipes.acronyms import grammar, misfit
from langgraph_reflexion.graphs.recipes.dialogue import (
    DIALOGUE_CRITERIA,
    DIALOGUE_INSTRUCTIONS,
    create_dialogue,
)
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.tuning import Model, held_to, terse
from langgraph_reflexion.nodes import Attempt, Brief, Criterion, Draft, Rubric, Score
from langgraph_reflexion.nodes.actors.chat import ModelActor
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

__all__ = ["DIALOGUE_CRITERIA", "DIALOGUE_INSTRUCTIONS", "create_acronym", "create_dialogue"]

ACRONYM_INSTRUCTIONS = (
    "Invent an acronym for the title, from the first letters of its words, in their order. "
    "Reply with the acronym alone: one word."
)
# Without this, a small model answers the feedback by repeating it.
ACRONYM_AGAIN = "Now reply with a different acronym, and no other word."
ACRONYM_CRITERIA = (
    Criterion("ease of pronunciation", "Read as if it were a word, it is easy to say."),
    Criterion("ease of spelling", "Someone who hears it can guess its letters."),
    Criterion("relation to the title", "Its letters and its sense come from the title."),
    Criterion("positive connotation", "It brings something good to mind."),
    Criterion("well-known", "It is a familiar word."),
)


def create_acronym(actor: Model | str, evaluators: Evaluators = (), **options: Any) -> Graph:
    """A loop from a title to an acronym, judged on five criteria of 5 points."""
    model = as_model(actor, "actor")
    defaults: dict[str, Any] = {
        "instructions": ACRONYM_INSTRUCTIONS,
        "model": model,
        "name": "acronym",
    }
    checks = [AcronymRubric(ACRONYM_CRITERIA, name="acronym"), *listed(evaluators)]
    inventor = Inventor(terse(model, 24, stop=["\n", " ("]))
    return create_reflexion(inventor, checks, **defaults | options)


class Inventor(ModelActor):
    """A small model sees tokens, not letters, so a grammar keeps it to the title's."""

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        model = held_to(self.model, letters) if (letters := grammar(brief.task)) else self.model
        return ModelActor(model, ACRONYM_AGAIN).steps(brief)


class AcronymRubric(Rubric):
    """Letters that do not fit the title score nothing, and cost no call."""

    def steps(self, attempt: Attempt, /) -> Steps[Score]:
        if complaint := misfit(attempt.answer, attempt.task):
            return Score(0.0, complaint, passed=False, mistakes={"letters": complaint})
        return (yield from super().steps(attempt))
