"""Downloads, from a loopback server that answers as Hugging Face does."""

import hashlib
import json
import random
import threading
import time
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest
from huggingface_hub import constants

from langgraph_reflexion.cli.main import main
from langgraph_reflexion.graphs import InputError, ModelError
from langgraph_reflexion.models.embedded.checkpoints import locate
from langgraph_reflexion.models.hub import fetch, folder_of

CONTENT = b"GGUF" + random.Random(0).randbytes(996)


class Hub(BaseHTTPRequestHandler):
    """Each GET sends as many bytes as the next of the server's `portions`, or else the rest.

    Its `faults` come first, by method: a status with headers, or `None` to hang up.
    """

    def fails(self):
        self.server.requests.append(self.path)
        if not (faults := self.server.faults.get(self.command)):
            return False
        if fault := faults.pop(0):
            self.begin(fault[0], 0, *fault[1:])
        return True

    def do_HEAD(self):
        if not self.fails():
            self.begin(
                200 if self.path.split("/", 4)[4] in self.server.files else 404, len(CONTENT)
            )

    def do_GET(self):
        if self.fails():
            return
        if self.path.startswith("/api/"):
            files = [{"type": "file", "path": x, "size": 1, "oid": ""} for x in self.server.files]
            self.begin(200, len(listing := json.dumps(files).encode()))
            self.wfile.write(listing)
            return
        start = int(self.headers["Range"][6:-1])
        self.server.starts.append(start)
        rest = self.server.content[start if self.server.ranges else 0 :]
        self.begin(206 if self.server.ranges else 200, len(rest))
        self.wfile.write(rest[: self.server.portions.pop(0) if self.server.portions else None])

    def begin(self, status, length, *headers):
        self.send_response(status)
        for header in headers:
            self.send_header(*header)
        self.send_header("X-Repo-Commit", self.server.commit)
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
        server.files, server.commit, server.faults = ["weights"], "c" * 40, {}
        server.requests, server.waits = [], []
        monkeypatch.setattr("langgraph_reflexion.models.hub.sleep", server.waits.append)
        monkeypatch.setattr(constants, "ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        template = f"{constants.ENDPOINT}/{{repo_id}}/{{revision}}/{{filename}}"
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def download():
    return (fetch("some/model", ["weights"], size="1 kB") / "weights").read_bytes()


@pytest.mark.parametrize("ranges", [True, False])
def test_a_broken_download_resumes_and_a_whole_one_is_not_fetched_again(hub, ranges, capsys):
    hub.portions = [300, 200, *[0] * 5]
    with pytest.raises(ModelError, match="Cannot download some/model"):
        download()
    hub.ranges = ranges
    assert download() == download() == CONTENT
    assert hub.starts == [0, 300, *[500] * 6]
    assert "Downloading some/model from Hugging Face (1 kB, once)" in capsys.readouterr().err


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize(
    ("faults", "waits"),
    [
        ([(503,), None, (500,), (429,), (502,)], [0.5, 1, 2, 4, 8]),
        ([(429, ("Retry-After", "7")), (503, ("Retry-After", "soon"))], [7, 1]),
        ([(429, ("RateLimit", '"resolvers";r=0;t=41'))], [41]),
        ([(503, ("RateLimit", '"resolvers";r=90;t=41'))], [0.5]),
    ],
)
def test_a_transient_error_is_retried_after_a_wait(hub, method, faults, waits):
    hub.faults[method] = list(faults)
    assert (download(), hub.waits) == (CONTENT, waits)


def test_retry_after_may_be_a_date(hub):
    hub.faults["GET"] = [(503, ("Retry-After", formatdate(time.time() + 90, usegmt=True)))]
    assert (download(), hub.waits) == (CONTENT, [pytest.approx(85, abs=5)])


@pytest.mark.parametrize("method", ["HEAD", "GET"])
@pytest.mark.parametrize(
    ("faults", "named", "waits"),
    [
        ([(429,)] * 5 + [(503,)], "6 tries failed.*503", 5),
        ([(429, ("Retry-After", "3600"))], "wait 3,600 seconds.*429", 0),
        ([(404,)], "404", 0),
        ([(403,)], "403", 0),
    ],
)
def test_a_permanent_error_is_named(hub, method, faults, named, waits):
    hub.faults[method] = list(faults)
    with pytest.raises(ModelError, match=f"Cannot download some/model.*{named}"):
        download()
    assert len(hub.waits) == waits


def test_only_new_bytes_reset_the_count_of_tries(hub):
    hub.ranges, hub.portions = False, [200, 300] * 20
    with pytest.raises(ModelError, match="6 tries failed"):
        download()
    hub.ranges, hub.portions = True, [50] * 20
    assert download() == CONTENT


def test_without_a_network_there_is_no_wait(hub):
    hub.shutdown()
    hub.server_close()
    with pytest.raises(ModelError, match="ConnectError"):
        download()
    assert hub.waits == []


SHARDS = [f"Q4_K/big-Q4_K-0000{n}-of-00003.gguf" for n in (1, 2, 3)]
OTHERS = ["big-Q4_K_M.gguf", "big.IQ4_K.gguf", "mmproj-Q4_K.gguf", "a-Q8_0.gguf", "b-Q8_0.gguf"]


@pytest.mark.parametrize("name", [f"/{SHARDS[0]}", f"/{SHARDS[2]}", ":Q4_K", ":q4_k"])
def test_a_split_model_is_fetched_whole_and_then_needs_no_request(hub, name):
    hub.files, hub.faults["GET"] = [*OTHERS, *SHARDS], [(503,)]
    snapshot = folder_of("some/model") / "snapshots" / hub.commit
    assert locate(f"some/model{name}") == snapshot / SHARDS[0]
    assert sorted(snapshot.rglob("*.gguf")) == [snapshot / shard for shard in SHARDS]
    hub.requests.clear()
    assert (locate(f"some/model{name}"), hub.requests) == (snapshot / SHARDS[0], [])


@pytest.mark.parametrize(("commit", "fetched"), [("c" * 40, 3), ("d" * 40, 5)])
def test_missing_shards_come_later_and_all_are_of_one_commit(hub, commit, fetched):
    hub.files = SHARDS[:2]
    with pytest.raises(ModelError, match=r"404.*00003-of-00003"):
        locate("some/model:Q4_K")
    hub.files, hub.commit = SHARDS, commit
    assert (len(list(locate("some/model:Q4_K").parent.iterdir())), len(hub.starts)) == (3, fetched)


def test_a_quantization_must_name_one_model(hub):
    hub.files = [*OTHERS, *SHARDS]
    assert locate("some/model:Q4_K_M").name == "big-Q4_K_M.gguf"
    with pytest.raises(InputError, match=r"has no Q5_0.*big-Q4_K_M\.gguf"):
        locate("some/model:Q5_0")
    with pytest.raises(
        InputError, match=r"has more than one Q8_0.*: a-Q8_0\.gguf, b-Q8_0\.gguf\.$"
    ):
        locate("some/model:Q8_0")


def test_a_split_model_on_disk_opens_by_any_shard_and_a_missing_one_is_named(tmp_path):
    first, second, third = (tmp_path / shard for shard in SHARDS)
    first.parent.mkdir()
    first.write_bytes(CONTENT), third.write_bytes(CONTENT)
    with pytest.raises(InputError, match=f"lacks {second.name}"):
        locate(str(first))
    second.write_bytes(CONTENT)
    assert locate(str(third)) == first


def test_a_damaged_download_is_not_kept(hub):
    hub.content = CONTENT[::-1]
    with pytest.raises(ModelError, match="arrived damaged"):
        download()
    hub.content = CONTENT
    assert download() == CONTENT


def test_the_command_lists_models_and_removes_only_the_one_named(caches, tmp_path, capsys):
    one = SimpleNamespace(
        download=tmp_path / "hub/models--ibm-granite--granite-3.3-2b-instruct",
        file=tmp_path / "granite-3.3-2b-instruct-Q4_K.gguf",
    )
    other = SimpleNamespace(
        download=tmp_path / "hub/models--HuggingFaceTB--SmolLM2-1.7B-Instruct",
        file=tmp_path / "SmolLM2-1.7B-Instruct-Q4_0.gguf",
    )
    assert (main(["models"]), capsys.readouterr().out) == (0, "No model is downloaded.\n")
    for checkpoint in (one, other):
        checkpoint.download.mkdir(parents=True)
        (checkpoint.download / "weights").write_bytes(CONTENT * 3)
        checkpoint.file.write_bytes(CONTENT)
    assert (main(["models"]), capsys.readouterr().out.count("3.0 kB")) == (0, 2)

    assert main(["models", "remove", "granite", "--keep-converted"]) == 0
    assert (one.download.exists(), one.file.exists()) == (False, True)
    assert (main(["models", "remove", "granite"]), one.file.exists()) == (0, False)
    assert main(["models", "remove", ".."]) == 2
    assert "Unknown model '..'" in capsys.readouterr().err
    assert (other.download.exists(), other.file.exists()) == (True, True)
