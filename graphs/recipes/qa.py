"""Reasoning: answer a question by chain of thought, or by ReAct."""

import json
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.retrievers import RetrieverLike

from langgraph_reflexion.core import prompting
from langgraph_reflexion.core.result import FORM_ONLY
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.graphs.recipes.library import (
    ACTION_PATTERN,
    Libraries,
    context_text,
    paragraphs,
)
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.asking import ask_json, object_schema, text_field
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import (
    Attempt,
    Brief,
    Criterion,
    Draft,
    EnvironmentActor,
    ExactMatch,
    Rubric,
    Score,
)
from langgraph_reflexion.nodes.actors.environment import explain_ending
from langgraph_reflexion.nodes.actors.protocol import ModelActor, model_for
from langgraph_reflexion.nodes.evaluators.exact_match import words
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, When, listed

THINK = (
    "Reason in two or three short sentences. Then give the answer alone, in as few words as "
    "possible, and in the text's own words if it has them."
)
YES_OR_NO = "Say yes or no only if that is asked."
THINK_AGAIN = (
    "Reason in two or three short sentences: what else in the text could be the answer? Then list "
    "three different answers, the likeliest first. Copy each from the text, in one to four words."
)
REACT = (
    "Answer the question. First search for each thing that it names, one at a time. As soon as "
    "the pages tell you, finish with the answer alone: a name, a date or a few words, never a "
    "sentence."
)
CRITERIA = (
    Criterion("direct", "It gives the kind of thing that the question asks for."),
    Criterion("correct", "It agrees with the given text or, if there is none, with known facts."),
)
_CLOSED_QUESTION = re.compile(
    r"\W*(?:is|are|was|were|do|does|did|has|have|had|can|could|will|would|should)\b", re.IGNORECASE
)
_REASONING, _ANSWER = ({"type": "string", "maxLength": length} for length in (800, 200))
_ANSWERS = {"type": "array", "items": _ANSWER, "minItems": 1, "maxItems": 3}
_WORDS_OF_A_NAME = 5  # a longer answer is a sentence


def create_qa(
    actor: Model | str,
    evaluators: Evaluators = (),
    *,
    react: bool = False,
    retriever: RetrieverLike | None = None,
    max_steps: int = 6,
    **options: Any,
) -> Graph:
    """A loop from a question to a short answer.

    With `task_data["answer"]` it is graded by exact match and F1, and the loop learns only that it
    was wrong. Without, a rubric judges or, with `candidates`, the commonest answer wins.
    `task_data["hidden_answer"]` grades only the final answer, into the result's `hidden`.

    Args:
        actor: A chat model or its name.
        evaluators: Further ones.
        react: Whether to search `task_data["context"]`, instead of reading all of it.
        retriever: Any LangChain retriever, to search in its place. Implies `react`.
        max_steps: ReAct's actions in one attempt.
        **options: As in `create_reflexion`.
    """
    model, gold = as_model(actor, "actor"), ExactMatch(hotpot=True)
    hidden = ExactMatch(key="hidden_answer", name="hidden_answer", hotpot=True)
    votes = options.get("candidates", 1) != 1
    reads_all = not react and retriever is None  # otherwise its steps show what it has read
    judge = ReadingRubric(CRITERIA) if reads_all else Rubric(CRITERIA)
    checks: list[Any] = [
        When(gold.has_answer, gold),
        When(lambda data: not gold.has_answer(data), vote if votes else judge),
        *listed(evaluators),
    ]
    defaults: dict[str, Any] = {
        "model": model,
        "hidden": When(hidden.has_answer, hidden),
        "name": "qa",
    }
    if reads_all:
        return create_reflexion(Reasoner(model), checks, **defaults | options)
    searcher = Searcher(
        model, Libraries(retriever, max_steps), max_steps=max_steps, action_pattern=ACTION_PATTERN
    )
    defaults["instructions"] = REACT
    return create_reflexion(searcher, [finished, *checks], **defaults | options)


def vote(attempt: Attempt) -> Score:
    return Score(True, details=FORM_ONLY, outcome=" ".join(words(attempt.answer)) or None)


def finished(attempt: Attempt) -> Score:
    """The answer is a name, a date or a few words from a page, with no explanation."""
    ending = explain_ending(attempt.artifacts, attempt.trajectory)
    return Score(not ending, ending and f"{ending} You gave no answer with finish[...].")


class ReadingRubric(Rubric):
    """A rubric whose judge also sees the task's `context`."""

    def steps(self, attempt: Attempt, /) -> Steps[Score]:
        asked = attempt.messages or [HumanMessage(attempt.task)]
        text = context_text(attempt.data)
        return super().steps(
            replace(attempt, messages=[SystemMessage(text), *asked] if text else asked)
        )


class Searcher(EnvironmentActor):
    """The ReAct actor. A retry's instructions list the rejected answers."""

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        orders = prompting.paragraphs(brief.instructions, rejected(_tried(brief)))
        return super().steps(replace(brief, instructions=orders))


class Reasoner(ModelActor):
    """The chain-of-thought actor. The reflector sees its reasoning, and a judge does not."""

    def check_data(self, data: Mapping[str, Any]) -> None:
        paragraphs(data)

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        # A retry is one turn too: shown its old answer as a turn, a small model defends it.
        first = replace(brief, previous=None, reflections=())
        tried, text = _tried(brief), context_text(brief.data)
        # A small model repeats a rejected answer, so a retry asks for several.
        name, field, sample = (
            ("short_answers", _ANSWERS, ["..."] * 3) if tried else ("answer", _ANSWER, "...")
        )
        orders = [
            THINK_AGAIN if tried else THINK,
            # Given this line with an open question, a small model answers "yes".
            YES_OR_NO if _CLOSED_QUESTION.match(brief.task) else "",
            f"Reply as JSON: {json.dumps({'reasoning': '...', name: sample})}",
        ]
        notes = replace(brief, lessons=()).notes()
        closing = prompting.paragraphs(notes, rejected(tried), " ".join(filter(None, orders)))
        # The list makes a retry differ, so it needs no sampling.
        model = self.model if tried and not brief.candidate else model_for(brief, self.model)
        schema = object_schema({"reasoning": _REASONING, name: field})
        prompt = first.prompt(opening=text, closing=closing)
        return (yield from ask_json(model, prompt, schema, partial(_read, tried, text)))


def rejected(tried: Sequence[str]) -> str:
    quoted = ", ".join(f'"{answer}"' for answer in tried)
    return quoted and f"Not accepted: {quoted}. Give another answer, or a shorter or fuller form."


def _tried(brief: Brief) -> list[str]:
    attempts = brief.attempts if brief.previous or brief.reflections else ()
    return list(dict.fromkeys(x["answer"] for x in attempts if x["answer"]))


def _read(tried: Sequence[str], text: str, reply: dict[str, Any]) -> Draft:
    """Read a reply. Of several answers, prefer a new one, a short one and one in the text."""
    several = reply.get("short_answers")
    given = [str(x).strip() for x in several if x] if isinstance(several, list) else []
    spent, source = [[], *map(words, tried)], " ".join(["", *words(text), ""])

    def flaws(answer: str) -> tuple[bool, ...]:
        own = words(answer)
        return own in spent, len(own) > _WORDS_OF_A_NAME, f" {' '.join(own)} " not in source

    answer = min(list(filter(None, given)) or [text_field(reply, "answer")], key=flaws)
    thought = str(reply.get("reasoning") or "")
    return Draft(answer, [{"thought": thought, "action": f"finish[{answer}]", "observation": ""}])
