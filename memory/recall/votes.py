"""Let many examples vote on an answer, by kernel ridge regression on meaning and wording."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from langgraph_reflexion.core.result import Vote
from langgraph_reflexion.core.text import words
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import ExamplesTrial, Votes
from langgraph_reflexion.memory.storage.similarity import Vector, unit

RIDGE = 0.05
SHARPNESS = 2.5  # near examples count for far more than distant ones
WORDING = 0.15  # the share of character n-grams in a likeness, beside the embedding
BUCKETS, CHARACTERS = 4096, 1000

VOTERS = 400  # the nearest examples. Farther ones hardly move the vote
LABELS_NAMED = 3
WELL_KNOWN = 5  # examples. A label with fewer gathers too little, so its score is raised


class Text(NamedTuple):
    text: str
    vector: Vector


def scores(
    task: Text, known: Sequence[Text], labels: Sequence[str], wording: float = WORDING
) -> dict[str, float]:
    """A score for each label of the known texts, the highest first. A sure one scores about 1."""
    votes = defaultdict[str, float](float)
    for label, weight in zip(labels, weights(task, known, wording), strict=True):
        votes[label] += weight
    return dict(sorted(votes.items(), key=lambda pair: -pair[1]))


def weights(task: Text, known: Sequence[Text], wording: float) -> list[float]:
    """The weight of each known text's answer in the task's."""
    features = np.array([_features(text, wording) for text in (task, *known)])
    alike = np.exp(SHARPNESS * (features @ features.T - 1))
    return list(np.linalg.solve(alike[1:, 1:] + RIDGE * np.eye(len(known)), alike[0, 1:]).tolist())


def _features(text: Text, wording: float) -> NDArray[np.float32]:
    """A vector such that the product of two is a weighted mean of two cosines."""
    meaning, grams = unit(text.vector), _grams(text.text[:CHARACTERS])
    return np.concatenate([meaning * (1 - wording) ** 0.5, grams * wording**0.5])


@lru_cache(1024)
def _grams(text: str) -> NDArray[np.float32]:
    spaced = f" {' '.join(words(text.replace('_', ' ')))} "
    grams = {spaced[at : at + n] for n in (3, 4, 5) for at in range(len(spaced) - n + 1)}
    hashes = np.array([crc32(gram.encode(errors="replace")) for gram in grams], dtype=np.int64)
    signs = 1 - 2 * (hashes // BUCKETS % 2)  # so that collisions cancel out
    return unit(np.bincount(hashes % BUCKETS, signs, BUCKETS).astype(np.float32))


def vote_on(records: Records, task: str, labels: Sequence[str]) -> Vote | None:
    """Let the nearest examples vote on a task's label.

    Each label's name counts as one example, so that a label with no others can win too.
    """
    near, allowed = records.nearest("examples", task, VOTERS), set(labels)
    found = records.lessons(near)
    examples = [x for x in found if x.reach != "nothing" and x.text in allowed]
    if not examples or records.setting(ExamplesTrial).withdrawn_at:
        return None
    names = [label.replace("_", " ") for label in labels]
    vectors = records.embedder.vectors(names)
    known = [
        *(Text(x, vectors[x]) for x in names),
        *(Text(x.search_text, near[x.id]) for x in examples),
    ]
    own = Text(task, records.embedder.embed(task).vector)
    answers = [*labels, *(example.text for example in examples)]
    counts = Counter(answers)
    votes = {
        label: score * max(1, WELL_KNOWN / counts[label]) ** 0.5
        for label, score in scores(own, known, answers).items()
    }
    ranking = sorted(votes, key=votes.__getitem__, reverse=True)
    first, second, *_ = (votes[label] for label in ranking)
    margin = round(max(0, first - second), 3)
    right = round(share_right(records.setting(Votes).outcomes.values(), margin), 3)
    return {"labels": ranking[:LABELS_NAMED], "margin": margin, "right": right}


def share_right(outcomes: Iterable[tuple[float, bool]], margin: float) -> float:
    """How often votes with such a margin were right: the best share above any bar that it clears.

    So a larger margin never gets a lower figure, though fewer votes had one like it.
    """
    best, right, cast = 0.0, 0, 0
    for bar, tied in groupby(sorted(outcomes, reverse=True), key=itemgetter(0)):
        results = [was_right for _, was_right in tied]
        right, cast = right + sum(results), cast + len(results)
        if bar <= margin:
            # One more miss is assumed, so that a short record claims little.
            best = max(best, right / (cast + 1))
    return best
