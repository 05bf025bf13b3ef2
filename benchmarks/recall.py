"""Recall in a large namespace: its cost, and how many of the nearest lessons it finds."""

import itertools
import sys
import tempfile
import zlib
from statistics import median

import numpy as np
from bulk import load_lessons
from release import RELEASE, in_turns
from timing import medians, report, verdict, wait_until_idle

from langgraph_reflexion.core.ids import now
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import MultilingualEmbeddings

LARGE = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
QUERIES = 200
numbers = itertools.count()


def filler(text):
    """A unit vector in one of 300 clusters."""
    seed = zlib.crc32(text.encode())
    centre, noise = (np.random.default_rng(s).normal(size=384) for s in (seed % 300, seed))
    return ((vector := centre + noise / 2) / np.linalg.norm(vector)).astype(np.float32)


class FastFiller(MultilingualEmbeddings):
    """Real tasks get the real model. Filler gets random vectors, to build in minutes."""

    def embed_documents(self, texts):
        if texts[0].startswith("filler"):
            return [filler(texts[0])]
        return super().embed_documents(texts)


def filled(folder, size):
    """Filler, three house rules, and three lessons on refunds that lie far from all filler."""
    store = LessonStore(folder, k=3, embeddings=FastFiller())
    for start in range(0, size, 1000):
        # A lesson is found by its words too. As they are its task's, one vector decides its rank.
        texts = (f"filler {n}" for n in range(start, start + 1000))
        load_lessons(store, ({"text": x, "task": x, "status": "trial"} for x in texts))
    for n in range(3):
        store.add(f"House rule {n}")
        store.add(f"Lesson on refunds {n}", task=question())
    return store


def question():
    return f"How do I get a refund for order {next(numbers)}, which arrived broken last week?"


def recalled(store, task):
    return {lesson.text for lesson in store.recall(task) if not lesson.house}


def measures():
    """The shares of the true nearest three that are found, and then rounds of times."""
    with (
        tempfile.TemporaryDirectory() as root,
        filled(f"{root}/small", 1000) as small,
        filled(f"{root}/large", LARGE) as large,
    ):
        wait_until_idle()
        vectors, hits = np.array([filler(f"filler {n}") for n in range(LARGE)]), 0
        for task in (f"filler query {n}" for n in range(QUERIES)):
            nearest = np.argsort(np.vecdot(vectors, filler(task)))[-3:]
            hits += len(recalled(large, task) & {f"filler {n}" for n in nearest})
        far = sum(len(recalled(large, question())) for _ in range(50))
        yield {"inside a cluster": hits / (3 * QUERIES), "far from all clusters": far / 150}

        # While this store has the index, a second one searches as any other process would.
        with LessonStore(f"{root}/large", k=3, embeddings=FastFiller()) as second:
            stores = {"small": small, "large": large, "second": second}
            for _ in range(10):
                yield medians({x: lambda x=x: stores[x].recall(question()) for x in stores}, 10)


if __name__ == "__main__":
    (found, *now), (found_then, *then) = in_turns(measures)
    for where, share in found.items():
        print(
            f"True nearest three found, {where}: {share:.1%} ({RELEASE}: {found_then[where]:.1%}), "
            f"target 95%: {verdict(share >= 0.95)}"
        )
    small, large, second = (median(x[name] for x in now) for name in ("small", "large", "second"))
    released = median(x["large"] for x in then)
    report(f"Recall at {LARGE:,} lessons, against 1,000", large, small, 2)
    report(f"Recall at {LARGE:,} lessons, against {RELEASE}", large, released, 1)
    report("The same in a process that does not own the index", second, released)
