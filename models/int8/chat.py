"""Answer a request in OpenAI's format, as llama.cpp's server does for the same model."""

import json
import secrets
from typing import Any

import openvino_genai as genai

from langgraph_reflexion.models.int8.engine import Engine
from langgraph_reflexion.models.templates import chat_template
from langgraph_reflexion.models.tuning import CONTEXT_TOKENS

Json = dict[str, Any]
Form = genai.StructuredOutputConfig

CALLS = "<|tool_call|>"
# llama.cpp's defaults, so that both engines sample alike.
_SAMPLING = {"temperature": 0.8, "top_k": 40, "top_p": 0.95, "min_p": 0.05}
_TEMPLATE = chat_template("granite.jinja")


async def complete(engine: Engine, request: Json) -> Json:
    messages = [_plain(message) for message in request["messages"]]
    text = engine.tokenizer.apply_chat_template(messages, True, _TEMPLATE, request.get("tools"))
    prompt = engine.tokens(text)
    if len(prompt) >= CONTEXT_TOKENS:
        raise ValueError(f"The prompt is too long: the context holds {CONTEXT_TOKENS} tokens.")
    made = await engine.generate(prompt, _settings(request, CONTEXT_TOKENS - len(prompt)))
    written = len(made.outputs[0].generated_ids)
    return {
        "id": secrets.token_hex(12),
        "model": request["model"],
        "choices": [_choice(engine, request, made.outputs)],
        "usage": {
            "prompt_tokens": len(prompt),
            "completion_tokens": written,
            "total_tokens": len(prompt) + written,
            "prompt_tokens_details": {"cached_tokens": made.cached_tokens},
        },
    }


def _plain(message: Json) -> Json:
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
    if form := _form(request):
        settings["structured_output_config"] = form
    return genai.GenerationConfig(**settings)


def _stops(request: Json) -> set[str]:
    stop = request.get("stop") or ()
    return {stop} if isinstance(stop, str) else set(stop)


def _form(request: Json) -> Any:
    if grammar := request.get("grammar"):
        return Form(grammar=grammar)
    if (wanted := request.get("response_format", {})).get("type", "text") != "text":
        schema = wanted.get("json_schema", {}).get("schema", {"type": "object"})
        return Form(json_schema=json.dumps(schema))
    choice = request.get("tool_choice", "auto")
    tools = [tool["function"] for tool in request.get("tools") or []]
    if tools and choice == "none":
        return Form(regex=r"([^<]|<+[^<|])+")  # a call opens with a special token
    if isinstance(choice, dict):
        tools = [tool for tool in tools if tool["name"] == choice["function"]["name"]]
    if not tools:
        return None
    calls = {"type": "array", "minItems": 1, "items": {"anyOf": list(map(_call_schema, tools))}}
    tag = Form.Tag(CALLS, Form.JSONSchema(json.dumps(calls)), "")
    return Form(structural_tags_config=Form.TriggeredTags([CALLS], [tag], choice != "auto", True))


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
