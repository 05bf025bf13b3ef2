"""Let many examples vote on an answer, by kernel ridge regression on meaning and wording."""

from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from langgraph_reflexion.core.words import words
from langgraph_reflexion.memory.storage.similarity import Vector

RIDGE = 0.05
SHARPNESS = 2.5  # near examples count for far more than distant ones
WORDING = 0.15  # the share of character n-grams in a likeness, beside the embedding
BUCKETS, CHARACTERS = 4096, 1000


class Text(NamedTuple):
    text: str
    vector: Vector


def scores(
    task: Text, known: Sequence[Text], labels: Sequence[str], wording: float = WORDING
) -> dict[str, float]:
    """For each of the known texts' labels, the highest first. A sure one scores about 1."""
    votes = defaultdict[str, float](float)
    for label, weight in zip(labels, weights(task, known, wording), strict=True):
        votes[label] += weight
    return dict(sorted(votes.items(), key=lambda pair: -pair[1]))


def weights(task: Text, known: Sequence[Text], wording: float) -> list[float]:
    """What each known text's answer counts for in the task's."""
    features = np.array([_features(text, wording) for text in (task, *known)])
    alike = np.exp(SHARPNESS * (features @ features.T - 1))
    return list(np.linalg.solve(alike[1:, 1:] + RIDGE * np.eye(len(known)), alike[0, 1:]).tolist())


def _features(text: Text, wording: float) -> NDArray[np.float32]:
    """The product of two is a weighted mean of two cosines."""
    meaning, grams = _unit(text.vector), _grams(text.text[:CHARACTERS])
    return np.concatenate([meaning * (1 - wording) ** 0.5, grams * wording**0.5])


@lru_cache(1024)
def _grams(text: str) -> NDArray[np.float32]:
    spaced = f" {' '.join(words(text.replace('_', ' ')))} "
    grams = {spaced[at : at + n] for n in (3, 4, 5) for at in range(len(spaced) - n + 1)}
    hashes = np.array([crc32(gram.encode(errors="replace")) for gram in grams], dtype=np.int64)
    signs = 1 - 2 * (hashes // BUCKETS % 2)  # so that collisions cancel out
    return _unit(np.bincount(hashes % BUCKETS, signs, BUCKETS).astype(np.float32))


def _unit(vector: Vector) -> Vector:
    return vector / (np.linalg.norm(vector) or np.float32(1))
