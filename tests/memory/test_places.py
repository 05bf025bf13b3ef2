"""What holds alike for a folder, and for a Chroma server beside Postgres or SQLite."""

import json
import signal
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import count
from random import Random
from typing import get_args

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.memory import Learner, LessonStore, StoreError
from langgraph_reflexion.memory.lesson import Group, Status
from langgraph_reflexion.memory.storage import shelves, vectors
from langgraph_reflexion.memory.storage.chroma import index
from langgraph_reflexion.memory.storage.records import Filter
from tests.memory.test_real_mistakes import calls
from tests.support.places import fake

WORKER = """
from langgraph_reflexion.graphs import create_reflexion
graph = create_reflexion(
    lambda prompt: str(len(prompt)),
    lambda attempt: attempt.number == 2,
    reflector=lambda attempt, scores: attempt.task,
    memory=place.open(k=3),
)
for number in range(10):
    result = graph.invoke({"messages": f"Task {sys.argv[1]}-{number}"})["reflexion"]
    assert not result["warnings"], result["warnings"]
print("done", flush=True)
sys.stdin.read()
"""
FORKING = """
import multiprocessing
from langgraph_reflexion.memory import Learner

def work(name):
    advice = Learner(store).recall("Task 0")
    assert len(advice.lessons) == 2
    Learner(store).learn([*advice.conversation, ("ai", "So.")], advice=advice, passed=True)
    store.add(name, task=name)
    assert store.recall(name, task_id="new")[-1].text == name
    store.close()

with place.open(k=1) as store:  # or a child may also get the lesson that the other has added
    store.recall("Task 0", task_id="new")
    fork = multiprocessing.get_context("fork")
    children = [fork.Process(target=work, args=(name,)) for name in ("One", "Two")]
    [child.start() for child in children], [child.join() for child in children]
    print([child.exitcode for child in children], store.recall("Two", task_id="new")[-1].text)
"""


def recalled(store, task):
    """By the task's vector alone."""
    return store.recall(task, task_id="new")


def test_any_text_comes_back_as_it_was(place):
    text = "Odd \0 \ud800 '; DROP TABLE x; -- %s :id 中文 " + "long " * 3000 + "."
    with place.open(namespace=text, budget=10_000) as store:
        lesson = store.add(text, task="A task", by=text)
    with place.open(namespace=text, budget=10_000) as store:
        assert (lesson.text, recalled(store, "A task"), store.namespaces()) == (
            text,
            [lesson],
            [text],
        )
        assert store.history(lesson.id)[0].by == text


@pytest.mark.slow
def test_3_processes_lose_no_lesson_and_no_count_even_to_kill_9(place):
    with place.open() as store:
        rule, processes = store.add("A house rule"), [place.start(WORKER, x) for x in "abc"]
        for process in processes:
            with process:
                assert process.stdout.readline() == "done\n"
                process.kill()
        assert {process.returncode for process in processes} == {-signal.SIGKILL}
        assert (len(store.lessons()), store.get(rule.id).uses) == (31, 30)
        assert recalled(store, "Task b-7")[-1].text == "Task b-7"


def test_forked_children_recall_and_learn(place):
    with place.open() as store:
        rule, _ = store.add("A house rule"), store.add("A lesson", task="Task 0")
    with place.start(FORKING) as process:
        assert process.communicate(timeout=120)[0] == "[0, 0] Two\n"
    with place.open() as store:
        assert (len(store.lessons()), store.get(rule.id).uses) == (4, 2)


@pytest.mark.parametrize("large", [5, 5000], ids=["large", "small"])
def test_a_reader_follows_anothers_changes_however_far_behind_it_is(place, large, monkeypatch):
    monkeypatch.setattr(shelves, "LARGE", large)
    monkeypatch.setattr(index, "GATHER_SECONDS", 0.05)
    random, live, gone, numbers = Random(0), [], [], count()
    with place.open() as writer, place.open() as reader:
        theirs = writer.scoped("other").add("Another's", task="Task 0")
        for changes in (3, 1, 33, 6):
            for _ in range(changes):
                if live and random.random() < 0.3:
                    gone.append(live.pop(random.randrange(len(live))))
                    random.choice([writer.delete, writer.reject, writer.reject])(gone[-1].id)
                else:
                    live.append(writer.add("A lesson", task=f"Task {next(numbers)}"))
            for store in (reader, writer):
                found = [recalled(store, lesson.task) for lesson in live + gone]
                assert found == [[lesson] for lesson in live] + [[]] * len(gone)
    with place.open() as store:
        assert [recalled(store, lesson.task) for lesson in live] == [[x] for x in live]
        assert recalled(store.scoped("other"), "Task 0") == [theirs]


def test_a_namespace_beyond_the_room_for_copies_is_read_once_and_gives_way_to_others(monkeypatch):
    monkeypatch.setattr(vectors, "COPIED_VECTORS", 5)
    with LessonStore(embeddings=fake()) as store:
        other, reads, current = store.scoped("other"), [], vectors.Search._current
        for number in range(4):
            store.add(f"Lesson {number}", task=f"Task {number}"), other.add("Theirs", task="Task")

        def counting(search, shelf, copy):
            reads.append(copy is None)
            return current(search, shelf, copy)

        def shelves_read(namespace):
            reads.clear(), recalled(namespace, "Task 0")
            return sum(reads)

        recalled(other, "Task 0")
        monkeypatch.setattr(vectors.Search, "_current", counting)
        assert [shelves_read(x) for x in (store, store, other, other, store)] == [2, 0, 2, 0, 2]


def test_a_rollback_replaces_one_namespace_and_no_other(place, tmp_path):
    with place.open() as store:
        good, theirs = store.add("Good", task="One"), store.scoped("other").add("Theirs")
        store.export(tmp_path / "good")
        store.delete(good.id), store.add("Bad " * 1000, task="Two")
        assert store.load(tmp_path / "good", replace=True) == 1
        assert (recalled(store, "One"), store.lessons()) == ([good], [good])
        store.clear()
        assert (recalled(store, "One"), store.scoped("other").lessons()) == ([], [theirs])


def test_reembedding_reaches_a_store_that_is_open(place):
    wider = DeterministicFakeEmbedding(size=80)
    with place.open(examples=1) as earlier:
        lesson = earlier.add("A lesson", task="One")
        (example,) = Learner(earlier).learn(["Two", ("ai", "So.")], passed=True)
        assert LessonStore.reembed(**place.arguments, embeddings=wider) == 2
        with pytest.raises(StoreError, match="embedded with"):
            recalled(earlier, "One")
    with place.open(embeddings=wider, examples=1) as store:
        assert [x.id for x in recalled(store, "One")] == [lesson.id]
        assert [x.id for x in Learner(store).recall("Two").examples] == [example.id]


def test_a_namespace_keeps_its_approval_setting(place, tmp_path):
    def status(store, said):
        return Learner(store).learn([said, ("ai", "So.")], feedback=said)[0].status

    with place.open() as running:
        running.export(tmp_path / "before")
        with place.open(approval=True) as strict:
            assert status(strict.scoped("scoped"), "Be warm.") == "pending"
        assert (
            status(running, "Be brief.") == status(running.scoped("scoped"), "Sign.") == "pending"
        )
        assert status(running.scoped("other"), "Be brief.") == "trial"
        running.load(tmp_path / "before", replace=True), running.clear()
        assert running.approval
        place.open(approval=False).close()
        assert (running.approval, status(running, "Be kind.")) == (False, "trial")


def test_nobody_holds_the_store_while_a_model_embeds(place):
    class Meddling(DeterministicFakeEmbedding):
        def embed_documents(self, texts):
            other.add("From the other")
            return super().embed_documents(texts)

    Meddling.__name__ = "DeterministicFakeEmbedding"
    with place.open() as other, place.open(embeddings=Meddling(size=64)) as store:
        store.add("A lesson", task="A task")
        assert {x.text for x in store.lessons()} == {"A lesson", "From the other"}


def test_a_change_that_raises_stores_nothing(place):
    def broken(learning):
        learning.create("a test", id="0" * 16, kind="rule", text="Half done", status="trial")
        raise KeyError

    with place.open() as store:
        with pytest.raises(KeyError):
            Learner(store, sources=[broken]).learn(["A task", ("ai", "So.")], passed=True)
        assert (store.lessons(), store.add("Later").text) == ([], "Later")


def test_a_source_that_needs_new_vectors_on_every_try_is_still_stored(folder):
    tasks = (f"Task {number}" for number in count())

    def restless(learning):
        fields = {"kind": "rule", "text": "Be brief.", "status": "trial", "task": next(tasks)}
        learning.create("a test", id="0" * 16, **fields)

    with folder.open() as store:
        (lesson,) = Learner(store, sources=[restless]).learn(["A task", ("ai", "So.")])
        assert recalled(store, lesson.task) == [lesson]


def a_life(store):
    """Seeded runs and decisions that reach most queries, and all that then shows."""
    dice, seen = Random(0), []
    for number in range(120):
        task, user = f"Task {dice.choice('abcdefghijklmnop')}", dice.choice([None, "ann", "bob"])
        advice = Learner(store).recall(task, tools=["find"], user=user)
        mended = calls(task, ({"id": "7"}, "!Ids start with #."), ({"id": "#7"}, "Ok"))
        chat = dice.choice([mended, [task, ("ai", f"It is answer {number} of many.")]])
        said = {"feedback": f"Mention {dice.choice('uvwxyz')}."}
        word = dice.choice([said, {"correction": f"Say {number} in all words."}, {"passed": True}])
        Learner(store).learn(chat, advice=advice, **word)
        if number % 10 == 9:
            decide = dice.choice([store.reject, store.approve, lambda id: store.edit(id, "New.")])
            decide(dice.choice(store.search(limit=None)).id)
            store.add(f"Offer {number}", expires=datetime(dice.choice([2001, 2999]), 1, 1))
        seen.append(sorted(x.text for x in advice.lessons))
    seen += [store.forget(user="bob"), len(store.conflicts()), store.summary().runs]
    everything, records = store.search(limit=None), store.records()
    for group in get_args(Group):
        assert {x.id for x in records.search(Filter(group=group))} == {
            x.id for x in everything if x.group == group
        }
    for status in get_args(Status):
        assert store.search(status=status, limit=None) == [
            x for x in everything if x.status == status
        ]
    return seen, [(x.text, x.status, x.uses, x.baseline_uses, x.copies) for x in everything]


def test_every_place_learns_and_forgets_alike(place, tmp_path, monkeypatch):
    for name, value in {"PRUNE_EVERY": 1, "RUNS_KEPT": 20, "MARKS_KEPT": 50}.items():
        monkeypatch.setattr(f"langgraph_reflexion.memory.storage.records.{name}", value)
    options = {"examples": 2, "capacity": 25, "holdout": 0, "embeddings": fake()}
    with place.open(**options) as store, LessonStore(**options) as plain:
        assert a_life(store) == a_life(plain)
        store.export(tmp_path / "x")
    rows = Counter(json.loads(x).get("row") for x in (tmp_path / "x").read_text().splitlines())
    assert (rows["runs"], 50 <= rows["marks"] < 60, rows["lesson"] <= 27) == (20, True, True)


def test_an_export_shows_one_moment_while_others_write(place, tmp_path):
    with place.open(examples=1) as store, place.open(examples=1) as other:
        chats = ([f"Task {'x' * number}", ("ai", "So.")] for number in range(1, 40))
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(lambda: [Learner(other).learn(x, passed=True) for x in chats])
            while True:
                store.export(tmp_path / "x")
                lines = list(map(json.loads, (tmp_path / "x").read_text().splitlines()))
                runs = sum(x["runs"] for x in lines if x.get("row") == "days")
                assert sum(x.get("row") == "lesson" for x in lines) == runs
                if writing.done():
                    break
        assert len(writing.result()) == 39
