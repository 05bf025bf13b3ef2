"""Serve Granite in 8 bits on OpenVINO, which reads prompts far faster on a processor with AMX.

`serving.py` runs this module as a child process. It answers OpenAI's chat requests on loopback, as
llama.cpp's server does for the same model.
"""

import asyncio
import itertools
import json
import math
import os
import secrets
import socket
import sys
import threading
from collections import deque
from functools import partial
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
import uvicorn
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse
from starlette.routing import Route

os.environ.setdefault("OPENVINO_TELEMETRY_OPTOUT", "1")  # otherwise it reports each import

import openvino as ov
import openvino_genai as genai

from langgraph_reflexion.models.embedded import CONTEXT_TOKENS, VOCABULARY, chat_template

Json = dict[str, Any]
Constraint = genai.StructuredOutputConfig

CONTEXT_GIGABYTES = 0.375  # Granite's keys and values for a full context
BLOCK_TOKENS = 32  # OpenVINO caches whole blocks of this size
CALLS = "<|tool_call|>"
_RECENT_PROMPTS = 256
# llama.cpp's defaults, so that both engines sample alike.
_SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
_TEMPLATE = chat_template("granite.jinja")


class Engine:
    """Runs many generations at once on OpenVINO's continuous batching pipeline."""

    def __init__(self, folder: Path, threads: int | None, slots: int) -> None:
        self.tokenizer = genai.Tokenizer(folder / VOCABULARY)
        schedule = genai.SchedulerConfig()
        schedule.cache_size = math.ceil(1 + slots * CONTEXT_GIGABYTES)
        schedule.enable_prefix_caching = True
        parts = (folder, self.tokenizer, schedule, "CPU")
        # Two sampling threads that look for stop strings can deadlock on the tokenizer.
        counts = {"INFERENCE_NUM_THREADS": threads or 0, "sampler_num_threads": 1}
        self._load = partial(genai.ContinuousBatchingPipeline, *parts, **counts)
        self._pipeline, self._numbers = self._load(), itertools.count()
        self._recent: deque[list[int]] = deque(maxlen=_RECENT_PROMPTS)
        self._asked = asyncio.Event()
        self._step: asyncio.Future[None] = asyncio.Future()

    def tokens(self, text: str) -> list[int]:
        encoded = self.tokenizer.encode(text, add_special_tokens=False)
        return list(map(int, encoded.input_ids.data[0]))

    async def generate(self, prompt: list[int], settings: Any) -> Any:
        """Wait for one generation, and return OpenVINO's outputs, the best first."""
        ids = ov.Tensor(np.array([prompt], np.int64))
        handle = self._pipeline.add_request(next(self._numbers), ids, settings)
        self._asked.set()
        try:
            while handle.get_status() == genai.GenerationStatus.RUNNING:
                await asyncio.shield(self._step)
        except asyncio.CancelledError:
            handle.cancel()
            raise
        self._recent.append(prompt)
        return handle.read_all()

    async def run(self) -> None:
        """Advance all generations together, for ever."""
        while await self._asked.wait():
            try:
                self._pipeline.step()
                self._step.set_result(None)
            except RuntimeError as error:  # such as a faulty grammar, which spoils the pipeline
                self._step.set_exception(error)
                self._pipeline = self._load()
                self._recent.clear()
            self._step = asyncio.Future()
            if not self._pipeline.has_non_finished_requests():
                self._asked.clear()
            await asyncio.sleep(0.005)  # a step holds the GIL, so requests are read here

    def cached_tokens(self, prompt: list[int]) -> int:
        """Estimate the cached tokens, which OpenVINO does not report, from recent prompts."""
        alike = (sum(itertools.takewhile(bool, map(eq, prompt, x))) for x in self._recent)
        return max(alike, default=0) // BLOCK_TOKENS * BLOCK_TOKENS


async def complete(engine: Engine, request: Json) -> Json:
    """Return the completion for a chat request."""
    messages = [_for_template(message) for message in request["messages"]]
    text = engine.tokenizer.apply_chat_template(messages, True, _TEMPLATE, request.get("tools"))
    prompt = engine.tokens(text)
    if len(prompt) >= CONTEXT_TOKENS:
        raise ValueError(f"The prompt is too long: the context holds {CONTEXT_TOKENS} tokens.")
    cached = engine.cached_tokens(prompt)
    outputs = await engine.generate(prompt, _settings(request, CONTEXT_TOKENS - len(prompt)))
    written = len(outputs[0].generated_ids)
    return {
        "id": secrets.token_hex(12),
        "model": request["model"],
        "choices": [_choice(engine, request, outputs)],
        "usage": {
            "prompt_tokens": len(prompt),
            "completion_tokens": written,
            "total_tokens": len(prompt) + written,
            "prompt_tokens_details": {"cached_tokens": cached},
        },
    }


def _for_template(message: Json) -> Json:
    """A message as the template reads it: its content as text, and arguments as objects."""
    content = message.get("content") or ""
    if not isinstance(content, str):
        if any(part["type"] != "text" for part in content):
            raise ValueError("The embedded model reads only text.")
        content = "\n".join(part["text"] for part in content)
    calls = (call["function"] for call in message.get("tool_calls") or [])
    called = [{"function": {**x, "arguments": json.loads(x["arguments"])}} for x in calls]
    return {"role": message["role"], "content": content, "tool_calls": called}


def _settings(request: Json, room: int) -> Any:
    settings: Json = {"max_new_tokens": min(request.get("max_completion_tokens") or room, room)}
    if options := request.get("top_logprobs"):  # the beams of one step are its likeliest tokens
        beams = {"num_beams": options, "num_return_sequences": options, "max_new_tokens": 1}
        return genai.GenerationConfig(**beams, ignore_eos=True)
    if request.get("temperature") != 0:
        settings |= {name: request.get(name, usual) for name, usual in _SAMPLING.items()}
        settings |= {"do_sample": True, "rng_seed": request.get("seed", secrets.randbits(31))}
    settings["stop_strings"] = _stops(request)
    if constraint := _constraint(request):
        settings["structured_output_config"] = constraint
    return genai.GenerationConfig(**settings)


def _stops(request: Json) -> set[str]:
    stop = request.get("stop") or ()
    return {stop} if isinstance(stop, str) else set(stop)


def _constraint(request: Json) -> Any:
    """What the reply must match: a grammar, a JSON schema or the tools' schemas. Or `None`."""
    if grammar := request.get("grammar"):
        return Constraint(grammar=grammar)
    if (wanted := request.get("response_format", {})).get("type", "text") != "text":
        schema = wanted.get("json_schema", {}).get("schema", {"type": "object"})
        return Constraint(json_schema=json.dumps(schema))
    choice = request.get("tool_choice", "auto")
    tools = [tool["function"] for tool in request.get("tools") or []]
    if tools and choice == "none":
        return Constraint(regex=r"([^<]|<+[^<|])+")  # a call opens with a special token
    if isinstance(choice, dict):
        tools = [tool for tool in tools if tool["name"] == choice["function"]["name"]]
    if not tools:
        return None
    calls = {"type": "array", "minItems": 1, "items": {"anyOf": list(map(_call_schema, tools))}}
    tag = Constraint.Tag(CALLS, Constraint.JSONSchema(json.dumps(calls)), "")
    return Constraint(
        structural_tags_config=Constraint.TriggeredTags([CALLS], [tag], choice != "auto", True)
    )


def _call_schema(tool: Json) -> Json:
    properties = {"name": {"const": tool["name"]}, "arguments": tool["parameters"]}
    return {"type": "object", "properties": properties, "required": list(properties)}


def _choice(engine: Engine, request: Json, outputs: list[Any]) -> Json:
    end = engine.tokenizer.get_eos_token()
    texts = [engine.tokenizer.decode(x.generated_ids, False).removesuffix(end) for x in outputs]
    # OpenVINO misses a stop that is spelled in unusually many tokens.
    reply = min([texts[0], *(texts[0].partition(stop)[0] for stop in _stops(request))], key=len)
    said, called, calls = reply.partition(CALLS)
    cut = reply == texts[0] and outputs[0].finish_reason == genai.GenerationFinishReason.LENGTH
    choice: Json = {"index": 0, "finish_reason": "length" if cut else "stop"}
    choice["message"] = {"role": "assistant", "content": said}
    if called and request.get("tools") and not cut:
        choice["finish_reason"] = "tool_calls"
        choice["message"]["tool_calls"] = [_tool_call(**call) for call in json.loads(calls)]
    if request.get("top_logprobs"):
        best = [{"token": text, "logprob": x.score} for text, x in zip(texts, outputs, strict=True)]
        choice["logprobs"] = {"content": [{**best[0], "top_logprobs": best}]}
    return choice


def _tool_call(name: str, arguments: Json) -> Json:
    function = {"name": name, "arguments": json.dumps(arguments)}
    return {"id": secrets.token_hex(12), "type": "function", "function": function}


async def serve(folder: str, threads: int | None, slots: int, key: str) -> None:
    """Load the model, print the port for the parent process, and serve for ever."""
    engine = Engine(Path(folder), threads, slots)

    async def answer(request: Request) -> JSONResponse:
        sent = request.headers.get("authorization", "")
        if not secrets.compare_digest(sent.encode(), f"Bearer {key}".encode()):
            return _error("The key is wrong.", 401)
        work = asyncio.create_task(complete(engine, await request.json()))
        hung_up = asyncio.ensure_future(request.receive())
        hung_up.add_done_callback(lambda _: work.cancel())
        await asyncio.wait([work])
        hung_up.cancel()
        if work.cancelled() or work.exception():
            return _error("Cancelled." if work.cancelled() else str(work.exception()), 400)
        return JSONResponse(work.result())

    app = Starlette(routes=[Route("/v1/chat/completions", answer, methods=["POST"])])
    listener = socket.create_server(("127.0.0.1", 0))
    print(listener.getsockname()[1], flush=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="error"))
    await asyncio.gather(engine.run(), server.serve([listener]))


def _error(message: str, status: int) -> JSONResponse:
    return JSONResponse({"error": {"message": message}}, status)


def _end_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    arguments = json.loads(sys.stdin.readline())
    threading.Thread(target=_end_with_parent, daemon=True).start()
    asyncio.run(serve(**arguments))
