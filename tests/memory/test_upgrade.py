"""A store of format 1 is upgraded whole, wherever the upgrade is cut off."""

import signal
import subprocess
import sys
from itertools import count
from pathlib import Path

import pytest

from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.memory.chroma import upgrade
from langgraph_reflexion.memory.chroma.connection import Connection
from tests.support.formats import SAMPLES, assert_as_released, unpacked
from tests.support.servers import ChromaServer

SAMPLE = SAMPLES[0]
OLD = SAMPLE / "namespaces.tar.xz"
FILES = Path("/proc/self/fd")

KILLED = """
import os, signal, sys
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.memory.chroma.connection import Connection
Connection.drop = lambda *_: os.kill(os.getpid(), signal.SIGKILL)
LessonStore(sys.argv[1])
"""


def test_an_upgrade_that_gets_one_more_write_done_each_time_ends_whole(tmp_path, monkeypatch):
    folder, call, drop = unpacked(OLD, tmp_path), Connection.call, Connection.drop

    def write():
        if not next(left):
            raise KeyboardInterrupt

    def cut_call(self, name, method, **arguments):
        if method in ("upsert", "modify"):
            write()
        return call(self, name, method, **arguments)

    monkeypatch.setattr(Connection, "page", 20)
    monkeypatch.setattr(Connection, "call", cut_call)
    monkeypatch.setattr(Connection, "drop", lambda self, name: (write(), drop(self, name)))
    for allowed in range(20):
        left = count(allowed, -1)
        try:
            store = LessonStore(folder)
            break
        except KeyboardInterrupt:
            pass
    monkeypatch.undo()
    with store:
        assert allowed > 4
        assert_as_released(store, SAMPLE)


@pytest.mark.skipif(not FILES.exists(), reason="counts open files as Linux lists them")
def test_an_upgrade_does_not_keep_each_namespaces_files_open(tmp_path, monkeypatch):
    monkeypatch.setattr(upgrade, "OPEN_AT_ONCE", 1)
    with LessonStore(unpacked(OLD, tmp_path)) as store:
        assert_as_released(store, SAMPLE)
        opened = {path.resolve().parent for path in FILES.iterdir()}
    # The ledger, the shared index, and at most the last one dropped.
    assert 2 <= len({folder for folder in opened if folder.parent == tmp_path}) <= 3


@pytest.mark.skipif(sys.platform == "win32", reason="needs SIGKILL")
def test_an_upgrade_goes_on_after_kill_9(tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, unpacked(OLD, tmp_path)], check=False)
    assert killed.returncode == -signal.SIGKILL
    with LessonStore(tmp_path) as store:
        assert_as_released(store, SAMPLE)
        names = store.records().database.connection.names()
    assert sorted(names) == ["index-1-shared", "ledger"]


def test_a_store_on_a_server_is_upgraded_and_takes_new_lessons(tmp_path):
    unpacked(OLD, tmp_path / "data")
    with ChromaServer(tmp_path) as server, LessonStore(server.url, namespace="user 0") as store:
        assert_as_released(store, SAMPLE)
        lesson = store.add("Give the tracking link.", task="Where is my parcel?")
        assert len({lesson, *store.lessons()} & {*store.recall("Where has my parcel got to?")}) == 2
