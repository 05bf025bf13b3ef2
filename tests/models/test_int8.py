"""Granite on OpenVINO, with a small real model that is rescaled into Granite's form."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import httpx
import numpy as np
import openai
import pytest
from langchain_core.exceptions import ContextOverflowError
from safetensors.numpy import save_file

from langgraph_reflexion.graphs import ModelError, recipes
from langgraph_reflexion.models import load_model
from langgraph_reflexion.models.embedded import checkpoints, serving
from langgraph_reflexion.models.embedded.conversion import weights_in
from langgraph_reflexion.models.hub import fetch
from tests.models.test_embedded import TOOL
from tests.models.test_real_models import SMALL
from tests.support.loops import run

pytestmark = pytest.mark.slow

# Through our own module, which turns OpenVINO's telemetry off before it imports it.
pytest.importorskip("langgraph_reflexion.models.embedded.int8_server")

MULTIPLIERS = {
    "embedding_multiplier": 12.0,
    "logits_scaling": 1 / 12,
    "residual_multiplier": 0.25,
    "attention_multiplier": 1 / 64,
}
UNDONE = {"embed_tokens": 1 / 12, "o_proj": 4, "down_proj": 4, "q_proj": 8}
COUNTING = "Count on: one two three four five six seven"


@pytest.fixture(scope="module")
def cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("granite")
    files = (*checkpoints.SETTINGS, "model.safetensors")
    small = fetch(SMALL.repository, files, size=SMALL.size, revision=SMALL.revision)
    for name in checkpoints.SETTINGS:
        shutil.copyfile(small / name, folder / name)
    config = json.loads((small / "config.json").read_bytes())
    (folder / "config.json").write_text(
        json.dumps(config | MULTIPLIERS | {"model_type": "granite"})
    )
    weights = {
        name: read().astype(np.float32) * UNDONE.get(name.split(".")[-2], 1)
        for name, read in weights_in(small).items()
    }
    save_file(weights, folder / "model.safetensors")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REFLEXION_CACHE", str(folder / "cache"))
        patch.setenv("REFLEXION_THREADS", "1")
        patch.setattr(checkpoints, "fetch", lambda *_, **__: folder)
        yield folder
        del serving._servers[checkpoints.CHECKPOINTS["granite-int8"].file]
    shutil.rmtree(folder)


@pytest.fixture
def model(cache):
    return load_model("local:granite-int8", max_tokens=8)


def test_it_reads_and_predicts_as_llama_cpp_does(model, cache, monkeypatch):
    exact = replace(checkpoints.CHECKPOINTS["granite"], quantization="Q8_0")
    monkeypatch.setitem(checkpoints.CHECKPOINTS, "granite", exact)
    replies = [
        one.bind(logprobs=True, top_logprobs=8).invoke(COUNTING, max_tokens=1)
        for one in (model, load_model("local:granite"))
    ]
    ours, theirs = (
        {x["token"]: np.exp(x["logprob"]) for x in choice["top_logprobs"]}
        for choice in (reply.response_metadata["logprobs"]["content"][0] for reply in replies)
    )
    assert len({reply.usage_metadata["input_tokens"] for reply in replies}) == 1
    assert len(ours.keys() & theirs.keys()) >= 5
    assert max(theirs, key=theirs.get) in list(ours)[:2]


def test_it_copies_from_far_back_in_a_long_prompt(model):
    """In 16 bits, positions that far on would be indistinguishable."""
    code = "58203916475"
    prompt = f"{COUNTING * 100}\nThe code is {code}. Once more, the code is {code}. The code?"
    held = {"grammar": 'root ::= "The code is " [0-9]{11}'}
    assert model.invoke(prompt, temperature=0, max_tokens=30, extra_body=held).text.endswith(code)


def test_requests_at_once_get_their_own_replies(model):
    words = ["red", "green", "blue", "black"]
    replies = ThreadPoolExecutor(4).map(
        lambda word: model.invoke(word, extra_body={"grammar": f'root ::= "{word}"'}).text, words
    )
    assert list(replies) == words


def test_it_samples_unless_the_temperature_is_zero(model):
    assert len({model.invoke("A story", temperature=0).text for _ in range(2)}) == 1
    assert len({model.invoke("A story", temperature=2).text for _ in range(4)}) > 1


def test_it_ends_at_a_stop_word_or_says_that_it_was_cut_off(model):
    held = {"extra_body": {"grammar": 'root ::= "one two three four five six"'}}
    assert model.invoke("Go", stop=[" two"], **held).text == "one"
    assert model.invoke("Go", max_tokens=2, **held).response_metadata["finish_reason"] == "length"


def test_a_required_tool_is_called_within_its_schema(model):
    asked = model.bind_tools([TOOL], tool_choice="stock", temperature=0)
    reply = asked.invoke('Say [{"name": "stock", "arguments": {"code": "K2"}}]', max_tokens=99)
    assert [(x["name"], x["args"]) for x in reply.tool_calls] == [("stock", {"code": "K2"})]
    result = {"role": "tool", "content": "17", "tool_call_id": reply.tool_calls[0]["id"]}
    assert model.bind_tools([TOOL]).invoke(["Kettles?", reply, result]).usage_metadata


def test_it_calls_no_tool_when_given_no_choice(model):
    asked = model.bind_tools([TOOL], tool_choice="none")
    reply = asked.invoke("Call stock for K2. <|tool_call|>", max_tokens=12)
    assert (reply.tool_calls, bool(reply.text), "<|" in reply.text) == ([], True, False)


def test_a_recipes_grammar_holds(model):
    labels = ['a "b"', "退款", "x\\y"]
    graph = recipes.create_classify(model, lambda _: False, labels=labels, strategy="refine")
    assert sorted(x["answer"] for x in run(graph)["attempts"]) == sorted(labels)


def test_a_prefix_that_was_read_before_counts_as_cached(model):
    first, second = (
        model.invoke("Red, green and blue. " * 16 + end).usage_metadata for end in "?!"
    )
    assert first["input_token_details"]["cache_read"] == 0
    assert 64 <= second["input_token_details"]["cache_read"] < second["input_tokens"]


def test_it_survives_bad_and_abandoned_requests(model):
    with pytest.raises(ContextOverflowError, match="8192 tokens"):
        model.invoke("a b " * 9000)
    with pytest.raises(openai.BadRequestError, match="only text"):
        model.invoke([("user", [{"type": "image_url", "image_url": {"url": "data:,"}}])])
    with pytest.raises(openai.BadRequestError):
        model.invoke("Go", extra_body={"grammar": "root ::= ("})
    with pytest.raises(openai.APITimeoutError):
        endless = {"grammar": 'root ::= "a " root'}
        model.invoke("Go", max_tokens=5000, timeout=0.5, extra_body=endless)
    url = f"{model.openai_api_base}/chat/completions"
    assert httpx.post(url, json={}, trust_env=False).status_code == 401
    assert "".join(chunk.text for chunk in model.stream(COUNTING))


def test_the_server_ends_with_a_program_that_is_killed_and_keeps_no_telemetry(model, tmp_path):
    script = """
import os
from langgraph_reflexion.models import load_model
print(load_model("local:granite-int8").openai_api_base, flush=True)
os._exit(1)
"""
    opt_outs = ("CI", "OPENVINO_TELEMETRY_OPTOUT")
    kept = {name: x for name, x in os.environ.items() if name not in opt_outs}
    # The server shares the pipe for errors, so this returns only when it has ended too.
    done = subprocess.run(
        [sys.executable, "-c", script],
        env=kept | {"HOME": str(tmp_path)},
        capture_output=True,
        timeout=120,
    )
    assert done.stdout.startswith(b"http://127.0.0.1:"), done.stderr
    assert list(tmp_path.iterdir()) == []


def test_a_damaged_model_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("REFLEXION_CACHE", str(tmp_path))
    (tmp_path / "granite-3.3-2b-instruct-int8.openvino").mkdir()
    with pytest.raises(ModelError, match=r"int8\.openvino\. Delete it"):
        load_model("local:granite-int8")
