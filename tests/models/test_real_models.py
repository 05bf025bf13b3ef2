"""A small chat model and the default embedding, on their real weights."""

import os
import subprocess
import sys

import httpx
import numpy as np
import pytest

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.models import MultilingualEmbeddings, load_model
from langgraph_reflexion.models.embedded import conversion
from langgraph_reflexion.models.embedded.checkpoints import Checkpoint
from langgraph_reflexion.models.embeddings import embed_quickly
from langgraph_reflexion.nodes import Rubric
from tests.support.loops import run

pytestmark = pytest.mark.slow

SMALL = Checkpoint(
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "12fd25f77366fa6b3b4b768ec3050bf629380bac",
    "270 MB",
)


def test_a_small_model_converts_atomically_and_runs_the_loop(tmp_path, monkeypatch, store):
    def interrupted(checkpoint, target, quantization):
        target.write_bytes(b"half")
        raise KeyboardInterrupt

    monkeypatch.setenv("REFLEXION_CACHE", str(tmp_path))
    monkeypatch.setenv("REFLEXION_THREADS", "1")
    with monkeypatch.context() as patched, pytest.raises(KeyboardInterrupt):
        patched.setattr(conversion, "convert", interrupted)
        SMALL.converted()
    assert {path.suffix for path in tmp_path.iterdir()} <= {".lock"}

    model = load_model(f"local:{SMALL.converted()}", temperature=0, max_tokens=300)
    checks = [lambda attempt: "Paris" in attempt.answer, Rubric(["correct"])]
    graph = create_reflexion(model, checks, memory=store, max_attempts=1)
    result = run(graph, "What is the capital of France?")
    assert [score["status"] for score in result["attempts"][0]["scores"]] == ["graded"] * 2
    assert result["usage"]["output_tokens"] > 0
    assert httpx.post(f"{model.openai_api_base}/chat/completions", json={}).status_code == 401


def test_the_embedding_matches_the_reference_implementation_alone_and_in_a_batch():
    """Stored vectors depend on these. They come from transformers, with mean pooling."""
    reference = {
        "How do I get a refund?": [-0.062, -0.0236, 0.0051, 0.0234],
        "我想退货。": [-0.0239, -0.0217, -0.0104, -0.0056],
    }
    embeddings = MultilingualEmbeddings()
    batch = embeddings.embed_documents([*reference, "A longer text. " * 99])
    for (text, start), vector in zip(reference.items(), batch, strict=False):
        assert vector[:4] == pytest.approx(start, abs=1e-3)
        assert np.allclose(vector, embeddings.embed_query(text), atol=1e-5)


def test_the_quick_embedding_is_close_to_the_exact_one():
    texts = [
        "How do I get a refund?",
        "我想退货。",
        "def f(x): return x + 1",
        "A longer text. " * 99,
    ]
    exact = MultilingualEmbeddings().embed_documents(texts)
    assert np.vecdot(embed_quickly(texts), exact).min() > 0.997


def test_without_onnxruntime_the_quick_embedding_is_the_exact_one():
    script = """
import sys
sys.modules["onnxruntime"] = None
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings, embed_quickly
print(embed_quickly(["A refund"]) == MultilingualEmbeddings().embed_documents(["A refund"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout.strip() == "True", done.stderr


def test_importing_opens_no_connection_and_writes_nothing(tmp_path):
    script = """
import sys
sys.addaudithook(lambda name, _: name in ("socket.connect", "socket.getaddrinfo") and print(name))
import langgraph_reflexion.graphs.recipes, langgraph_reflexion.cli.run
"""
    environment = {"HOME": str(tmp_path), "PATH": os.defpath}
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, env=environment, capture_output=True
    )
    assert (done.returncode, done.stdout, done.stderr) == (0, b"", b"")
    assert list(tmp_path.iterdir()) == []
