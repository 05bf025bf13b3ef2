"""How alike two tasks are, leaving out the sentences that they share.

Embedded whole, any two tasks behind one preamble look identical. So a task's vector is a weighted
sum over its sentences, from which the shared ones can be taken out again with no more embedding.
"""

import re
import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import sqrt

import numpy as np
from langchain_core.embeddings import Embeddings
from numpy.typing import NDArray

from langgraph_reflexion.models.batches import FittedBatches
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings

Vector = NDArray[np.float32]

MAX_SENTENCES = 128
CACHED_SENTENCES = 8192
_BOUNDARY = re.compile(r"(?<=[.!?:])\s+|(?<=[。！？；：])|\n")
_PIECE = re.compile(r"\S.{0,299}(?=\s|$)|\S{1,150}")


def sentences(text: str) -> list[str]:
    """Its distinct sentences, long ones in pieces; of a very long text, the first and the last."""
    parts = (" ".join(part.split()) for part in _BOUNDARY.split(text))
    found = list(dict.fromkeys(piece for part in parts for piece in _PIECE.findall(part)))
    if len(found) > MAX_SENTENCES:
        del found[MAX_SENTENCES // 2 : -MAX_SENTENCES // 2]
    return found or ["(no text)"]


@dataclass(frozen=True)
class Embedded:
    """A task: each sentence with its weighted vector."""

    parts: dict[str, Vector]

    @cached_property
    def vector(self) -> Vector:
        total: Vector = np.sum(list(self.parts.values()), axis=0)
        return total

    def similarity(self, text: str, vector: Vector) -> float:
        """Similarity to another task, given its text and its `vector`; 1 for the same task."""
        mine, theirs, own = set(self.parts), set(sentences(text)), self.vector
        # When one task contains the other there is no remainder to compare.
        if (shared := mine & theirs) and shared < mine and shared < theirs:
            common = np.sum([self.parts[sentence] for sentence in shared], axis=0)
            mine, theirs, own, vector = (
                mine - shared,
                theirs - shared,
                own - common,
                vector - common,
            )
        cosine = float(own @ vector / (np.linalg.norm(own) * np.linalg.norm(vector) or 1))
        # Sums of several sentences lie closer together than single ones; this evens that out.
        return 1 - (1 - cosine) * sqrt(min(_breadth(mine), _breadth(theirs), 3))


class Embedder:
    """Embeds each sentence once, which also makes a preamble free from its second task on."""

    def __init__(self, embeddings: Embeddings) -> None:
        self.embeddings = embeddings
        self._batches = FittedBatches(embeddings)
        self._cache = OrderedDict[str, Vector]()
        self._lock = threading.Lock()

    @property
    def name(self) -> str:
        """What the store records, to notice another model."""
        fields = ("model", "model_name", "model_id", "dimensions", "size")
        values = [getattr(self.embeddings, field, None) for field in fields]
        known = [str(value) for value in values if isinstance(value, str | int)]
        return ":".join([type(self.embeddings).__name__, *known])

    @property
    def pending_load(self) -> Callable[[], None] | None:
        """What loads the default model, while that has yet to happen."""
        model = self.embeddings
        return (
            model.load if isinstance(model, MultilingualEmbeddings) and not model.loaded else None
        )

    def embed(self, task: str) -> Embedded:
        wanted = sentences(task)
        with self._lock:
            parts = {text: self._cache[text] for text in wanted if text in self._cache}
        if missing := [text for text in wanted if text not in parts]:
            for text, values in zip(missing, self._batches.embed(missing), strict=True):
                vector = np.asarray(values, dtype=np.float32)
                parts[text] = vector * np.float32(_weight(text) / (np.linalg.norm(vector) or 1))
        with self._lock:
            for text, vector in parts.items():
                self._cache[text] = vector
                self._cache.move_to_end(text)
            while len(self._cache) > CACHED_SENTENCES:
                self._cache.popitem(last=False)
        return Embedded(parts)


def _weight(sentence: str) -> float:
    """A greeting or a label counts for less than a full sentence."""
    return min(len(sentence.encode(errors="replace")), 100) / 100


def _breadth(parts: set[str]) -> float:
    """How many sentences of equal weight these amount to."""
    weights = [_weight(sentence) for sentence in parts]
    return sum(weights) ** 2 / sum(weight**2 for weight in weights)
