"""Kills, full disks and damaged files."""

import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path
from random import Random

import chromadb
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.memory import LessonStore, StoreError
from langgraph_reflexion.memory.storage import shelves
from tests.support.places import Place, fake, holding, indexed, indexed_in_folder

TASKS = [f"Task {number}" for number in range(8)]
FULL_DISK = """
import resource, signal
from langgraph_reflexion.memory import StoreError
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
with place.open() as store:
    _, most = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, most))
    for change in (lambda: store.load(sys.argv[1], replace=True), lambda: store.forget(user="a")):
        try:
            change()
        except StoreError as error:
            print("ledger.sqlite3" in str(error))
    resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
    store.add("Newer")
"""
KILLED_WHILE_ERASING = """
from langgraph_reflexion.memory.storage.chroma.index import ChromaIndex
ChromaIndex.erase = lambda *_: os.kill(os.getpid(), 9)
place.open().load(sys.argv[1], replace=True)
"""


def filled(place):
    with place.open() as store:
        return [store.add(f"Lesson on {task}", task=task) for task in TASKS]


def assert_recalls(place, lessons):
    """With no embedding but that of the tasks that it is asked about."""
    embedded = []

    class Counting(DeterministicFakeEmbedding):
        def embed_documents(self, texts):
            embedded.extend(texts)
            return super().embed_documents(texts)

    Counting.__name__ = "DeterministicFakeEmbedding"
    with place.open(embeddings=Counting(size=64)) as store:
        assert store.recall(lessons[0].task, task_id="new") == [lessons[0]]
        assert store.lessons() == lessons
    assert embedded == [lessons[0].task]


def files_of(place):
    return Path(place.arguments["location"])


@pytest.mark.parametrize("large", [5, 5000], ids=["large", "small"])
def test_lessons_are_recalled_from_chroma(folder, large, monkeypatch, caplog):
    monkeypatch.setattr(shelves, "LARGE", large)
    lessons = filled(folder)
    searching = "langgraph_reflexion.memory.storage.vectors.changes_since"
    monkeypatch.setattr(searching, lambda *_: pytest.fail("The ledger was searched."))
    assert_recalls(folder, lessons)
    assert (indexed_in_folder(files_of(folder)), caplog.text) == ({x.id for x in lessons}, "")


@pytest.mark.parametrize(
    "name", ["chroma.sqlite3", "header.bin", "data_level0.bin", "seal.json", ""]
)
def test_a_damaged_or_missing_index_is_rebuilt_with_a_log_line(folder, name, caplog):
    lessons, index = filled(folder), files_of(folder) / "index"
    for file in list(index.rglob(name)) if name else ():
        file.write_bytes(Random(0).randbytes(file.stat().st_size))
    if not name:
        shutil.rmtree(index)
    assert_recalls(folder, lessons)
    assert caplog.text.count("is rebuilt from the ledger") == 1
    assert indexed_in_folder(files_of(folder)) == {x.id for x in lessons}


@pytest.mark.parametrize("large", [5, 5000], ids=["large", "small"])
@pytest.mark.parametrize("lost", ["a row", "its collection", "everything"])
def test_a_servers_index_is_rebuilt(shared_chroma, shared_postgres, large, lost, monkeypatch):
    monkeypatch.setattr(shelves, "LARGE", large)
    lessons = filled(place := Place.on(shared_chroma, shared_postgres))
    settings = chromadb.Settings(anonymized_telemetry=False)
    client = chromadb.HttpClient(
        port=shared_chroma.port, settings=settings, database=place.arguments["database"]
    )
    assert indexed(client) == {x.id for x in lessons}
    for collection in client.list_collections():
        holds_lessons = not collection.name.endswith("versions")
        if lost == "a row" and holds_lessons:
            collection.delete(
                [x for x in collection.get()["ids"] if x.endswith(lessons[3].id)] or "-"
            )
        elif lost == "everything" or holds_lessons:
            client.delete_collection(collection.name)
    assert_recalls(place, lessons)
    assert indexed(client) == {x.id for x in lessons}
    with place.open() as store:
        store.delete(lessons[0].id)
        assert indexed(client) == {x.id for x in lessons[1:]}


@pytest.mark.parametrize("large", [5, 5000], ids=["large", "small"])
@pytest.mark.parametrize("written_since", [0, 2, 5])
def test_a_ledger_restored_from_a_backup_overrules_the_index(
    folder, large, written_since, monkeypatch
):
    monkeypatch.setattr(shelves, "LARGE", large)
    lessons, ledger = filled(folder), files_of(folder) / "ledger.sqlite3"
    backup = ledger.read_bytes()
    with folder.open() as store:
        store.reject(lessons[0].id), store.add("Later", task="Another")
    ledger.write_bytes(backup)
    with folder.open() as store:
        lessons += [store.add("After it", task=f"New {n}") for n in range(written_since)]
        assert [store.recall(x.task, task_id="new") for x in lessons] == [[x] for x in lessons]
    assert_recalls(folder, lessons)
    assert indexed_in_folder(files_of(folder)) == {x.id for x in lessons}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda whole: b"",
        lambda whole: b"Not a database.",
        lambda whole: whole[: len(whole) // 2],
        lambda whole: whole[:8192] + b"\xff" * 4096 + whole[12288:],
        lambda whole: whole[:-4096] + bytes(4096),
    ],
    ids=["empty", "text", "cut short", "a page of noise", "a page of zeros"],
)
def test_a_damaged_ledger_is_named_and_left_as_it_is(folder, spoil):
    filled(folder)
    ledger = files_of(folder) / "ledger.sqlite3"
    ledger.write_bytes(damaged := spoil(ledger.read_bytes()))
    with pytest.raises(StoreError, match=f"{ledger} is damaged.*backup"):
        folder.open()
    assert ledger.read_bytes() == damaged


def test_a_missing_ledger_and_a_damaged_record_are_named(folder):
    lesson, ledger = filled(folder)[0], files_of(folder) / "ledger.sqlite3"
    with closing(sqlite3.connect(ledger)) as database, database:
        database.execute("UPDATE reflexion_lessons SET calls = '{oops'")
    with folder.open() as store, pytest.raises(StoreError, match=f"{ledger}.*{lesson.id}"):
        store.get(lesson.id)
    ledger.unlink()
    with pytest.raises(StoreError, match=f"{ledger} is missing"):
        folder.open()


def test_a_write_that_fails_on_a_full_disk_never_lands(folder, tmp_path):
    with folder.open() as store:
        store.export(tmp_path / "empty")
    lessons = filled(folder)
    with folder.start(FULL_DISK, tmp_path / "empty") as process:
        assert process.communicate(timeout=60)[0] == "True\nTrue\n"
    with folder.open() as store:
        assert [x.text for x in store.lessons()] == [*(x.text for x in lessons), "Newer"]


def test_the_next_open_finishes_an_erasure_that_was_killed(folder, tmp_path):
    with folder.open() as store:
        good = store.add("Good")
        store.export(tmp_path / "good")
    bad = filled(folder)[0]
    with folder.start(KILLED_WHILE_ERASING, tmp_path / "good") as process:
        assert process.wait(60) == -signal.SIGKILL
    assert holding(files_of(folder) / "index", bad.id)
    with folder.open() as store:
        assert store.lessons() == [good]
        assert (
            holding(files_of(folder) / "index", bad.id) == holding(files_of(folder), bad.text) == []
        )


def test_postgres_serves_recalls_while_chroma_is_down_and_is_used_again_after_a_restart(
    chroma, postgres, caplog
):
    lessons = filled(place := Place.on(chroma, postgres))
    chroma.__exit__()
    with place.open() as store:
        lessons.append(store.add("Added meanwhile", task="Another"))
        assert [store.recall(x.task, task_id="new") for x in lessons] == [[x] for x in lessons]
        assert "Lessons come from the ledger" in caplog.text
        postgres.stop()
        with pytest.raises(StoreError, match=f"127.0.0.1:{postgres.port}"):
            store.add("Never silently lost")
        postgres.start()
        assert store.lessons() == lessons


def test_a_ledgers_password_is_in_no_message(chroma, postgres):
    address = postgres.url.replace("test@", "nobody:hunter2@") + "?password=hunter2"
    with (
        LessonStore(chroma.url, ledger=address, embeddings=fake()) as store,
        pytest.raises(StoreError, match="nobody") as refusal,
    ):
        store.lessons()
    with pytest.raises(ValueError, match="postgresql://") as misspelt:
        LessonStore(chroma.url, ledger="postgresql://me:hunter2@host:port/x")
    assert "hunter2" not in f"{refusal.value} {misspelt.value}"
