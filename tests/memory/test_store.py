import json
import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.graphs import InputError, create_reflexion
from langgraph_reflexion.memory import LessonStore, StoreError
from langgraph_reflexion.nodes import Score
from tests.support.loops import TOPICS, run

REFUND, AGAIN = "How do I get a refund?", "How can I have my money refunded?"


def teach(store, tasks):
    def signed(attempt):
        return Score(attempt.answer == "signed", mistakes={"sign": "Sign it."})

    def actor(prompt):
        return "signed" if "Sign it." in prompt[-1].text else "plain"

    graph = create_reflexion(actor, signed, reflector=lambda *_: "I forgot.", memory=store)
    return [run(graph, task) for task in tasks]


def test_add_get_edit_delete(store):
    lesson = store.add("Old \0\ud800 text", task=REFUND)
    assert store.get(lesson.id) == lesson
    assert (lesson.status, lesson.reach, lesson.author) == ("approved", "similar tasks", "person")
    store.edit(lesson.id, "New text")
    assert [found.text for found in store.recall(AGAIN)] == ["New text"]
    store.delete(lesson.id)
    store.delete(store.add("A house rule").id)
    assert store.recall(REFUND) == store.lessons() == []
    for action in (store.get, store.delete, lambda id: store.edit(id, "x")):
        with pytest.raises(InputError, match=lesson.id):
            action(lesson.id)


@pytest.mark.parametrize(
    "options",
    [
        {"k": 0},
        {"namespace": ""},
        {"embeddings": "x"},
        {"location": "ftp://x"},
        {"location": "http://x:y"},
    ],
)
def test_bad_arguments(options):
    with pytest.raises(InputError):
        LessonStore(**options)


def test_two_stores_on_one_folder_and_a_folder_deleted_while_open(tmp_path):
    folder = tmp_path / "lessons"
    first, second = LessonStore(folder), LessonStore(str(folder / ".." / "lessons"))
    lesson = first.add("One", task=REFUND)
    first.close()
    assert second.recall(AGAIN) == [lesson]
    with pytest.raises(StoreError, match="closed"):
        first.lessons()
    shutil.rmtree(folder)
    with LessonStore(folder) as third:
        lesson = third.add("Two")
        assert third.lessons() == [lesson]


def test_a_newer_format_is_refused(tmp_path):
    with LessonStore(tmp_path) as store:
        store.add("One")
    with closing(sqlite3.connect(tmp_path / "ledger.sqlite3")) as database, database:
        database.execute("UPDATE reflexion_records SET json = json_set(json, '$.format', 5)")
    with pytest.raises(StoreError, match=r"format 5.*Upgrade"):
        LessonStore(tmp_path)


def test_another_model_is_refused_and_reembedding_is_safe_to_interrupt(tmp_path):
    class Interrupted(DeterministicFakeEmbedding):
        def embed_documents(self, texts):
            if texts == [AGAIN]:
                raise KeyboardInterrupt
            return super().embed_documents(texts)

    with LessonStore(tmp_path) as store:
        lesson = store.add("One", task=REFUND)
        store.scoped("other").add("Two", task=AGAIN)
    other = DeterministicFakeEmbedding(size=8)
    with pytest.raises(StoreError, match=r"MiniLM.*reembed"):
        LessonStore(tmp_path, embeddings=other)
    with pytest.raises(KeyboardInterrupt):
        LessonStore.reembed(tmp_path, Interrupted(size=4))
    with LessonStore(tmp_path) as store:
        assert store.recall(AGAIN) == [lesson]
    assert LessonStore.reembed(tmp_path, other) == 2
    with LessonStore(tmp_path, embeddings=other) as store:
        assert store.recall(REFUND, task_id="another") == [lesson]


def test_export_and_load_keep_everything_and_count_nothing_twice(store, tmp_path):
    store.k = 3
    teach(store, TOPICS[:5])
    store.add("中文 \u2028 \ud800 text", task=REFUND)
    assert store.export(tmp_path / "lessons.jsonl") == 3
    with LessonStore(namespace="copy") as copy:
        assert [copy.load(tmp_path / "lessons.jsonl") for _ in range(2)] == [3, 3]
        assert copy.lessons() == [replace(x, namespace="copy") for x in store.lessons()]
        assert [x.id for x in copy.recall(AGAIN)] == [x.id for x in store.recall(AGAIN)]
        assert teach(copy, TOPICS[5:6])[0]["best"] == 1
        assert copy.recall("x")[0].uses == 4


@pytest.mark.parametrize(
    ("spoil", "named"),
    [
        (lambda lines: [*lines[:2], "{oops", *lines[3:]], "line 3: it is not JSON"),
        (lambda lines: [x.replace('"approved"', '"great"') for x in lines], "line 2: status"),
        (lambda lines: [x.replace('"priority": 1', '"uses": -1') for x in lines], "4: uses"),
        (lambda lines: lines[:-1], "cut short"),
        (lambda lines: lines[1:], "line 1: it is not the header"),
        (lambda lines: [json.dumps({"format": 9, "rows": 0})], "upgrade"),
        (lambda lines: [], "is empty"),
    ],
)
def test_a_bad_export_is_named_and_nothing_loads(spoil, named, store, tmp_path):
    path = tmp_path / "lessons.jsonl"
    store.add("One")
    store.add("Two")
    store.export(path)
    path.write_text("\n".join(spoil(path.read_text().splitlines())))
    with pytest.raises(InputError, match=named):
        store.scoped("copy").load(path)
    assert store.scoped("copy").lessons() == []
