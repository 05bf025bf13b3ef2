import pytest

from tests.support.places import KINDS, Place
from tests.support.servers import ChromaServer, PostgresServer


@pytest.fixture(scope="session")
def shared_chroma(tmp_path_factory):
    with ChromaServer(tmp_path_factory.mktemp("chroma")) as server:
        yield server


@pytest.fixture(scope="session")
def shared_postgres():
    with PostgresServer() as server:
        yield server


@pytest.fixture
def folder(tmp_path):
    return Place(location=str(tmp_path / "store"))


@pytest.fixture(params=[pytest.param(x, marks=[pytest.mark.slow] * (x != "folder")) for x in KINDS])
def place(request, folder, tmp_path):
    """An empty store of each kind."""
    if request.param == "folder":
        return folder
    postgres = request.getfixturevalue("shared_postgres") if request.param == "postgres" else None
    return Place.on(request.getfixturevalue("shared_chroma"), postgres, tmp_path / "ledger.db")
