"""Recall against the store's size and a bare Chroma query; learn against a lesson's history."""

import itertools
import sys
import tempfile
import zlib

import chromadb
import numpy as np
from timing import medians, report

from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.memory import Lesson, LessonStore
from langgraph_reflexion.memory.chroma.sheet import lesson_key
from langgraph_reflexion.memory.experience import Experience, Outcome
from langgraph_reflexion.memory.learning import Learning
from langgraph_reflexion.models import MultilingualEmbeddings

LARGE = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
numbers = itertools.count()


class FastFiller(MultilingualEmbeddings):
    """Queries get the real model. Filler gets clustered random vectors, to build in minutes."""

    def embed_documents(self, texts):
        if not texts[0].startswith("filler"):
            return super().embed_documents(texts)
        seed = zlib.crc32(texts[0].encode())
        centre, noise = (np.random.default_rng(s).normal(size=384) for s in (seed % 300, seed))
        return [centre + noise / 2]


def filled(folder, size):
    """Lessons for similar tasks, three house rules, and three lessons that the queries match."""
    store = LessonStore(folder, embeddings=FastFiller())
    fields = {"kind": "reflection", "status": "trial", "namespace": "default", "created_at": now()}
    for start in range(0, size, 1000):
        sheet, batch = store.sheet(), range(start, start + 1000)
        lessons = [
            Lesson(id=digest(n), text=f"Lesson {n}", task=f"filler {n}", **fields) for n in batch
        ]
        sheet.fetch(lesson_key(lesson.id) for lesson in lessons)
        for lesson in lessons:
            sheet.save(lesson)
        sheet.commit()
    for n in range(3):
        store.add(f"House rule {n}")
        store.add(f"Lesson on refunds {n}", task=question())
    return store


def question():
    return f"How do I get a refund for order {next(numbers)}, which arrived broken last week?"


def learn(store, lesson):
    outcome = Outcome(True, {"check": True}, {}, lessons=[lesson.id])
    run = Experience(f"run {next(numbers)}", "A task", "task", [outcome])
    Learning(store.sheet(), run, store.min_similarity).record({})


with tempfile.TemporaryDirectory() as root:
    small, large = filled(f"{root}/small", 1000), filled(f"{root}/large", LARGE)
    client = chromadb.PersistentClient(
        f"{root}/large", chromadb.Settings(anonymized_telemetry=False)
    )
    name = next(found.name for found in client.list_collections() if "index" in found.name)
    index, embed = client.get_collection(name, embedding_function=None), FastFiller().embed_query
    times = medians(
        {
            "small": lambda: small.recall(question()),
            "large": lambda: large.recall(question()),
            "bare": lambda: index.query([embed(question())], n_results=3),
        },
        rounds=100,
    )
    print("Recalled, of 6:", *(len(store.recall(question())) for store in (small, large)))
    report(f"Recall at {LARGE:,} lessons, against 1,000", times["large"], times["small"], 2)
    report("The same, against a bare embed and query", times["large"], times["bare"], 2)

    new, old = small.add("New"), small.add("Old")
    for _ in range(2000):
        learn(small, old)
    times = medians({"new": lambda: learn(small, new), "old": lambda: learn(small, old)}, rounds=50)
    report("Learn for a lesson with 2,000 uses, against a new one", times["old"], times["new"])
