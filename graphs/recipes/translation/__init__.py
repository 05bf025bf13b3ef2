"""Translation in three steps: a literal one, its problems, and a free one that fixes them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from langgraph_reflexion.core import prompting
from langgraph_reflexion.core.errors import InputError, require_extra
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.graphs.recipes.general import listing, titled
from langgraph_reflexion.graphs.recipes.translation.checks import (
    faults,
    outline,
    read_glossary,
    split,
    terms_in,
)
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.asking import ask_json, object_schema, text_field
from langgraph_reflexion.models.embedded import is_smollm2
from langgraph_reflexion.models.meter import warn
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import Attempt, Brief, Draft, Score
from langgraph_reflexion.nodes.actors.protocol import BuiltInActor, model_for
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, listed

REQUEST = """Translate the text below from {source} into {target}, in three steps.
1. literal: a literal {target} translation that keeps the Markdown format and omits nothing.
2. problems: where that translation is unidiomatic, not fluent or hard to understand. Quote the \
words, say briefly what is wrong, and add nothing to the content.
3. free: a free {target} translation that mends those problems, and keeps the meaning and the \
format.
Leave code, link targets and numbers as they are. Reply as JSON: {{"literal": "...", "problems": \
[{{"where": "...", "kind": "...", "problem": "..."}}], "free": "..."}}"""
KINDS = ["unidiomatic", "not fluent", "hard to understand"]
TOO_WEAK = "SmolLM2 hardly translates, and the checks see only form. Use a stronger one."

# Without a worked example, a small model drops Markdown's marks and translates code.
EXAMPLE_LANGUAGES = ("English", "Simplified Chinese")
EXAMPLE_TERMS = ["draft = 草稿"]
EXAMPLE_TEXT = (
    "## Saving\n\nTwo things happen:\n\n- `save()` writes 2 drafts.\n- The screen goes dark."
)
EXAMPLE_REPLY = json.dumps(
    {
        "literal": "## 保存\n\n两件事发生：\n\n- `save()` 写入 2 份草稿。\n- 屏幕走向黑暗。",
        "problems": [{"where": "走向黑暗", "kind": "unidiomatic", "problem": "应说“变暗”"}],
        "free": "## 保存\n\n会发生两件事：\n\n- `save()` 写入 2 份草稿。\n- 屏幕变暗。",
    },
    ensure_ascii=False,
)

_TEXT, _SHORT = {"type": "string"}, {"type": "string", "maxLength": 300}
_PROBLEM = object_schema({"where": _SHORT, "kind": {**_TEXT, "enum": KINDS}, "problem": _SHORT})
_PROBLEMS = {"type": "array", "items": _PROBLEM, "maxItems": 8}
_SCHEMA = object_schema({"literal": _TEXT, "problems": _PROBLEMS, "free": _TEXT})

Piece = tuple[str, list[dict[str, str]], str]  # literal, problems, free


def create_translate(
    actor: Model | str,
    evaluators: Evaluators = (),
    *,
    source: str = "English",
    target: str = "Simplified Chinese",
    glossary: Mapping[str, str] | None = None,
    one_prompt: bool = False,
    piece_characters: int = 3000,
    **options: Any,
) -> Graph:
    """A loop from a Markdown text to its translation.

    An attempt's artifacts hold `literal`, `problems` and `free`. A reviewer's feedback becomes a
    house rule, so that terminology carries to later documents.

    Args:
        actor: A chat model or its name.
        evaluators: Further ones, such as a `Rubric` for meaning.
        source: The language, unless `task_data["source_language"]` says otherwise.
        target: The language, unless `task_data["target_language"]` says otherwise.
        glossary: Terms and their translations; `task_data["glossary"]` adds to it.
        one_prompt: Whether to make one call for each piece, and never retry.
        piece_characters: Longer documents are split between blocks.
        **options: As in `create_reflexion`.
    """
    model = as_model(actor, "actor")
    translator = Translator(
        model, source, target, read_glossary(glossary), piece_characters, one_prompt
    )
    defaults: dict[str, Any] = {"model": model, "feedback_reach": "all", "name": "translate"}
    if one_prompt:
        defaults |= {"max_attempts": 1, "strategy": "refine"}
    checks = [translator.translation, *listed(evaluators)]
    return create_reflexion(translator, checks, **defaults | options)


@dataclass
class Translator(BuiltInActor):
    """The recipe's actor. Its method `translation` is the evaluator."""

    model: Model
    source: str
    target: str
    glossary: dict[str, str]
    piece_characters: int
    one_prompt: bool

    def check_data(self, data: Mapping[str, Any]) -> None:
        # Checked for each task, so that a server without the extra still serves its other graphs.
        require_extra("translate", "Translation", "spellchecker")
        self._job(data)

    def translation(self, attempt: Attempt) -> list[Score]:
        _, target, glossary = self._job(attempt.data)
        return [
            Score(not found, "\n".join(found.values()), name=name, mistakes=found)
            for name, found in faults(attempt.task, attempt.answer, target, glossary).items()
        ]

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        if is_smollm2(self.model):
            warn(TOO_WEAK)
        earlier = brief.previous["artifacts"]["pieces"] if brief.previous else []
        pieces = []
        for position, text in enumerate(split(brief.task, self.piece_characters)):
            last = earlier[position] if position < len(earlier) else None
            pieces.append((yield from self._translate(brief, text, last)))
        literals, found, frees = zip(*pieces, strict=True)
        literal, free = "\n\n".join(literals), "\n\n".join(frees)
        problems = [problem for some in found for problem in some]
        lines = [f'"{x["where"]}" ({x["kind"]}): {x["problem"]}' for x in problems]
        steps = {
            "Literal translation": literal,
            "Problems": listing(lines),
            "Free translation": free,
        }
        artifacts = {"literal": literal, "problems": problems, "free": free, "steps": titled(steps)}
        return Draft(free, artifacts={**artifacts, "pieces": frees})

    def _translate(self, brief: Brief, text: str, last: str | None) -> Steps[Piece]:
        if not any(map(str.isalpha, prose := outline(text).prose)):
            return text, [], text
        source, target, glossary = self._job(brief.data)
        terms = [f"{term} = {wanted}" for term, wanted in terms_in(prose, glossary).items()]
        request = _request(
            text, target, terms, last and f"Your last translation:\n{last}", brief.notes()
        )
        prompt: list[BaseMessage] = (
            [SystemMessage(brief.instructions)] if brief.instructions else []
        )
        steps = REQUEST.format(source=source, target=target)
        if (source, target) == EXAMPLE_LANGUAGES:
            shown = prompting.paragraphs(steps, _request(EXAMPLE_TEXT, target, EXAMPLE_TERMS))
            prompt += [HumanMessage(shown), AIMessage(EXAMPLE_REPLY), HumanMessage(request)]
        else:
            prompt.append(HumanMessage(prompting.paragraphs(steps, request)))
        model = model_for(brief, self.model)
        return (yield from ask_json(model, prompt, _SCHEMA, _read, repair=not self.one_prompt))

    def _job(self, data: Mapping[str, Any]) -> tuple[str, str, dict[str, str]]:
        """Return the task's source language, target language and glossary."""
        source = data.get("source_language", self.source)
        target = data.get("target_language", self.target)
        if not all(isinstance(name, str) and name.strip() for name in (source, target)):
            raise InputError(f"The languages are {source!r} and {target!r}. Name both.")
        return source, target, self.glossary | read_glossary(data.get("glossary"))


def _request(text: str, target: str, terms: list[str], *notes: str | None) -> str:
    return prompting.paragraphs(
        *notes,
        f"Use exactly these terms: {'; '.join(terms)}" if terms else "",
        # The text comes last and has no delimiters, which small models would copy.
        f"Write both translations in {target}. The text is all that follows.",
        text,
    )


def _read(reply: dict[str, Any]) -> Piece:
    literal, free = text_field(reply, "literal"), text_field(reply, "free")
    found = reply.get("problems")
    if not isinstance(found, list) or not all(isinstance(x, dict) and "where" in x for x in found):
        raise ValueError('it needs a list of "problems", each with "where", "kind" and "problem"')
    problems = [{name: str(x.get(name, "")) for name in _PROBLEM["required"]} for x in found]
    return literal, problems, free
