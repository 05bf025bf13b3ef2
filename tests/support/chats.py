"""One story in every layout: a call fails, a second works, and the user is told."""

import json

from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
    messages_to_dict,
)

REQUEST, ANSWER = "Refund order 7, it’s broken.", "Done."
CALLS = (("7", "Error: order ids start with ORD-."), ("ORD-7", "Refunded."))


def story(user, call, result, reply):
    """`call` and `result` get the call's id, and its arguments or its text."""
    steps = [x for id, said in CALLS for x in (call(id, {"order": id}), result(id, said))]
    return [user(REQUEST), *steps, reply(ANSWER)]


def langchain(kind):
    return story(
        HumanMessage,
        lambda id, args: kind("", tool_calls=[{"name": "refund", "args": args, "id": id}]),
        lambda id, said: ToolMessage(said, tool_call_id=id),
        kind,
    )


def blocks(role, *content):
    return {"role": role, "content": list(content)}


def parts(role, *content):
    return {"role": role, "parts": list(content)}


def said_by(speaker):
    return lambda text: {"from": speaker, "value": text}


def tagged(speaker, tag, value):
    return said_by(speaker)(f"<{tag}>\n{json.dumps(value)}\n</{tag}>")


CHAT = langchain(AIMessage)
OPENAI = convert_to_openai_messages(CHAT)
CHATS = {
    "openai": OPENAI,
    "old functions": story(
        lambda text: {"role": "user", "content": text},
        lambda id, args: {
            "role": "assistant",
            "function_call": {"name": "refund", "arguments": json.dumps(args)},
        },
        lambda id, said: {"role": "function", "name": "refund", "content": said},
        lambda text: {"role": "assistant", "content": text},
    ),
    "responses": story(
        lambda text: blocks("user", {"type": "input_text", "text": text}),
        lambda id, args: (
            {"type": "function_call", "call_id": id, "name": "refund"}
            | {"arguments": json.dumps(args)}
        ),
        lambda id, said: {"type": "function_call_output", "call_id": id, "output": said},
        lambda text: (
            {"type": "message"} | blocks("assistant", {"type": "output_text", "text": text})
        ),
    ),
    "anthropic": story(
        lambda text: {"role": "user", "content": text},
        lambda id, args: blocks(
            "assistant",
            {"type": "thinking", "thinking": "Hm.", "signature": "s"},
            {"type": "text", "text": "One moment."},
            {"type": "tool_use", "id": id, "name": "refund", "input": args},
        ),
        lambda id, said: blocks(
            "user",
            {"type": "tool_result", "tool_use_id": id, "content": [{"type": "text", "text": said}]},
        ),
        lambda text: blocks("assistant", {"type": "text", "text": text}),
    ),
    "opentelemetry": story(
        lambda text: parts("user", {"type": "text", "content": text}),
        lambda id, args: parts(
            "assistant", {"type": "tool_call", "id": id, "name": "refund", "arguments": args}
        ),
        lambda id, said: parts("tool", {"type": "tool_call_response", "id": id, "response": said}),
        lambda text: parts("assistant", {"type": "text", "content": text}),
    ),
    "gemini": story(
        lambda text: parts("user", {"text": text}),
        lambda id, args: parts(
            "model",
            {"text": "Hm.", "thought": True},
            {"functionCall": {"name": "refund", "args": args}, "thoughtSignature": "s"},
        ),
        lambda id, said: parts(
            "user", {"functionResponse": {"name": "refund", "response": {"result": said}}}
        ),
        lambda text: parts("model", {"text": text}),
    ),
    "vercel": story(
        lambda text: blocks("user", {"type": "text", "text": text}),
        lambda id, args: blocks(
            "assistant",
            {"type": "reasoning", "text": "Hm."},
            {"type": "tool-call", "toolCallId": id, "toolName": "refund", "input": args},
        ),
        lambda id, said: blocks(
            "tool",
            {"type": "tool-result", "toolCallId": id, "output": {"type": "text", "value": said}},
        ),
        lambda text: blocks("assistant", {"type": "text", "text": text}),
    ),
    "vercel's ui": [
        parts("user", {"type": "text", "text": REQUEST}),
        parts(
            "assistant",
            {"type": "step-start"},
            {"type": "text", "text": "One moment.", "state": "done"},
            *(
                {"type": "tool-refund", "toolCallId": id, "state": "output-available"}
                | {"input": {"order": id}, "output": said}
                for id, said in CALLS
            ),
            {"type": "data-weather", "data": {}},
            {"type": "text", "text": ANSWER, "state": "done"},
        ),
    ],
    "sharegpt": story(
        said_by("human"),
        lambda id, args: said_by("function_call")(
            json.dumps({"name": "refund", "arguments": args})
        ),
        lambda id, said: said_by("observation")(said),
        said_by("gpt"),
    ),
    "hermes": story(
        said_by("human"),
        lambda id, args: tagged("gpt", "tool_call", {"name": "refund", "arguments": args}),
        lambda id, said: tagged("tool", "tool_response", {"name": "refund", "content": said}),
        said_by("gpt"),
    ),
    "model_dump": [message.model_dump() for message in CHAT],
    "to_dict": messages_to_dict(CHAT),
    "dumpd": dumpd(CHAT),
    "saved chunks": messages_to_dict(langchain(AIMessageChunk)),
    "dumped chunks": dumpd(langchain(AIMessageChunk)),
}


def mangled(value, dice):
    junk = [None, 0, "", "x", [], {}, [[]], [{}], {"a": 1}, ["user", 1], True]
    if dice.random() < 0.04:
        return dice.choice(junk)
    if isinstance(value, dict):
        return {name: mangled(part, dice) for name, part in value.items()}
    return [mangled(part, dice) for part in value] if isinstance(value, list) else value
