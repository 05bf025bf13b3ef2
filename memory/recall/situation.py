"""Find lessons by their own words: by meaning, and by the rare words that a situation shares."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import lru_cache
from math import log

import numpy as np
from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import (
    ToolCall,
    calls_in,
    exchange,
    own_words,
    request_places,
    trajectory,
)
from langgraph_reflexion.core.text import clip, is_identifier, stems
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.privacy.values import terms
from langgraph_reflexion.memory.relations import current
from langgraph_reflexion.memory.storage.records import Filter, Records
from langgraph_reflexion.memory.storage.similarity import Vector, unit, without_headers

POOL = 200  # the nearest in meaning, among which words are compared
PART_CHARACTERS = 1000
RARE_WORD, RARE_NAME, MOST_FOR_WORDS = 0.05, 0.3, 0.4  # what each adds to the similarity
FEWEST = 50  # lessons that rarity is judged against, since in a handful every word is rare


def situation_of(messages: Sequence[BaseMessage]) -> list[str]:
    """The user's latest turn, and the call since then that has just failed, with its error."""
    if not request_places(messages):
        return []
    asked, added = exchange(messages)
    failed = [call for call in calls_in(trajectory(added))[-1:] if call.failed]
    return [own_words(asked[-1]), *map(at_a_call, failed)]


def at_a_call(call: ToolCall) -> str:
    return f"{clip(call.result, PART_CHARACTERS)}\n{clip(call.action, PART_CHARACTERS)}".strip()


def relevance(
    records: Records, situation: Sequence[str], others: Sequence[Lesson] = ()
) -> dict[str, float]:
    """How well each of the nearest lessons fits any part of a situation, the best first.

    Args:
        others: Lessons to rank too, which no shelf has.
    """
    vectors: dict[str, Vector] = {}
    parts = list(dict.fromkeys(without_headers(part) for part in situation if part.strip()))
    for part in parts:
        vectors |= records.nearest("wordings", part, POOL)
    if others and parts:
        vectors |= zip((x.id for x in others), records.vectors.of_statements(others), strict=True)
    if not (texts := records.texts(vectors)):
        return {}
    stored = np.array([vectors[id] for id in texts])
    lengths = np.linalg.norm(stored, axis=1).clip(1e-9)
    alike = (np.vecdot(stored, unit(records.embedder.embed(x).vector)) / lengths for x in parts)
    shared = _rare_words(texts, _keywords(clip("\n".join(situation), 8 * PART_CHARACTERS)))
    scores = {
        id: float(x) + shared[id] for id, x in zip(texts, np.max(list(alike), axis=0), strict=True)
    }
    return dict(sorted(scores.items(), key=lambda pair: (-pair[1], pair[0])))


def lessons_at_hand(
    records: Records, situation: Sequence[str], floor: float, k: int
) -> list[Lesson]:
    """The `k` lessons in use that fit a call or an error best."""
    fitting = [id for id, score in relevance(records, situation).items() if score >= floor]
    live = [x for x in records.lessons(fitting[: 2 * k + 2]) if x.reach != "nothing"]
    kept = current(live)
    return [lesson for lesson in live if lesson.id in kept][:k]


def search_lessons(records: Records, text: str, floor: float) -> list[Lesson]:
    """The lessons in use that hold all of the text's words, and then those that fit it.

    Only their own words count, or a search would reveal what other users had asked.
    """
    scores, wanted = relevance(records, [text], records.house_rules(POOL)), text.casefold().split()
    holding = [
        x
        for x in records.search(Filter(max(wanted, key=len, default="")), newest=True)
        if x.kind != "example"
        and x.is_heard_by(records.user)
        and all(word in x.addressed_text.casefold() for word in wanted)
    ]
    holding.sort(key=lambda x: -scores.get(x.id, 0))
    fitting = records.lessons(id for id, score in scores.items() if score >= floor)
    found = dict.fromkeys([*holding, *fitting])
    return [x for x in found if x.reach in ("similar tasks", "every task")]


def _rare_words(texts: Mapping[str, str], keywords: frozenset[str]) -> dict[str, float]:
    shared = {id: _keywords(text) & keywords for id, text in texts.items()}
    counts, size = Counter(word for own in shared.values() for word in own), max(len(texts), FEWEST)

    def weight(word: str) -> float:
        return (RARE_NAME if word[0] == "`" else RARE_WORD) * log(size / counts[word], size)

    return {id: min(sum(map(weight, sorted(own))), MOST_FOR_WORDS) for id, own in shared.items()}


@lru_cache(4096)
def _keywords(text: str) -> frozenset[str]:
    """Its stems, or in a script without spaces its pairs. A name such as `test_kill` is marked."""
    spaced = "".join(
        x if x == "_" or (x.isalnum() and x.lower() != x.upper()) or x.isdigit() else " "
        for x in text
    )
    names = {f"`{x.casefold()}" for x in spaced.split() if is_identifier(x) and x[0].isalpha()}
    uncased = {x for x in terms(text) if x.isalpha() and x.lower() == x.upper()}
    return frozenset(stems(spaced.replace("_", " ")) | names | uncased)
