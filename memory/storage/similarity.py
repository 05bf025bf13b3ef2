"""How alike two tasks are, leaving out the sentences that they share.

Embedded whole, any two tasks behind one preamble look identical. So a task's vector is a weighted
sum over its sentences, from which the shared ones can be taken out again with no more embedding.

The default model also has a quick form, whose small error would swamp what is left once a long
preamble is taken out. So what is subtracted, or subtracted from, is always embedded exactly.
"""

import re
import threading
import unicodedata
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from itertools import product
from math import sqrt

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from langgraph_reflexion.core.forking import after_fork
from langgraph_reflexion.core.text import encodable
from langgraph_reflexion.models.embeddings import (
    FittedBatches,
    MultilingualEmbeddings,
    embed_quickly,
)

Vector = NDArray[np.float32]

MAX_SENTENCES = 128
CACHED_SENTENCES = 8192
TASKS_AT_ONCE = 64
HEADER_MARKS = 4
_BOUNDARY = re.compile(r"(?<=[.!?:])\s+|(?<=[。！？；：])|\n")
_PIECE = re.compile(r"\S.{0,299}(?=\s|$)|\S{1,150}")


def sentences(text: str) -> list[str]:
    """Its distinct sentences, long ones in pieces; of a very long text, the first and the last."""
    parts = (" ".join(part.split()) for part in _BOUNDARY.split(encodable(text)))
    found = list(dict.fromkeys(piece for part in parts for piece in _PIECE.findall(part)))
    if len(found) > MAX_SENTENCES:
        del found[MAX_SENTENCES // 2 : -MAX_SENTENCES // 2]
    return found or ["(no text)"]


@dataclass(frozen=True)
class Embedded:
    """A task: each sentence with its weighted vector."""

    parts: dict[str, Vector]
    exactly: Callable[[Iterable[str]], dict[str, Vector]]

    @cached_property
    def vector(self) -> Vector:
        return _sum(self.parts.values())

    def similarity(self, text: str, vector: Vector) -> float:
        """Similarity to another task, given its text and its stored vector; 1 for the same task."""
        mine, theirs, own = set(self.parts), set(sentences(text)), self.vector
        if mine == theirs:
            return 1.0
        # When one task contains the other there is no remainder to compare.
        forms = set(map(_form, mine)) & set(map(_form, theirs))
        only_mine, only_theirs = (
            {x for x in own if _form(x) not in forms} for own in (mine, theirs)
        )
        if forms and only_mine and only_theirs:
            shared, mine, theirs = theirs - only_theirs, only_mine, only_theirs
            own = _sum(part for sentence, part in self.parts.items() if sentence in mine)
            vector = vector - _sum(self.exactly(sorted(shared)).values())
        cosine = float(own @ vector / (np.linalg.norm(own) * np.linalg.norm(vector) or 1))
        # Sums of several sentences lie closer together than single ones; this evens that out.
        return 1 - (1 - cosine) * sqrt(min(_breadth(mine), _breadth(theirs), 3))


class Embedder:
    """Embeds each sentence once, which also makes a preamble free from its second task on."""

    def __init__(self, embeddings: Embeddings) -> None:
        self.embeddings = embeddings
        self._exact = FittedBatches(embeddings).embed
        # A subclass may embed in its own way.
        self._quick = embed_quickly if type(embeddings) is MultilingualEmbeddings else None
        self._reset()
        after_fork(self, Embedder._reset)

    def _reset(self) -> None:
        self._cache = OrderedDict[str, tuple[Vector, bool]]()  # with whether it is exact
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        """The model's name, which a store records to notice a change."""
        fields = ("model", "model_name", "model_id", "dimensions", "size")
        values = [getattr(self.embeddings, field, None) for field in fields]
        known = [str(value) for value in values if isinstance(value, str | int)]
        return ":".join([type(self.embeddings).__name__, *known])

    @property
    def pending_load(self) -> Callable[[], None] | None:
        """The function that loads the default model, until it is loaded."""
        model = self.embeddings
        return (
            model.load if isinstance(model, MultilingualEmbeddings) and not model.loaded else None
        )

    def embed(self, task: str) -> Embedded:
        """A task embedded to search with."""
        return Embedded(self._parts(sentences(task), exact=False), partial(self._parts, exact=True))

    def vectors(self, tasks: Iterable[str]) -> dict[str, Vector]:
        """The tasks' vectors to store. Those of several sentences are exact, for subtracting."""
        split = [(task, sentences(task)) for task in dict.fromkeys(tasks)]
        vectors: dict[str, Vector] = {}
        for start, exact in product(range(0, len(split), TASKS_AT_ONCE), (False, True)):
            batch = [x for x in split[start : start + TASKS_AT_ONCE] if (len(x[1]) > 1) == exact]
            parts = self._parts((sentence for _, own in batch for sentence in own), exact=exact)
            vectors |= {task: _sum(parts[sentence] for sentence in own) for task, own in batch}
        return vectors

    def has_vector(self, task: str) -> bool:
        """Whether `vectors` would need no model for it."""
        own = sentences(task)
        return len(self._cached(own, exact=len(own) > 1)) == len(own)

    def similarity(self, one: str, other: str) -> float:
        return self.embed(one).similarity(other, self.vectors([other])[other])

    def _cached(self, texts: list[str], *, exact: bool) -> dict[str, tuple[Vector, bool]]:
        with self._lock:
            return {x: hit for x in texts if (hit := self._cache.get(x)) and hit[1] >= exact}

    def _parts(self, texts: Iterable[str], *, exact: bool) -> dict[str, Vector]:
        found = self._cached(wanted := list(dict.fromkeys(texts)), exact=exact)
        if missing := [text for text in wanted if text not in found]:
            quick = None if exact else self._quick
            for text, values in zip(missing, (quick or self._exact)(missing), strict=True):
                vector = np.asarray(values, dtype=np.float32)
                scale = np.float32(_weight(text) / (np.linalg.norm(vector) or 1))
                found[text] = vector * scale, quick is None
        with self._lock:
            for text, entry in found.items():
                self._cache[text] = entry
                self._cache.move_to_end(text)
            while len(self._cache) > CACHED_SENTENCES:
                self._cache.popitem(last=False)
        return {text: found[text][0] for text in wanted}


def without_headers(text: str) -> str:
    """The text's sentences, less any header, unless that is all that it has."""
    prose = [sentence for sentence in sentences(text) if _form(sentence) == sentence]
    return "\n".join(prose) or text


@lru_cache(CACHED_SENTENCES)
def _form(sentence: str) -> str:
    """What two sentences have in common if they are the same, or one header with other values.

    A header has a number, and is held together by its marks where prose has words.
    """
    marks = [
        x for x in sentence if not (x.isalnum() or x.isspace() or unicodedata.category(x)[0] == "M")
    ]
    is_header = len(marks) >= max(HEADER_MARKS, len(sentence.split()) / 3)
    return "".join(marks) if is_header and any(map(str.isdigit, sentence)) else sentence


def _sum(vectors: Iterable[Vector]) -> Vector:
    total: Vector = np.sum(list(vectors), axis=0)
    return total


def _weight(sentence: str) -> float:
    """A sentence's weight. A greeting or a label counts for less than a full sentence."""
    return min(len(sentence.encode(errors="replace")), 100) / 100


def _breadth(parts: set[str]) -> float:
    """How many sentences of equal weight these amount to."""
    weights = [_weight(sentence) for sentence in parts]
    return sum(weights) ** 2 / sum(weight**2 for weight in weights)


def unit(vector: Vector) -> Vector:
    return vector / (np.linalg.norm(vector) or np.float32(1))
