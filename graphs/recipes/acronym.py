"""Self-Refine's acronym task. Code checks the letters, and a model judges the rest."""

import re
import unicodedata
from typing import Any

from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.embedded import held_to, terse
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import Attempt, Brief, Criterion, Draft, Rubric, Score
from langgraph_reflexion.nodes.actors.protocol import ModelActor
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

INSTRUCTIONS = (
    "Invent an acronym for the title, from the first letters of its words, in their order. "
    "Reply with the acronym alone: one word."
)
# Without this, a small model answers the feedback by repeating it.
AGAIN = "Now reply with a different acronym, and no other word."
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
    defaults: dict[str, Any] = {"instructions": INSTRUCTIONS, "model": model, "name": "acronym"}
    checks = [AcronymRubric(ACRONYM_CRITERIA, name="acronym"), *listed(evaluators)]
    writer = AcronymWriter(terse(model, 24, stop=["\n", " ("]))
    return create_reflexion(writer, checks, **defaults | options)


class AcronymWriter(ModelActor):
    """Holds the embedded model to the title's letters by a grammar, as it cannot see letters."""

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        model = held_to(self.model, letters) if (letters := _grammar(brief.task)) else self.model
        return ModelActor(model, AGAIN).steps(brief)


class AcronymRubric(Rubric):
    """Scores 0, without asking the judge, if the letters do not fit the title."""

    def steps(self, attempt: Attempt, /) -> Steps[Score]:
        if complaint := misfit(attempt.answer, attempt.task):
            return Score(0.0, complaint, passed=False, mistakes={"letters": complaint})
        return (yield from super().steps(attempt))


def misfit(acronym: str, title: str) -> str:
    """Return feedback unless the acronym is made of the beginnings of the title's words.

    Example:
        >>> misfit("RADAR", "Radio Detection and Ranging")
        ''
    """
    words, letters = _words(title), "".join(_words(acronym))
    if not _has_initials(words):
        return ""
    spelled = {0}  # how many of the letters the words so far can spell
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


def _grammar(title: str) -> str:
    """A GBNF grammar for the beginnings of two or more of the title's words, or "" for none."""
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
