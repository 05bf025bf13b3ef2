"""Memory's view of a task's label, and how often such a view has been right."""

from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import groupby
from operator import itemgetter

from langgraph_reflexion.core.result import Vote
from langgraph_reflexion.memory.recall.classifier import Text, scores
from langgraph_reflexion.memory.storage.records import EXAMPLES_TRIAL, VOTES
from langgraph_reflexion.memory.storage.shelves import EXAMPLES
from langgraph_reflexion.memory.storage.transaction import Transaction

VOTERS = 400  # the nearest examples. Farther ones hardly move the vote
LABELS_NAMED = 3
WELL_KNOWN = 5  # examples. A label with fewer gathers too little, so its score is raised


def vote_on(records: Transaction, task: str, labels: Sequence[str]) -> Vote | None:
    """Each label's name is its first example, so that one that is yet to be seen can win too."""
    near, allowed = records.nearest(EXAMPLES, task, VOTERS), set(labels)
    found = records.lessons(near, baselines=False)
    examples = [x for x in found if x.reach != "nothing" and x.text in allowed]
    if not examples or records[EXAMPLES_TRIAL].withdrawn_at:
        return None
    names = [label.replace("_", " ") for label in labels]
    vectors = records.embedder.vectors(names)
    known = [
        *(Text(x, vectors[x]) for x in names),
        *(Text(x.task or "", near[x.id]) for x in examples),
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
    right = round(share_right(records[VOTES].outcomes.values(), margin), 3)
    return {"labels": ranking[:LABELS_NAMED], "margin": margin, "right": right}


def share_right(outcomes: Iterable[tuple[float, bool]], margin: float) -> float:
    """The best record of the votes above any bar that this margin clears.

    So a surer vote never claims less, though it has fewer like it.
    """
    best, right, cast = 0.0, 0, 0
    for bar, tied in groupby(sorted(outcomes, reverse=True), key=itemgetter(0)):
        results = [was_right for _, was_right in tied]
        right, cast = right + sum(results), cast + len(results)
        if bar <= margin:
            # One more miss is assumed, so that a short record claims little.
            best = max(best, right / (cast + 1))
    return best
