import json
import os
from itertools import count
from types import SimpleNamespace
from uuid import UUID

import pytest

for name in list(os.environ):
    if name.startswith(("REFLEXION_", "OPENAI_", "OTEL_")) and name != "REFLEXION_CACHE":
        del os.environ[name]
os.environ |= {
    "LANGGRAPH_CLI_NO_ANALYTICS": "1",
    "LANGGRAPH_NO_VERSION_CHECK": "true",
    "LANGSMITH_TRACING": "false",
    "LANGGRAPH_STRICT_MSGPACK": "true",
    "ANONYMIZED_TELEMETRY": "false",
    # The test workers already use every core.
    "OPENBLAS_NUM_THREADS": "1",
}

# After the environment, which libraries read as they load.
from langgraph_reflexion.cli.main import main  # noqa: E402
from langgraph_reflexion.memory import LessonStore  # noqa: E402
from langgraph_reflexion.models import MultilingualEmbeddings  # noqa: E402
from tests.support.openai_server import OpenAIServer  # noqa: E402
from tests.support.servers import ChromaServer, PostgresServer  # noqa: E402


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="also run the slow tests")


def pytest_collection_modifyitems(config, items):
    """A test is slow if it is marked so, or starts a database server."""
    for item in [] if config.getoption("--slow") else items:
        if item.get_closest_marker("slow") or {"chroma", "postgres"} & set(item.fixturenames):
            item.add_marker(pytest.mark.skip(reason="It is slow. Pass --slow."))


@pytest.fixture(scope="session", autouse=True)
def embedding_model():
    """Downloaded once, before any test's clock starts."""
    MultilingualEmbeddings().load()


@pytest.fixture
def store():
    """With no holdout, so that what is recalled does not depend on a draw."""
    with LessonStore(holdout=0) as private:
        yield private


@pytest.fixture
def openai(monkeypatch):
    """Every `openai:` model reaches this loopback server."""
    with OpenAIServer() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        yield server


@pytest.fixture
def chroma(tmp_path):
    with ChromaServer(tmp_path / "chroma") as server:
        yield server


@pytest.fixture
def postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def reflexion(tmp_path, monkeypatch, capsys, openai):
    """Runs the command in an empty folder, on the loopback model."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REFLEXION_MODEL", "openai:m")

    def call(*arguments):
        try:
            status = main(list(map(str, arguments)))
        except SystemExit as exit:
            status = exit.code
        out, err = capsys.readouterr()
        rows = [json.loads(line) for line in out.splitlines()] if "--json" in arguments else None
        return SimpleNamespace(status=status, out=out, err=err, rows=rows)

    return call


@pytest.fixture
def fixed_draws(monkeypatch):
    """A run's id seeds its draw."""
    numbers = count()
    monkeypatch.setattr("uuid.uuid4", lambda: UUID(int=next(numbers) + 1))
