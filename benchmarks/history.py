"""What a run with memory costs, and whether that grows with the store's history."""

import itertools
import random
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from socket import create_server

from timing import mean_cpu, medians, report, verdict

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.memory import LessonStore, StoreError
from langgraph_reflexion.models import ScriptedChatModel

RUNS, CLIENTS, BUDGET = 3000, 200, 40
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


def seeded(location):
    store = LessonStore(location)
    store.add("Be brief.")
    for thing in THINGS:  # so that a new store's recall has as much to choose from
        for number in range(3):
            store.add(f"Lesson {number}", task=f"Where is the {thing} of my order {number}?")
    return store


def cost_of_a_run():
    with seeded(None) as store:
        kinds = {"passes at once": 1, "fails, reflects and passes": 2}
        stores = {"with": store, "without": None}
        runs = {(x, y): runner(stores[y], kinds[x]) for x in kinds for y in stores}
        cpu = mean_cpu(runs, rounds=100)
    for kind in kinds:
        report(f"CPU of a run that {kind}, with memory", cpu[kind, "with"], cpu[kind, "without"])
        print(f"  Under {BUDGET} ms: {verdict(cpu[kind, 'with'] < BUDGET)}")


def after_many_runs():
    with seeded(None) as new, seeded(None) as old:
        runs = {"new": runner(new, 1, 2), "old": runner(old, 1, 2)}
        for _ in range(RUNS):
            runs["old"]()
        cpu = mean_cpu(runs, rounds=100)
        what = f"CPU a run after {RUNS:,} runs ({len(old.lessons()):,} lessons)"
    report(f"{what}, against the first 100", cpu["old"], cpu["new"], 1.1)


@contextmanager
def chroma_server():
    with create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:
        command = [Path(sys.executable).parent / "chroma", "run", "--host", "127.0.0.1"]
        server = subprocess.Popen(
            [*command, "--port", str(port), "--path", folder], stdout=subprocess.DEVNULL
        )
        try:
            yield f"http://127.0.0.1:{port}"
        finally:
            server.kill()
            server.wait()


def after_many_clients():
    def client(url, namespace):
        with LessonStore(url, namespace=namespace) as store:
            runner(store, 1)()

    with chroma_server() as url, LessonStore(url) as store:
        for seconds_left in range(60, -1, -1):
            try:
                store.lessons()
                break
            except StoreError:
                assert seconds_left, "The Chroma server did not start."
                time.sleep(1)
        for namespace in ("new", "old"):
            store.scoped(namespace).add("Be brief.")
        for _ in range(CLIENTS):
            client(url, "old")
        times = medians({x: partial(client, url, x) for x in ("new", "old")}, rounds=20)
    what = f"A server's client after {CLIENTS} others, against the first 20"
    report(what, times["old"], times["new"], 1.1)


for measure in (cost_of_a_run, after_many_runs, after_many_clients):
    if measure.__name__ in (sys.argv[1:] or [measure.__name__]):
        measure()
