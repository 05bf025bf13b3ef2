"""Downloads, from a loopback server that answers as Hugging Face does."""

import hashlib
import random
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from langgraph_reflexion.cli.main import main
from langgraph_reflexion.core.errors import ModelError
from langgraph_reflexion.models.checkpoints import CHECKPOINTS
from langgraph_reflexion.models.hub import fetch, folder_of

CONTENT = random.Random(0).randbytes(1000)


class Hub(BaseHTTPRequestHandler):
    """Each GET sends as many bytes as the next of the server's `portions`, or else the rest."""

    def do_HEAD(self):
        self.begin(200, len(CONTENT))

    def do_GET(self):
        start = int(self.headers["Range"][6:-1])
        self.server.starts.append(start)
        rest = self.server.content[start if self.server.ranges else 0 :]
        self.begin(206 if self.server.ranges else 200, len(rest))
        self.wfile.write(rest[: self.server.portions.pop(0) if self.server.portions else None])

    def begin(self, status, length):
        self.send_response(status)
        self.send_header("X-Repo-Commit", "c" * 40)
        self.send_header("ETag", hashlib.sha256(CONTENT).hexdigest())
        self.send_header("Content-Length", str(length))
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def caches(tmp_path, monkeypatch):
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setenv("REFLEXION_CACHE", str(tmp_path))


@pytest.fixture
def hub(caches, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        server.content, server.ranges, server.portions, server.starts = CONTENT, True, [], []
        template = f"http://127.0.0.1:{server.server_port}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def download():
    return (fetch("some/model", ["weights"], size="1 kB") / "weights").read_bytes()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes_and_a_whole_one_is_not_fetched_again(hub, ranges, capsys):
    hub.portions = [300, 200, 0]
    with pytest.raises(ModelError, match="Cannot download some/model"):
        download()
    hub.ranges = ranges
    assert download() == download() == CONTENT
    assert hub.starts == [0, 300, 500, 500]
    assert "Downloading some/model from Hugging Face (1 kB, once)" in capsys.readouterr().err


def test_a_damaged_download_is_not_kept(hub):
    hub.content = CONTENT[::-1]
    with pytest.raises(ModelError, match="arrived damaged"):
        download()
    hub.content = CONTENT
    assert download() == CONTENT


def test_the_command_lists_models_and_removes_only_the_one_named(caches, capsys):
    one, other = CHECKPOINTS["granite"], CHECKPOINTS["smollm2"]
    assert (main(["models"]), capsys.readouterr().out) == (0, "No model is downloaded.\n")
    for checkpoint in (one, other):
        folder_of(checkpoint.repository).mkdir(parents=True)
        (folder_of(checkpoint.repository) / "weights").write_bytes(CONTENT * 3)
        checkpoint.file.write_bytes(CONTENT)
    assert (main(["models"]), capsys.readouterr().out.count("3.0 kB")) == (0, 2)

    assert main(["models", "remove", "granite", "--keep-converted"]) == 0
    assert (folder_of(one.repository).exists(), one.file.exists()) == (False, True)
    assert (main(["models", "remove", "granite"]), one.file.exists()) == (0, False)
    assert main(["models", "remove", ".."]) == 2
    assert "Unknown model '..'" in capsys.readouterr().err
    assert (folder_of(other.repository).exists(), other.file.exists()) == (True, True)
