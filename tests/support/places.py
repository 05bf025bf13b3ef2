"""The three places where a store can live, and other processes that use them."""

import json
import os
import signal
import subprocess
import sys
import uuid
from contextlib import closing, suppress

import chromadb
import httpx
import psycopg
from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.memory import LessonStore
from tests.support.servers import ROOT

KINDS = ("folder", "postgres", "sqlite")


def fake():
    return DeterministicFakeEmbedding(size=64)


class Place:
    """`arguments` are those of `LessonStore`, as JSON."""

    def __init__(self, **arguments):
        self.arguments = arguments

    @classmethod
    def on(cls, chroma, postgres=None, file=None):
        """A new database on each server, with the ledger in Postgres or in a file."""
        name = f"d{uuid.uuid4().hex}"
        httpx.post(f"{chroma.url}/api/v2/tenants/default_tenant/databases", json={"name": name})
        if not postgres:
            return cls(location=chroma.url, database=name, ledger=f"sqlite:///{file}")
        with psycopg.connect(postgres.url, autocommit=True) as connection:
            connection.execute(f"CREATE DATABASE {name}")
        ledger = postgres.url.removesuffix("postgres") + name
        return cls(location=chroma.url, database=name, ledger=ledger)

    def open(self, **options):
        return LessonStore(**{**self.arguments, "embeddings": fake(), "holdout": 0, **options})

    def start(self, code, *arguments):
        """Run `code` in another process, where `place` is this place."""
        opening = (
            "import json, os, sys\n"
            "from tests.support.places import Place\n"
            "place = Place(**json.loads(sys.argv.pop(1)))\n"
        )
        command = [sys.executable, "-c", opening + code, json.dumps(self.arguments), *arguments]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return Process(command, cwd=ROOT, text=True, start_new_session=True, **pipes)


class Process(subprocess.Popen):
    def __exit__(self, failure, *details):
        if failure:  # or one that hangs would hang the test too
            with suppress(ProcessLookupError):
                os.killpg(self.pid, signal.SIGKILL)
        return super().__exit__(failure, *details)


def indexed(client):
    """The ids of the lessons that Chroma holds."""
    collections = [x for x in client.list_collections() if not x.name.endswith("versions")]
    ids = {id.rpartition("/")[2] for x in collections for id in x.get(include=[])["ids"]}
    return {id for id in ids if not id.startswith("filler")}


def indexed_in_folder(folder):
    (path,) = folder.glob("index/chroma-*")
    settings = chromadb.Settings(anonymized_telemetry=False)
    with closing(chromadb.PersistentClient(path, settings)) as client:
        return indexed(client)


def holding(folder, content):
    """The names of the files that hold this text, or these bytes."""
    content = content.encode() if isinstance(content, str) else content
    return [x.name for x in folder.rglob("*") if x.is_file() and content in x.read_bytes()]
