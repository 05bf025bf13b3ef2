"""Stores of earlier formats are upgraded whole, wherever the upgrade is cut off."""

import json
import signal
import sqlite3
from contextlib import closing

import chromadb
import psycopg
import pytest
from filelock import FileLock

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.memory import Learner, LessonStore, StoreError
from langgraph_reflexion.memory.storage.chroma.connection import Connection
from langgraph_reflexion.memory.storage.similarity import Embedder
from tests.support.formats import SAMPLES, assert_as_released, unpacked
from tests.support.places import Place, fake, holding, indexed, indexed_in_folder
from tests.support.servers import ChromaServer

pytestmark = pytest.mark.slow

STORES = [SAMPLES[0] / "namespaces.tar.xz", SAMPLES[1] / "full.tar.xz"]
each_store = pytest.mark.parametrize("old", STORES, ids=["format 1", "format 2"])
FORMAT_3, SERVER_3 = SAMPLES[2] / "full.tar.xz", SAMPLES[2] / "server.tar.xz"
each_server = pytest.mark.parametrize("old", [*STORES, SERVER_3], ids=["1", "2", "3"])

KILLED_AT_A_STATEMENT = """
import multiprocessing
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.memory.storage.ledger import Session

def upgrade(statements):
    run = Session.run
    def counting(*arguments):
        nonlocal statements
        if (statements := statements - 1) < 0:
            os.kill(os.getpid(), 9)
        return run(*arguments)
    Session.run = counting
    LessonStore(**place.arguments).close()

for statements in range(0, 999, 7):
    child = multiprocessing.get_context("fork").Process(target=upgrade, args=(statements,))
    child.start(), child.join()
    print(child.exitcode)
    if child.exitcode != -9:
        break
"""

KILLED = """
import multiprocessing, shutil
from pathlib import Path
from langgraph_reflexion.memory import LessonStore

def upgrade(steps):
    def hook(event, arguments):
        nonlocal steps
        if event in ("os.rename", "os.remove", "shutil.rmtree", "sqlite3.connect"):
            if (steps := steps - 1) < 0:
                os.kill(os.getpid(), 9)
    sys.addaudithook(hook)
    LessonStore(place.arguments["location"]).close()

for steps in (n * n for n in range(99)):
    child = multiprocessing.get_context("fork").Process(target=upgrade, args=(steps,))
    child.start(), child.join()
    print(child.exitcode)
    if child.exitcode != -9:
        break
"""


def client_of(folder):
    settings = chromadb.Settings(anonymized_telemetry=False)
    return closing(chromadb.PersistentClient(folder, settings))


def texts_of(old):
    released = json.loads(old.with_name(old.name.replace("tar.xz", "json")).read_bytes())
    return [x["text"] for then in released.values() for x in then["lessons"] if x["text"].isascii()]


def assert_upgraded_with_no_task_embedded(monkeypatch, **arguments):
    embedded, embed = set(), Embedder.vectors

    def vectors(self, texts):
        embedded.update(texts := list(texts))
        return embed(self, texts)

    with monkeypatch.context() as patched:
        patched.setattr(Embedder, "vectors", vectors)
        with LessonStore(**arguments) as store:
            views = map(store.scoped, store.namespaces())
            assert embedded <= {x.statement for view in views for x in view.lessons()}


@each_store
def test_a_folder_is_upgraded_with_its_tasks_vectors_and_earlier_releases_then_refuse_it(
    old, tmp_path, monkeypatch
):
    assert_upgraded_with_no_task_embedded(monkeypatch, location=unpacked(old, tmp_path))
    with LessonStore(tmp_path) as store:
        assert_as_released(store, old)
        views = map(store.scoped, store.namespaces())
        similar = {x.id for view in views for x in view.search() if x.reach == "similar tasks"}
    assert indexed_in_folder(tmp_path) == similar
    assert {name for text in texts_of(old) for name in holding(tmp_path, text)} == {
        "ledger.sqlite3"
    }
    with client_of(tmp_path) as client:
        (header,) = client.get_collection("reflexion.ledger").get("header")["metadatas"]
    assert header["format"] == "4"


@each_store
def test_an_upgrade_that_is_killed_a_little_later_each_time_ends_whole(old, tmp_path):
    with Place(location=str(unpacked(old, tmp_path))).start(KILLED) as process:
        *killed, last = map(int, process.communicate(timeout=300)[0].split())
    assert (set(killed), len(killed) > 4, last) == ({-signal.SIGKILL}, True, 0)
    with LessonStore(tmp_path) as store:
        assert_as_released(store, old)
    assert {name for text in texts_of(old) for name in holding(tmp_path, text)} == {
        "ledger.sqlite3"
    }


@each_store
def test_a_folder_whose_index_a_kill_had_broken_is_upgraded_whole(old, tmp_path):
    for file in unpacked(old, tmp_path).glob("*/*.bin"):
        file.write_bytes(file.read_bytes()[:40])
    with LessonStore(tmp_path) as store:
        assert_as_released(store, old)


def test_a_folder_stays_as_it_is_while_it_cannot_be_upgraded(tmp_path):
    def files():
        return {x: x.read_bytes() for x in tmp_path.rglob("*") if x.suffix in (".bin", ".sqlite3")}

    unpacked(STORES[1], tmp_path)
    before = files()
    with FileLock(tmp_path / "reflexion.lock"), pytest.raises(StoreError, match="earlier release"):
        LessonStore(tmp_path)
    with pytest.raises(StoreError, match=r"MiniLM.*reembed"):
        LessonStore(tmp_path, embeddings=fake())
    assert files() == before
    assert LessonStore.reembed(tmp_path, fake()) == 28


def test_an_applications_own_collections_stay_and_ours_go(tmp_path):
    with client_of(unpacked(STORES[1], tmp_path)) as client:
        ours = set(tmp_path.glob("*/header.bin"))
        own = {"hnsw": {"space": "cosine", "sync_threshold": 2}}
        theirs = client.create_collection("theirs", configuration=own, embedding_function=None)
        theirs.add(["a", "b", "c"], [[3.0, 4.0], [1.0, 2.0], [5.0, 1.0]])
    with LessonStore(tmp_path) as store:
        assert_as_released(store, STORES[1])
    assert [file for file in ours if file.exists()] == []
    assert holding(tmp_path, "Give amounts in euros.") == ["ledger.sqlite3"]
    with client_of(tmp_path) as client:
        theirs = client.get_collection("theirs", embedding_function=None)
        assert theirs.query([[1.0, 2.1]], n_results=1)["ids"] == [["b"]]


def test_what_format_2_had_learned_from_is_not_learned_again(tmp_path):
    chat = ["How do I get a refund?", ("ai", "Write to us.")]
    said = {"feedback": "Name the 30-day deadline.", "correction": "Within 30 days.", "user": "bob"}
    with LessonStore(unpacked(STORES[1], tmp_path), examples=2) as store:
        (lesson,) = store.search("30-day deadline")
        assert [event.what for event in store.history(lesson.id)] == ["learned"]
        store.delete(lesson.id)
        assert Learner(store).learn(chat, **said) == []


@pytest.fixture(params=["folder", "postgres"])
def format_3(request, tmp_path):
    """The sample where it was written, or with the same rows in Postgres."""
    folder = unpacked(FORMAT_3, tmp_path / "old")
    if request.param == "folder":
        return Place(location=str(folder))
    place = Place.on(*map(request.getfixturevalue, ("shared_chroma", "shared_postgres")))
    with (
        closing(sqlite3.connect(folder / "ledger.sqlite3")) as file,
        psycopg.connect(place.arguments["ledger"]) as postgres,
    ):
        for name, create in file.execute(
            "SELECT name, sql FROM sqlite_master WHERE type = 'table'"
        ):
            postgres.execute(create.replace("BLOB", "BYTEA"))
            for row in file.execute(f"SELECT * FROM {name}"):
                postgres.execute(f"INSERT INTO {name} VALUES ({', '.join(['%s'] * len(row))})", row)
    return place


def test_a_ledger_is_upgraded_with_its_tasks_vectors(format_3, monkeypatch):
    with pytest.raises(StoreError, match=r"MiniLM.*reembed"):
        format_3.open()
    assert_upgraded_with_no_task_embedded(monkeypatch, **format_3.arguments)
    with LessonStore(**format_3.arguments) as store:
        assert_as_released(store, FORMAT_3)


def test_a_ledgers_upgrade_that_is_killed_a_little_later_each_time_ends_whole(format_3):
    with format_3.start(KILLED_AT_A_STATEMENT) as process:
        *killed, last = map(int, process.communicate(timeout=300)[0].split())
    assert (set(killed), len(killed) > 4, last) == ({-signal.SIGKILL}, True, 0)
    with LessonStore(**format_3.arguments) as store:
        assert_as_released(store, FORMAT_3)


def test_a_ledger_with_a_damaged_record_is_named_and_stays_as_it_is(tmp_path):
    ledger = unpacked(FORMAT_3, tmp_path) / "ledger.sqlite3"
    with closing(sqlite3.connect(ledger)) as database, database:
        database.execute("UPDATE reflexion_records SET json = '[1]' WHERE kind = 'house'")
    before = ledger.read_bytes()
    with pytest.raises(StoreError, match="damaged, in the record house"):
        LessonStore(tmp_path)
    assert ledger.read_bytes() == before


def test_a_write_that_a_server_had_yet_to_finish_is_moved_as_finished(tmp_path):
    unpacked(SERVER_3, tmp_path / "data")
    with ChromaServer(tmp_path) as server:
        settings = chromadb.Settings(anonymized_telemetry=False)
        client = chromadb.HttpClient(port=server.port, settings=settings)
        rows = client.get_collection("reflexion.ledger", embedding_function=None)
        found = rows.get(where={"type": "lesson"})
        pairs = [
            x for x in zip(found["ids"], found["metadatas"], strict=True) if "parts" not in x[1]
        ]
        (id, fields), (gone, _) = pairs[0], pairs[1]
        lesson, space = {**json.loads(fields["json"]), "text": "As planned"}, fields["namespace"]
        plan = json.dumps({"rows": {id: {**fields, "json": json.dumps(lesson)}}, "surplus": [gone]})
        waiting = [{"namespace": space, "type": "plan", "json": plan}, {"pieces": "1"}]
        rows.add([f"{space}/plan/0", f"{space}/due"], [[1.0, 2.0], [2.0, 1.0]], waiting)
        with LessonStore(server.url, ledger=f"sqlite:///{tmp_path}/ledger.db") as store:
            assert store.move_to_ledger() == len(found["ids"]) - 1
            assert store.scoped(lesson["namespace"]).get(lesson["id"]).text == "As planned"


@each_server
@pytest.mark.parametrize("kind", ["postgres", "sqlite"])
def test_a_servers_lessons_move_to_a_ledger(old, kind, tmp_path, request, monkeypatch, caplog):
    def interrupt(*_):
        raise KeyboardInterrupt

    unpacked(old, tmp_path / "data")
    file = f"sqlite:///{tmp_path}/ledger.db"
    ledger = request.getfixturevalue("postgres").url if kind == "postgres" else file
    monkeypatch.setenv("REFLEXION_LEDGER", ledger)
    with ChromaServer(tmp_path) as server:
        with LessonStore(server.url) as store:
            assert "reflexion lessons move" in caplog.text
            early = store.add("Added too soon")
            with pytest.raises(InputError, match="holds lessons already"):
                store.move_to_ledger()
            store.delete(early.id)
            with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
                patched.setattr(Connection, "drop", interrupt)
                store.move_to_ledger()
            moved = store.move_to_ledger()
            assert_as_released(store, old)
            lessons = [x for name in store.namespaces() for x in store.scoped(name).search()]
        settings = chromadb.Settings(anonymized_telemetry=False)
        left = indexed(chromadb.HttpClient(port=server.port, settings=settings)) - {"header"}
        assert (moved, left) == (
            len(lessons),
            {x.id for x in lessons if x.reach == "similar tasks"},
        )
        with pytest.raises(InputError, match="REFLEXION_LEDGER"):
            LessonStore(server.url, ledger="")
