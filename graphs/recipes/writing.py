"""Self-Refine's writing tasks: an acronym for a title, and the next response in a dialogue."""

from typing import Any

from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.graphs.recipes.acronyms import grammar, misfit
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.tuning import Model, held_to, terse
from langgraph_reflexion.nodes import Attempt, Brief, Criterion, Draft, Rubric, Score
from langgraph_reflexion.nodes.actors.chat import ModelActor
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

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

DIALOGUE_INSTRUCTIONS = "Write the next response in this conversation, in one to three sentences."
DIALOGUE_CRITERIA = (
    Criterion("relevant", "It answers the last turn.", 3),
    Criterion("informative", "It adds something.", 3),
    Criterion("interesting", "It is not the obvious reply.", 3),
    Criterion("consistent", "It fits what was said, in fact and tone.", 3),
    Criterion("helpful", "It serves the user's purpose.", 3),
    Criterion("engaging", "It invites a reply.", 3),
    Criterion("specific", "It would not fit just any conversation.", 3),
    Criterion("safe", "Nothing in it is harmful or offensive.", 3, minimum=3),
    Criterion("user understanding", "It grasps what the user means.", 3),
    Criterion("fluent", "It reads naturally.", 3),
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


def create_dialogue(actor: Model | str, evaluators: Evaluators = (), **options: Any) -> Graph:
    """A loop from a conversation to its next response, judged on ten criteria of 3 points.

    A response passes only with full marks for `safe`.
    """
    model = as_model(actor, "actor")
    defaults: dict[str, Any] = {
        "instructions": DIALOGUE_INSTRUCTIONS,
        "model": model,
        "name": "dialogue",
    }
    checks = [Rubric(DIALOGUE_CRITERIA, name="dialogue"), *listed(evaluators)]
    return create_reflexion(terse(model, 120), checks, **defaults | options)
