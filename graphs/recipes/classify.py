"""Give each text one label from a list."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import draw
from langgraph_reflexion.core.prompting import paragraphs
from langgraph_reflexion.core.result import CHECKS_MEMORY, FORM_ONLY, FROM_MEMORY
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.text import clip, one_line
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models.embedded import held_to
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import Attempt, Brief, Draft, Score
from langgraph_reflexion.nodes.actors.protocol import ModelActor
from langgraph_reflexion.nodes.evaluators.exact_match import references_in
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

MOST_LABELS = 500
CHECKED = 0.1  # the share of tasks that go to the model although memory could answer
MIN_ACCURACY = 0.6  # the accuracy that a vote needs for the model to be told of it
HIGH_ACCURACY = 0.9  # below it the model is told of several labels, since it copies a single one
HINT = "Solved messages suggest the label {}."
HINTS = "Solved messages suggest one of the labels {}."
INSTRUCTIONS = "Classify each message. Reply with the one label that fits it best:\n{labels}"


def create_classify(
    actor: Model | str,
    evaluators: Evaluators = (),
    *,
    labels: Sequence[str] | Mapping[str, str],
    from_memory: float | None = None,
    **options: Any,
) -> Graph:
    """A loop from a text to its label.

    It must be the label in `task_data["answer"]`. Where that is missing, any of the labels passes.

    Args:
        actor: A chat model or its name.
        evaluators: Further ones.
        labels: Their names, or a description for each name.
        from_memory: An accuracy, such as 0.95, at which memory answers without the model.
        **options: As in `create_reflexion`. `instructions` follow the recipe's own.
    """
    if from_memory is not None:
        if type(from_memory) is not float or not 0.5 <= from_memory < 1:
            raise InputError(f"from_memory is {from_memory!r}. Use a share from 0.5 to below 1.")
        store = getattr(given := options.get("memory"), "memory", given)
        if isinstance(store, LessonStore) and not store.examples_shown:
            raise InputError("from_memory needs examples. Open the store with examples=3.")
    known, model = Labels(labels), as_model(actor, "actor")
    orders = paragraphs(INSTRUCTIONS.format(labels=known.listing), options.pop("instructions", ""))
    defaults: dict[str, Any] = {"instructions": orders, "model": model, "name": "classify"}
    checks = [known, *listed(evaluators)]
    return create_reflexion(Classifier(model, known, from_memory), checks, **defaults | options)


class Labels:
    """The list of labels, and the evaluator. Matching ignores case, spaces and underscores."""

    name = "label"

    def __init__(self, given: object) -> None:
        if not isinstance(given, Mapping | list | tuple) or not 2 <= len(given) <= MOST_LABELS:
            raise InputError(f"labels is {clip(repr(given), 80)}. Give 2 to {MOST_LABELS} labels.")
        self._names: dict[str, str] = {}
        lines = []
        for label in given:
            name, meaning = _text(label), given[label] if isinstance(given, Mapping) else None
            if not isinstance(label, str | int | float) or not _key(name):
                raise InputError(f"A label is {clip(repr(label), 80)}. Use some text.")
            if _key(name) in self._names:
                raise InputError(f"The labels {self._names[_key(name)]!r} and {name!r} are one.")
            self._names[_key(name)] = name
            lines.append(f"{name}: {_text(meaning)}" if meaning else name)
        self.names, self.listing = list(self._names.values()), "\n".join(lines)

    def find(self, written: object) -> str | None:
        return self._names.get(_key(_text(written)))

    def read(self, reply: str) -> str:
        """Return the label that a reply is, begins with or ends with, or else the reply itself."""
        lines = reply.strip().splitlines() or [""]
        parts = [lines[0], lines[-1], lines[0].rpartition(":")[2], lines[-1].rpartition(":")[2]]
        found = {name for part in parts if (name := self.find(part))}
        return self.find(reply) or (found.pop() if len(found) == 1 else reply)

    def check_data(self, data: Mapping[str, Any]) -> None:
        self._wanted(data)

    def __call__(self, attempt: Attempt) -> Score:
        if not (label := self.find(attempt.answer)):
            said = "Reply with one label from the list, and no other word."
            return Score(False, said, mistakes={"not a label": said})
        if not (wanted := self._wanted(attempt.data)):
            return Score(True, details=FORM_ONLY)
        return Score(label in wanted, "" if label in wanted else "That is not the right answer.")

    def _wanted(self, data: Mapping[str, Any]) -> list[str | None]:
        accepted = references_in(data)
        for label in accepted:
            if not self.find(label):
                raise InputError(f"Its reference {clip(repr(label), 80)} is not among the labels.")
        return [self.find(label) for label in accepted]


class Classifier(ModelActor):
    """Answers from memory's vote, or asks the model and tells it of the vote.

    A grammar holds the embedded model to the labels, and on a retry to those not yet tried.
    """

    def __init__(self, model: Model, labels: Labels, from_memory: float | None) -> None:
        super().__init__(model)
        self._labels, self._from_memory = labels, from_memory
        self.labels = labels.names  # for memory to vote on

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        vote, artifacts = brief.vote, {}
        if vote and self._from_memory and vote["right"] >= self._from_memory:
            if draw("check", brief.run_id) >= CHECKED:
                return Draft(vote["labels"][0], artifacts={FROM_MEMORY: True})
            vote, artifacts = None, {CHECKS_MEMORY: True}  # a hint would bias the check
        if vote and vote["right"] >= MIN_ACCURACY:
            best, likeliest = vote["labels"][0], ", ".join(vote["labels"])
            hint = HINT.format(best) if vote["right"] >= HIGH_ACCURACY else HINTS.format(likeliest)
            brief = replace(brief, lessons=[*brief.lessons, hint])
        tried = (
            [attempt["answer"] for attempt in brief.attempts]
            if brief.previous or brief.reflections
            else []
        )
        names = [name for name in self._labels.names if name not in tried] or self._labels.names
        choice = " | ".join(json.dumps(name, ensure_ascii=False) for name in names)
        draft = yield from ModelActor(held_to(self.model, f"root ::= {choice}")).steps(brief)
        return replace(draft, answer=self._labels.read(draft.answer), artifacts=artifacts)


def distinct_labels(references: Sequence[object]) -> list[str]:
    """Return the labels that the references use, each in its first spelling."""
    each = (x for given in references for x in (given if isinstance(given, list) else [given]))
    return sorted({_key(_text(x)): _text(x) for x in reversed(list(each))}.values(), key=_key)


def _text(label: object) -> str:
    return json.dumps(label) if isinstance(label, bool) else one_line(str(label))


def _key(name: str) -> str:
    return "_".join(name.casefold().strip(" .`*\"'“”").replace("_", " ").split())
