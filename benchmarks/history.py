"""What a run with memory costs, and whether that grows with the store's history."""

import itertools
import random
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, ToolMessage
from release import RELEASE, in_turns
from servers import ChromaServer
from timing import mean_cpu, medians, report

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel

RUNS, CLIENTS = 3000, 200
THINGS = ["parcel", "refund", "invoice", "voucher", "password", "warranty", "address", "card"]
numbers, draw = itertools.count(), random.Random(0)
model = ScriptedChatModel(lambda prompt: f"Reply {next(numbers)}")


def runner(store, *attempts):
    """Each task is new, and passes at one of these attempts. A failure leaves a lesson."""
    graph = create_reflexion(model, lambda a: a.number == a.data["passes"], memory=store)

    def run():
        task = f"What happened to the {draw.choice(THINGS)} of my order {next(numbers)}?"
        out = graph.invoke({"messages": task, "task_data": {"passes": draw.choice(attempts)}})
        assert out["reflexion"]["passed"] and not out["reflexion"]["warnings"]

    return run


def seeded(location, **options):
    store = LessonStore(location, **options)
    store.add("Be brief.")
    for thing in THINGS:  # so that a new store's recall has as much to choose from
        for number in range(3):
            store.add(f"Lesson {number}", task=f"Where is the {thing} of my order {number}?")
    return store


def cpu_so_far(passes_at, remembers):
    """After each 20 runs. It counts all threads, and ends once the index has been written too."""
    with tempfile.TemporaryDirectory() as folder:
        with seeded(folder) as store:
            run = runner(store if remembers else None, passes_at)
            run(), time.sleep(4)
            for _ in range(10):
                yield time.process_time() * 1000
                for _ in range(20):
                    run()
        yield time.process_time() * 1000


def cost_of_a_run():
    for remembers in (True, False):
        for passes_at, kind in ((1, "passes at once"), (2, "fails, reflects and passes")):
            now, then = ((x[-1] - x[0]) / 200 for x in in_turns(cpu_so_far, passes_at, remembers))
            what = f"CPU of a run that {kind}, with{'' if remembers else 'out'} memory"
            report(f"{what}, against {RELEASE}", now, then, 0.6 if remembers else None)


def recalls_and_learns(embeddings):
    """The CPU so far, after each 20 rounds of a recall and a learn from a mended tool error."""
    with tempfile.TemporaryDirectory() as folder:
        with seeded(folder, embeddings=embeddings) as store:
            learner = Learner(store)
            learner.recall("A warm-up."), time.sleep(4)
            for _ in range(10):
                yield time.process_time() * 1000
                for _ in range(20):
                    task = (
                        f"What happened to the {draw.choice(THINGS)} of my order {next(numbers)}?"
                    )
                    advice = learner.recall(task, tools=["track"])
                    chat = [
                        task,
                        *tracked("7", "error"),
                        *tracked("ORD-7", "success"),
                        ("ai", "So."),
                    ]
                    learner.learn(chat, advice=advice, passed=True)
        yield time.process_time() * 1000


def tracked(order, status):
    call = {"name": "track", "args": {"order": order}, "id": order}
    said = "An order's id starts with ORD-." if status == "error" else "It is on its way."
    return AIMessage("", tool_calls=[call]), ToolMessage(said, tool_call_id=order, status=status)


def cost_of_memory():
    for kind, embeddings in (
        ("the default", None),
        ("a free", DeterministicFakeEmbedding(size=384)),
    ):
        now, then = ((x[-1] - x[0]) / 200 for x in in_turns(recalls_and_learns, embeddings))
        report(
            f"CPU of a recall and a learn with {kind} embedding, against {RELEASE}", now, then, 0.6
        )


def after_many_runs():
    with seeded(None) as new, seeded(None) as old:
        runs = {"new": runner(new, 1, 2), "old": runner(old, 1, 2)}
        for _ in range(RUNS):
            runs["old"]()
        cpu = mean_cpu(runs, rounds=100)
        what = f"CPU a run after {RUNS:,} runs ({len(old.lessons()):,} lessons)"
    report(f"{what}, against the first 100", cpu["old"], cpu["new"], 1.1)


def after_many_clients():
    def client(url, namespace):
        with LessonStore(url, ledger=ledger, namespace=namespace) as store:
            runner(store, 1)()

    with (
        tempfile.TemporaryDirectory() as folder,
        ChromaServer(Path(folder)) as server,
        LessonStore(url := server.url, ledger=(ledger := f"sqlite:///{folder}/ledger")) as store,
    ):
        for namespace in ("new", "old"):
            store.scoped(namespace).add("Be brief.")
        for _ in range(CLIENTS):
            client(url, "old")
        times = medians({x: partial(client, url, x) for x in ("new", "old")}, rounds=20)
    what = f"A server's client after {CLIENTS} others, against the first 20"
    report(what, times["old"], times["new"], 1.1)


if __name__ == "__main__":
    for measure in (cost_of_memory, cost_of_a_run, after_many_runs, after_many_clients):
        if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
            measure()
