"""A question's paragraphs, and the ReAct environment that searches them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from math import log
from typing import Any

from langchain_core.retrievers import RetrieverLike

from langgraph_reflexion.core import prompting
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.nodes import Observation
from langgraph_reflexion.nodes.evaluators.exact_match import words

Paragraph = tuple[str, str]

# An example, because a small model copies a placeholder such as search[topic] word for word.
ACTIONS = (
    "You can search for a page, lookup a word in that page, and finish with a short answer. To "
    "learn who built Tower Bridge: search[Tower Bridge], lookup[built], finish[John Wolfe Barry]."
)
ACTION_PATTERN = r"^(search|lookup|finish)\[[^\[\]\"\\\n]{1,100}\]$"
_FINISH_PATTERN = ACTION_PATTERN.replace("search|lookup|", "")
_ACTION = re.compile(r"(search|lookup|finish)\s*[\[(:]?\s*(.*?)[\])]?", re.IGNORECASE)
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<=[。！？])")


def paragraphs(data: Mapping[str, Any]) -> list[Paragraph]:
    """Read `context` as titles and texts, from text, a list of texts or HotpotQA's two forms."""
    context = given = data.get("context") or []
    if isinstance(context, dict) and {"title", "sentences"} <= set(context):
        context = list(zip(context["title"], context["sentences"], strict=False))
    try:
        items = context.split("\n\n") if isinstance(context, str) else context
        pairs = items.items() if isinstance(items, dict) else items
        titled = [("", item) if isinstance(item, str) else item for item in pairs]
        return [(str(title), "".join(text)) for title, text in titled]
    except (TypeError, ValueError):
        raise InputError(
            f"task_data['context'] is {clip(repr(given), 80)}. Use text, a list of texts, or "
            "[title, sentences] pairs."
        ) from None


@dataclass(frozen=True)
class Libraries:
    """Makes a `Library` for each attempt, over the retriever or else the task's paragraphs."""

    retriever: RetrieverLike | None
    steps: int

    def check_data(self, data: Mapping[str, Any]) -> None:
        if self.retriever is None and not paragraphs(data):
            raise InputError("ReAct needs paragraphs in task_data['context'], or a retriever.")

    def __call__(self, data: Mapping[str, Any]) -> "Library":
        return Library(paragraphs(data), self.retriever, self.steps)


class Library:
    """ReAct's environment. It prefers unread pages and sentences, since a small model loops."""

    def __init__(self, pages: list[Paragraph], retriever: RetrieverLike | None, steps: int) -> None:
        self._pages, self._retriever, self._steps_left = pages, retriever, steps
        self._open = ""
        self._read: set[Paragraph] = set()
        self._shown: set[tuple[str, str]] = set()

    def reset(self) -> Observation:
        return Observation(ACTIONS, answer="")

    def step(self, action: str, /) -> Observation:
        parsed = _ACTION.fullmatch(action.strip())
        if not parsed or not parsed[2]:
            text = f"That is no action. {ACTIONS}"
        elif parsed[1].lower() == "finish":
            return Observation("Finished.", done=True, answer=parsed[2])
        else:
            sentence = self._lookup(parsed[2]) if parsed[1].lower() == "lookup" else None
            text = sentence or self._search(parsed[2])
        self._steps_left -= 1
        if self._steps_left == 1:
            return Observation(f"{text}\nNow finish.", answer="", pattern=_FINISH_PATTERN)
        return Observation(text, answer="")

    def _search(self, query: str) -> str:
        if self._retriever:
            documents = self._retriever.invoke(query)
            found = [(str(x.metadata.get("title", "")), x.page_content) for x in documents]
        else:
            found = _ranked(self._pages, query)
        if not found:
            return "Nothing found."
        found = [page for page in found if page not in self._read] or found
        (title, self._open), self._shown = found[0], set()
        self._read.add(found[0])
        others = [name for name, _ in found[1:4] if name]
        page = f"{title}: {self._open}" if title else self._open
        return page + (f"\nAlso found: {'; '.join(others)}" if others else "")

    def _lookup(self, word: str) -> str | None:
        for sentence in _SENTENCE_END.split(self._open):
            if word.casefold() in sentence.casefold() and (word, sentence) not in self._shown:
                self._shown.add((word, sentence))
                return sentence
        return None


def _ranked(pages: list[Paragraph], query: str) -> list[Paragraph]:
    """Rank pages by the query's rare words, with a boost for a matching title."""
    wanted = set(words(query))
    bags = [set(words(f"{title} {text}")) for title, text in pages]
    rarity = {word: log(1 + len(pages) / (1 + sum(word in bag for bag in bags))) for word in wanted}

    def relevance(position: int) -> float:
        title = set(words(pages[position][0]))
        named = len(title & wanted) / len(title | wanted) if title else 0
        return sum(rarity[word] for word in wanted & bags[position]) * (1 + 3 * named)

    order = sorted(range(len(pages)), key=relevance, reverse=True)
    return [pages[position] for position in order if relevance(position)]


def context_text(data: Mapping[str, Any]) -> str:
    """The task's paragraphs for a prompt, each after its title."""
    pages = (f"{title}: {text}" if title else text for title, text in paragraphs(data))
    return prompting.paragraphs(*pages)
