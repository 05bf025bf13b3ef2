"""Have a model answer the sources' questions, while nobody holds the store."""

import logging
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from langgraph_reflexion.core.conversation import as_messages
from langgraph_reflexion.core.conversation.answers import is_cut_off
from langgraph_reflexion.core.errors import describe
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.text import json_objects, words
from langgraph_reflexion.memory.learning.context import Question
from langgraph_reflexion.memory.recall.budget import tokens
from langgraph_reflexion.models.asking import object_schema, reply_in_json, reply_to, text_of
from langgraph_reflexion.models.embedded import is_embedded, terse
from langgraph_reflexion.models.meter import origin, warn
from langgraph_reflexion.models.prices import nanodollars, price_of
from langgraph_reflexion.models.wrappers import Model

logger = logging.getLogger(__name__)

QUESTIONS_PER_RUN = 5


class Writer:
    """Asks the model one run's questions. An answer of `None` is one that will not come.

    Attributes:
        details: For each answer, the further fields that its question asked for.
        spent: The calls and tokens that have yet to be counted in the store.
    """

    def __init__(self, model: Model | None, may_ask: Callable[[], bool]) -> None:
        self.answers, self.spent = dict[Question, str | None](), Counter[str]()
        self.details = dict[Question, dict[str, str]]()
        self._model, self._may_ask = model, may_ask

    def answering(self, questions: Sequence[Question]) -> Steps[None]:
        for question in dict.fromkeys(questions):
            answer = None
            if len(self.answers) < QUESTIONS_PER_RUN and self._model is None:
                answer = question.without_model
            elif len(self.answers) < QUESTIONS_PER_RUN and self._model and self._may_ask():
                answer = yield from self._asking(self._model, question)
            self.answers[question] = answer

    def _asking(self, model: Model, question: Question) -> Steps[str | None]:
        self.spent["model_calls"] += 1
        turns, parsed = question.turns, None
        try:
            if is_embedded(model):
                turns, brief = (
                    question.embedded_turns or turns,
                    terse(model, question.tokens, stop=["\n"]),
                )
                reply = yield from reply_to(brief, as_messages(turns))
            else:
                parsed, reply = yield from reply_in_json(
                    model, as_messages(turns), _schema(question)
                )
            text = text_of(reply).strip()
        except Exception as error:
            logger.warning("The model failed to write a lesson: %s", type(error).__name__)
            warn(f"No rule was written for {question.topic}. {describe(error)}")
            return None
        usage = getattr(reply, "usage_metadata", None) or {}
        estimate = tokens(" ".join([*(said for _, said in turns), text]))
        self.spent["learning_tokens"] += (used := usage.get("total_tokens") or estimate)
        if (cost := nanodollars(price_of(reply))) is not None:
            self.spent.update(priced_tokens=used, nanodollars=cost)
        if is_cut_off(origin(reply)) and (question.optional or not is_embedded(model)):
            return ""
        # A provider that enforces no schema may send the JSON, or the bare answer, as text.
        typed = (x for x in (parsed, *json_objects(text)) if isinstance(x, dict) and "answer" in x)
        fields = {name: str(x or "").strip() for name, x in next(typed, {"answer": text}).items()}
        self.details[question] = {name: fields.get(name, "") for name in question.details}
        return _answer(question, fields["answer"])


def _schema(question: Question) -> dict[str, Any]:
    """The reason stands first, so that the model thinks before it answers."""
    answer = (
        {"type": "string", "enum": list(question.choices)}
        if question.choices
        else {"type": "string"}
    )
    details = {name: {"type": "string"} for name in question.details}
    return object_schema({"reason": {"type": "string"}, "answer": answer, **details})


def _answer(question: Question, answer: str) -> str:
    if question.choices:
        return next((x for x in question.choices if [x] == words(answer)[:1]), "")
    return "" if words(answer) == ["none"] else answer
