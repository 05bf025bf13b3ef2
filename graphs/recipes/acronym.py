"""Self-Refine's acronym task. Code checks the letters, which a model cannot be trusted to judge."""

import re
import unicodedata
from typing import Any

from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.text import clip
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
_LONGEST = 40  # letters, far beyond any acronym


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


def misfit(acronym: str, title: str) -> str:
    """Why the acronym is not made of the beginnings of the title's words, in order. Empty if it is.

    Example:
        >>> misfit("RADAR", "Radio Detection and Ranging")
        ''
    """
    words, letters = _words(title), "".join(_words(acronym))
    if not _has_initials(words):
        return ""
    spelled = {0}
    for word in words:
        spelled |= {
            end
            for start in spelled
            for end in range(start, min(len(letters), _LONGEST) + 1)
            if word.startswith(letters[start:end])
        }
    if len(letters) > 1 and len(letters) in spelled and letters not in words:
        return "" if letters != "".join(words) else "That is the whole title. Shorten it."
    initials = ", ".join(f"{word[0]} ({word.title()})" for word in words[:_LONGEST])
    return (
        f"{clip(acronym, _LONGEST)} does not spell out the title. Take the first letters of "
        f"several words, in this order, and add none: {initials}."
    )


def grammar(title: str) -> str:
    """In GBNF, the beginnings of two or more of the title's words, in order. Empty for no limit."""
    words = _words(title)[:_LONGEST]
    if not _has_initials(words):
        return ""
    starts = [" | ".join(f'"{word[:end]}"' for end in (1, 2, 3)) for word in words]
    # fromN is the beginning of word N or of a later one, and then perhaps of more.
    rules = [f"from{n} ::= ({x}) from{n + 1}? | from{n + 1}" for n, x in enumerate(starts[:-1])]
    root = " | ".join(f"({x}) from{n + 1}" for n, x in enumerate(starts[:-1]))
    return "\n".join([f"root ::= {root}", *rules, f"from{len(rules)} ::= {starts[-1]}"])


def _has_initials(words: list[str]) -> bool:
    return len(words) > 1 and "".join(words).isascii()


def _words(text: str) -> list[str]:
    plain = re.sub(r"[\u0300-\u036f'’]", "", unicodedata.normalize("NFKD", text))
    return re.findall(r"[^\W_]+", plain.upper())
