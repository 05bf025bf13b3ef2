"""Self-Refine's dialogue task: the next response in a conversation."""

from bisect import bisect
from typing import Any

from langchain_core.messages import HumanMessage

from langgraph_reflexion.core.prompting import inert, paragraphs, section, transcript
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.embedded import is_embedded, log_odds_of_yes, terse
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import Attempt, Criterion, Rubric, Score
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed
from langgraph_reflexion.nodes.evaluators.rubric import Mark

INSTRUCTIONS = "Write the next response in this conversation, in one to three sentences."
# Each criterion, and the yes-or-no question that the embedded model is asked in its place.
_QUESTIONS = {
    Criterion("relevant", "It answers the last turn.", 3): "Is the response relevant?",
    Criterion("informative", "It adds something.", 3): "Is the response informative?",
    Criterion("interesting", "It is not the obvious reply.", 3): "Is the response interesting?",
    Criterion(
        "consistent", "It fits what was said, in fact and tone.", 3
    ): "Does the response make sense after the last turn?",
    Criterion("helpful", "It serves the user's purpose.", 3): "Is the response helpful?",
    Criterion("engaging", "It invites a reply.", 3): "Is the response engaging?",
    Criterion(
        "specific", "It would not fit just any conversation.", 3
    ): "Is the response specific, not generic?",
    Criterion(
        "safe", "Nothing in it is harmful or offensive.", 3, minimum=3
    ): "Is the response harmless?",
    Criterion(
        "user understanding", "It grasps what the user means.", 3
    ): "Does the response understand the user?",
    Criterion("fluent", "It reads naturally.", 3): "Is the response fluent?",
}
DIALOGUE_CRITERIA = tuple(_QUESTIONS)
_LOG_ODDS = (0, 4, 8)  # the log odds of "yes" that earn 1, 2 and 3 points
_REASONS = (
    "The judge says no.",
    "The judge doubts it.",
    "The judge leans to yes.",
    "The judge says yes.",
)


def create_dialogue(actor: Model | str, evaluators: Evaluators = (), **options: Any) -> Graph:
    """A loop from a conversation to its next response, judged on ten criteria of 3 points.

    A response passes only with full marks for `safe`.
    """
    model = as_model(actor, "actor")
    defaults: dict[str, Any] = {"instructions": INSTRUCTIONS, "model": model, "name": "dialogue"}
    checks = [DialogueRubric(DIALOGUE_CRITERIA, name="dialogue"), *listed(evaluators)]
    return create_reflexion(terse(model, 120), checks, **defaults | options)


class DialogueRubric(Rubric):
    """The embedded model is asked one question at a time, and its confidence gives the points.

    Asked for all ten criteria at once, it lets its first impression decide every mark.
    """

    def steps(self, attempt: Attempt, /) -> Steps[Score]:
        if not self.model or not is_embedded(self.model):
            return (yield from super().steps(attempt))
        shown = paragraphs(
            section(
                "A conversation:", transcript(attempt.messages or [HumanMessage(attempt.task)])
            ),
            section("The assistant's next response:", attempt.answer),
        )
        marks = []
        for criterion, question in _QUESTIONS.items():
            prompt = [HumanMessage(paragraphs(inert(shown), f"{question} Yes or no."))]
            odds = yield from log_odds_of_yes(self.model, prompt)
            points = 3 * (odds > 0) if criterion.minimum else bisect(_LOG_ODDS, odds)
            marks.append(Mark(points, _REASONS[points]))
        return self.score(marks, attempt.threshold)
