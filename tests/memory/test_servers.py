"""A store beside a Chroma server: its address, its ledger, its limits and its sockets."""

import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import chromadb
import httpx
import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.graphs import InputError
from langgraph_reflexion.memory import SOURCES, Learner, LessonStore, StoreError
from tests.support.places import Place, indexed

pytestmark = pytest.mark.slow

FAKE = DeterministicFakeEmbedding(size=8)


@pytest.fixture
def ledger(tmp_path):
    return f"sqlite:///{tmp_path}/ledger.db"


@contextmanager
def serving(answer):
    """`answer(method, path, body)` gives a status, headers and a body."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.rfile.read(int(self.headers["Content-Length"] or 0))
            status, headers, reply = answer(self.command, self.path, body)
            self.send_response(status)
            for name, value in {**headers, "Content-Length": len(reply)}.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(reply)

        do_POST = do_PUT = do_DELETE = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("status", "headers", "body", "named"),
    [
        (401, {}, b"Who?", "401 Unauthorized. Who\\? Check token="),
        (403, {}, b'{"error": "AuthError", "message": "Not yours"}', "403.*Not yours.*token="),
        (308, {"Location": "/moved"}, b"", "308 Permanent Redirect. It points to /moved"),
        (502, {}, b"<html>No upstream</html>", "502 Bad Gateway.*No upstream"),
    ],
)
def test_a_refusal_names_its_cause(status, headers, body, named, ledger):
    with (
        serving(lambda *_: (status, headers, body)) as url,
        LessonStore(url, ledger=ledger, embeddings=FAKE) as store,
        pytest.raises(StoreError, match=named),
    ):
        store.delete(store.add("Be brief.", task="A task").id)


@pytest.mark.parametrize("address", ["localhost:8000", "[::1]:8000", Path("http://127.0.0.1:8000")])
def test_an_address_that_is_no_url_makes_no_folder(address, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"as in http://\S+:8000"):
        LessonStore(address)
    assert list(tmp_path.iterdir()) == []


def test_a_tenant_and_a_database_say_where_the_index_is(chroma, ledger, monkeypatch, caplog):
    def held(**where):
        settings = chromadb.Settings(anonymized_telemetry=False)
        return indexed(chromadb.HttpClient(port=chroma.port, settings=settings, **where))

    httpx.post(f"{chroma.url}/api/v2/tenants", json={"name": "acme"})
    httpx.post(f"{chroma.url}/api/v2/tenants/acme/databases", json={"name": "shop"})
    shop = {"tenant": "acme", "database": "shop"}
    with LessonStore(chroma.url, ledger=ledger, embeddings=FAKE, **shop) as store:
        first = store.add("Be brief.", task="One")
    monkeypatch.setenv("REFLEXION_CHROMA_TENANT", "acme")
    monkeypatch.setenv("REFLEXION_CHROMA_DATABASE", "shop")
    with LessonStore(chroma.url, ledger=ledger, embeddings=FAKE) as store:
        second = store.add("Be kind.", task="Two")
    assert (held(**shop), held()) == ({first.id, second.id}, set())
    with LessonStore(chroma.url, ledger=ledger, embeddings=FAKE, database="typo") as store:
        assert first in store.recall("One", task_id="new")
    assert "typo" in caplog.text
    with pytest.raises(InputError, match="belong to a server"):
        LessonStore(tenant="acme")


def test_requests_keep_to_chroma_clouds_limits(chroma, ledger, tmp_path):
    requests = []

    def forward(method, path, body):
        requests.append(json.loads(body or "{}"))
        kind = {"Content-Type": "application/json"}
        reply = httpx.request(method, chroma.url + path, content=body, headers=kind)
        return reply.status_code, kind, reply.content

    with LessonStore(embeddings=FAKE) as local:
        for number in range(310):
            local.add(f"Lesson {number}", task=f"Task {number}")
        local.export(tmp_path / "lessons.jsonl")
    with (
        serving(forward) as url,
        LessonStore(
            url, ledger=ledger, embeddings=FAKE, namespace="名" * 300, budget=9000
        ) as store,
    ):
        store.load(tmp_path / "lessons.jsonl")
        long = store.add("长" * 9000, task="Task 7")
        Learner(store).learn([("user", "Why? " * 3000), ("ai", "So.")], feedback="No.")
        assert (len(store.lessons()), long in store.recall("Task 7")) == (312, True)
        store.delete(long.id)  # which waits for the index to catch up
        store.clear()

    rows = [row for request in requests for row in request.get("metadatas") or ()]
    sizes = [max(len(x.get("ids") or ()), x.get("limit") or 0) for x in requests]
    assert 100 < max(sizes) <= 300
    assert max(len(id.encode()) for x in requests for id in x.get("ids") or ()) <= 128
    assert max(map(len, rows)) <= 32
    assert max(len(key.encode()) for row in rows for key in row) <= 36
    assert max(len(str(value).encode()) for row in rows for value in row.values()) <= 4096


@pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="counts sockets as Linux lists them")
def test_successive_clients_leave_no_socket_open(chroma, postgres):
    def sockets():
        return {x for x in Path("/proc/self/fd").iterdir() if x.is_socket()}

    before = sockets()
    for number in range(12):
        with LessonStore(chroma.url, ledger=postgres.url, embeddings=FAKE, examples=1) as store:
            Learner(store).learn([("user", f"Task {number}"), ("ai", "So.")], passed=True)
            graded = store.summary().graded
    assert (sockets() - before, graded) == (set(), 12)


def test_a_frozen_postgres_fails_every_waiting_call_and_serves_again_when_it_thaws(
    postgres, chroma
):
    with LessonStore(chroma.url, ledger=postgres.url, embeddings=FAKE) as store:
        lesson = store.add("Be brief.")
        with ThreadPoolExecutor(20) as pool, postgres.frozen():
            calls = [store.lessons, lambda: store.add("Never stored")] * 30
            done, waiting = wait([pool.submit(call) for call in calls], 120)
        assert ({type(call.exception()) for call in done}, waiting) == ({StoreError}, set())
        for _ in range(600):
            with suppress(StoreError):
                assert store.lessons() == [lesson]
                return
            time.sleep(0.1)
        pytest.fail("The store did not recover.")


@pytest.mark.parametrize("address", ["sqlite://", "sqlite:///:memory:", "mysql://x/y", "ledger.db"])
def test_a_ledger_that_is_neither_a_file_nor_postgres_is_refused(chroma, address):
    with pytest.raises(InputError, match="sqlite:///FILE"):
        LessonStore(chroma.url, ledger=address)


@pytest.mark.parametrize("ours_first", [True, False])
def test_an_application_keeps_its_own_client(ours_first):
    stores = [LessonStore(embeddings=FAKE)] * ours_first
    client = chromadb.Client(chromadb.Settings(anonymized_telemetry=False, allow_reset=True))
    with (stores or [LessonStore(embeddings=FAKE)])[0] as store:
        lesson = store.add("Be brief.", task="A task")
        assert list(client.list_collections()) == []
        client.reset()
        assert store.recall("A task") == [lesson]
    client.create_collection("theirs", embedding_function=None)
    client.close()


@pytest.mark.parametrize("where", ["environment", ".env"])
def test_only_the_argument_says_where_a_store_is(place, chroma, where, tmp_path, monkeypatch):
    settings = {
        "CHROMA_API_IMPL": "chromadb.api.fastapi.FastAPI",
        "CHROMA_SERVER_HOST": "localhost",
        "CHROMA_SERVER_HTTP_PORT": str(chroma.port),
    }
    monkeypatch.chdir(tmp_path)
    for name, value in settings.items() if where == "environment" else ():
        monkeypatch.setenv(name, value)
    if where == ".env":
        Path(".env").write_text("".join(f"{name}={x}\n" for name, x in settings.items()))
    with place.open() as store:
        lesson = store.add("Be brief.", task="A task")
        assert store.recall("A task", task_id="new") == [lesson]
    path = "api/v2/tenants/default_tenant/databases/default_database/collections"
    assert httpx.get(f"{chroma.url}/{path}").json() == []


def test_a_ledger_needs_a_server_and_a_server_a_ledger(
    shared_chroma, shared_postgres, tmp_path, monkeypatch, caplog
):
    place = Place.on(shared_chroma, shared_postgres)
    with pytest.raises(InputError, match="beside a Chroma server"):
        place.open(location=tmp_path, database=None)
    with place.open() as store:
        store.add("Be brief.", task="A task")
    with pytest.raises(InputError, match=r"needs a ledger.*sqlite:///FILE.*lessons move"):
        place.open(ledger=None)
    monkeypatch.setenv("REFLEXION_LEDGER", place.arguments["ledger"])
    with place.open(ledger=None) as store, LessonStore(tmp_path) as own:
        assert (len(store.lessons()), own.lessons()) == (1, [])
    assert "REFLEXION_LEDGER is unused" in caplog.text


@pytest.mark.parametrize("option", ["pgbouncer=true", "schema=public", "sslmode=prefer&supa=x"])
def test_a_postgres_url_with_another_clients_option_is_refused_at_once(postgres, chroma, option):
    with pytest.raises(InputError, match=r"has '(pgbouncer|schema|supa)', which Postgres does not"):
        LessonStore(chroma.url, ledger=f"{postgres.url}?{option}", embeddings=FAKE)


def test_on_postgres_a_stall_or_a_lost_connection_costs_only_its_own_write(postgres, chroma):
    import psycopg

    stalled, go = threading.Event(), threading.Event()
    said, chat = {"feedback": "Be brief."}, ["A refund?", ("ai", "No.")]
    ledger = f"{postgres.url}?options=-csearch_path=lessons"
    with psycopg.connect(postgres.url, autocommit=True) as admin, ThreadPoolExecutor() as pool:
        admin.execute("CREATE SCHEMA lessons")
        with LessonStore(chroma.url, ledger=ledger, embeddings=FAKE) as store:
            stalling = Learner(store, sources=[lambda _: (stalled.set(), go.wait(60)), *SOURCES])
            waiting = pool.submit(stalling.learn, chat, **said)
            stalled.wait(60)
            assert len(Learner(store.scoped("other")).learn(chat, **said)) == 1
            ours = "pg_stat_activity WHERE application_name = 'reflexion'"
            admin.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM {ours}")
            go.set()
            assert isinstance(waiting.exception(), StoreError)
            assert len(Learner(store).learn(chat, **said)) == 1
        assert admin.execute("SELECT count(*) FROM lessons.reflexion_lessons").fetchone()[0]
