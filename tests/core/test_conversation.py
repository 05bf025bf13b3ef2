"""The reader of conversations."""

import json
import random
from dataclasses import astuple

import pytest
from langchain_core.messages import AIMessage, AIMessageChunk, HumanMessage

from langgraph_reflexion.core.conversation import as_messages, calls_in, found_nothing, judged
from langgraph_reflexion.core.trace import right_answer, trace_of_messages
from langgraph_reflexion.graphs import InputError
from tests.support.chats import (
    ANSWER,
    CALLS,
    CHAT,
    CHATS,
    REQUEST,
    blocks,
    langchain,
    mangled,
    parts,
)

ASKED, TOLD = ("user", REQUEST), ("assistant", ANSWER)
IN_OBJECTS = {
    "langchain": CHAT,
    "chunks": langchain(AIMessageChunk),
    "anthropic's blocks in messages": [
        (HumanMessage if x["role"] == "user" else AIMessage)(x["content"])
        for x in CHATS["anthropic"]
    ],
}


def read(chat):
    """The task, the calls, and the example that a pass would give."""
    trace = trace_of_messages(as_messages(chat))
    calls = calls_in(trace["attempts"][0]["trajectory"])
    return trace["task"], list(map(astuple, calls)), right_answer({**trace, "passed": True})


def function(id, arguments, name="f"):
    return {"id": id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls):
    return {"role": "assistant", "content": None, "tool_calls": list(calls)}


def result(id, content):
    return {"role": "tool", "tool_call_id": id, "content": content}


@pytest.mark.parametrize("layout", CHATS | IN_OBJECTS)
def test_every_layout_tells_the_same_story(layout):
    chat = (CHATS | IN_OBJECTS)[layout]
    before, calls = repr(chat), [("refund", {"order": x}, said, x == "7") for x, said in CALLS]
    assert read(chat) == (REQUEST, calls, ANSWER)
    assert repr(chat) == before


@pytest.mark.parametrize(
    ("steps", "calls"),
    [
        ([calling(function("a", "")), result("a", "9")], [("f", {}, "9", False)]),
        ([calling(function("a", None)), result("a", 9)], [("f", {}, "9", False)]),
        ([calling(function("a", "[1]")), result("a", [{"type": "seat"}])],
         [("f", {"input": [1]}, '[{"type": "seat"}]', False)]),
        ([calling(function("a", '{"x": ')), result("a", "Error: bad JSON")], []),
        ([calling({"id": "a", "type": "custom", "custom": {"name": "sql", "input": "SELECT 1"}}),
          result("a", "1")], [("sql", {"input": "SELECT 1"}, "1", False)]),
        ([{"type": "custom_tool_call", "call_id": "a", "name": "sql", "input": "SELECT 1"},
          {"type": "custom_tool_call_output", "call_id": "a", "output": "1"}],
         [("sql", {"input": "SELECT 1"}, "1", False)]),
        ([{"type": "mcp_list_tools", "tools": []}, {"type": "reasoning", "summary": []},
          {"type": "mcp_call", "id": "a", "name": "f", "arguments": '{"x": 1}', "error": "No x."},
          {"type": "mcp_call", "id": "b", "name": "f", "arguments": "{}", "output": "9"}],
         [("f", {"x": 1}, "No x.", True), ("f", {}, "9", False)]),
        ([blocks("assistant", {"type": "mcp_tool_use", "id": "a", "name": "f", "input": {"x": 1}},
                 {"type": "mcp_tool_result", "tool_use_id": "a", "is_error": True,
                  "content": [{"type": "text", "text": "No x."}]})],
         [("f", {"x": 1}, "No x.", True)]),
        ([blocks("assistant", {"type": "tool_use", "id": "a", "name": "f", "input": {}}),
          blocks("user", {"type": "tool_result", "tool_use_id": "a", "is_error": True},
                 {"type": "text", "text": "<system-reminder>Be brief.</system-reminder>"})],
         [("f", {}, "", True)]),
    ],
)  # fmt: skip
def test_odd_calls_are_read(steps, calls):
    assert read([ASKED, *steps, TOLD]) == (REQUEST, calls, ANSWER)


def test_each_result_finds_its_call_whatever_the_ids():
    dice = random.Random(0)
    for _ in range(200):
        chat, wanted, naming = [ASKED], [], dice.choice(["own", "reused", "same", "none"])
        for _ in range(dice.randint(1, 4)):
            numbers = [len(wanted) + n for n in range(dice.randint(1, 3))]
            ids = {"own": numbers, "reused": range(3), "same": "aaa", "none": [None] * 3}[naming]
            pairs = [
                (id if id is None else f"c{id}", n) for id, n in zip(ids, numbers, strict=False)
            ]
            chat.append(calling(*(function(id, json.dumps({"n": n})) for id, n in pairs)))
            order = dice.sample(pairs, len(pairs)) if naming in ("own", "reused") else pairs
            chat += [result(id, str(n)) for id, n in order]
            wanted += [("f", {"n": n}, str(n), False) for n in numbers]
        assert read([*chat, TOLD])[1] == wanted


FAILURES = [
    *("Error: no such order", " error(404)", "Error executing tool f: no order"),
    "An error occurred while running the tool. Please try again.",
    *('{"ok": false, "error": "no order"}', "{'success': False, 'message': 'no order'}"),
    *('{"id": 1, "error": {"code": 4}}', '{"status": "error"}', '{"isError": true}'),
    '{"errors": [{"message": "no order"}], "data": null}',
]
SUCCESSES = [
    *("KeyError: 'id' at line 4 of app.log", "ValueError('x') was raised twice", "Errors: 0"),
    *('{"error": "none"}', '{"error": null}', '{"error": ""}', "{'error': False}", '{"error": 0}'),
    *('{"ok": true, "error": "retried once"}', '{"rows": [{"error": "disk full"}]}'),
    *('{"errors": []}', '{"errors": 3}', '{"error": 0.02}', '{"job": 4, "status": "failed"}', "{"),
]


@pytest.mark.parametrize("said", FAILURES + SUCCESSES)
def test_a_results_text_says_whether_the_call_failed(said):
    (call,) = read([ASKED, calling(function("a", "")), result("a", said), TOLD])[1]
    assert call[-1] == (said in FAILURES)


EMPTY = [
    *("[]", " { }\n", '""', "0", '{"count": 0}', "Treffer: 0", "件数：0", "0 filas"),
    *('{"rows": [], "page": 1}', "{'rows': []}", '{"data": {"rows": [], "facets": {}}}'),
]
NOT_EMPTY = [
    *("", "null", "Ok", "[0]", "10", "0.5", "Total: 0.5", '{"id": 7}', '{"id": 7, "fee": 0}'),
    *('[{"id": 7, "tags": []}]', '{"rows": [1], "tags": []}', '{"user": {"id": 7}, "tags": []}'),
]


@pytest.mark.parametrize("said", EMPTY + NOT_EMPTY)
def test_a_results_structure_says_whether_it_found_nothing(said):
    assert found_nothing(said) == (said in EMPTY)


def test_a_caller_can_overrule_that_either_way():
    moves = trace_of_messages(CHAT)["attempts"][0]["trajectory"]

    def verdicts(tool_failed):
        return [call.failed for call in calls_in(judged(moves, tool_failed))]

    assert verdicts(lambda call: not call.failed) == [False, True]
    assert verdicts(lambda call: None) == [True, False]
    with pytest.raises(InputError, match="tool_failed raised ZeroDivisionError"):
        verdicts(lambda call: 1 / 0)


@pytest.mark.parametrize(
    "reply",
    [
        {"role": "assistant", "content": "It is", "finish_reason": "length"},
        {"role": "assistant", "content": "No.", "stop_reason": "refusal"},
        {"role": "assistant", "content": "No.", "refusal": "No."},
        {"type": "message", "role": "assistant", "content": "It is", "status": "incomplete"},
        {"type": "message", **blocks("assistant", {"type": "refusal", "refusal": "No."})},
        {
            "role": "assistant",
            "parts": [{"type": "text", "content": "It"}],
            "finish_reason": "error",
        },
        {**calling(function("a", "")), "content": "One moment."},
        AIMessage("It is", response_metadata={"stop_reason": "max_tokens"}).model_dump(),
        AIMessage("Model call failed after 3 attempts with TimeoutError: "),
        AIMessage("Model call limits exceeded: run limit (2/2)"),
    ],
)
def test_what_is_no_answer_is_never_an_example(reply):
    assert read([ASKED, reply])[2] is None


@pytest.mark.parametrize(
    "note",
    [
        HumanMessage("Fix the tone.", additional_kwargs={"lc_source": "any"}),
        HumanMessage("Fix the tone.", additional_kwargs={"lc_source": "any"}).model_dump(),
        {"role": "user", "name": "rubric_grader", "content": "Fix the tone."},
        ("user", "Here is a summary of the conversation to date:\n\nA refund."),
    ],
)
def test_a_programs_message_is_not_the_request(note):
    assert read([note, ASKED, ("assistant", "A draft."), note, TOLD]) == (REQUEST, [], ANSWER)
    with pytest.raises(InputError, match="a summary has replaced"):
        read([note, TOLD])


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ({"speaker": "me", "words": "Hi"}, "layout is unknown.*'speaker', 'words'"),
        ({"role": "user", "text": "Hi"}, "no 'content'"),
        ({"role": "robot", "content": "Hi"}, "'robot'"),
        ({"role": "user", "parts": [{"teleport": {}}]}, "unknown kind: teleport"),
        (parts("user", {"type": "teleport"}), "unknown kind: teleport"),
        (blocks("user", {"toolResult": {}}), "unknown kind: toolResult"),
        (blocks("assistant", {"type": "tool-call"}), "no 'toolCallId'"),
        ({"type": "teleport_call", "output": "Hi"}, "layout is unknown"),
        (7, "no message"),
    ],
)
def test_an_unknown_layout_is_refused_with_its_place(item, cause):
    with pytest.raises(InputError, match=f"Message 2 is unreadable: .*{cause}"):
        as_messages([ASKED, item])


def test_any_mangled_chat_is_read_or_refused_with_a_cause():
    dice, outcomes = random.Random(0), []
    for chat in list(CHATS.values()) * 150:
        try:
            outcomes.append(bool(read(mangled(chat, dice))))
        except InputError:
            outcomes.append(False)
    assert 0.1 < sum(outcomes) / len(outcomes) < 0.9


def invoked(state, **more):
    part = {"type": "dynamic-tool", "toolName": "f", "toolCallId": "a", "input": {}, "state": state}
    return [parts("assistant", part | more)]


def vercel(**outcome):
    ids = {"toolCallId": "a", "toolName": "f"}
    return [
        blocks("assistant", {"type": "tool-call", "args": {}, **ids}),
        blocks("tool", {"type": "tool-result", **ids, **outcome}),
    ]


def gemini(response):
    return [
        parts("model", {"function_call": {"name": "f", "id": None}, "text": None}),
        parts("function", {"function_response": {"name": "f", "response": response}}),
    ]


OLD_CALL = {"state": "result", "toolCallId": "a", "toolName": "f", "args": {}, "result": "9"}


@pytest.mark.parametrize(
    ("steps", "ending"),
    [
        (invoked("output-error", errorText="No x."), ("No x.", True)),
        (invoked("output-denied"), ("", False)),
        (vercel(output={"type": "error-json", "value": {"x": 1}}), ('{"x": 1}', True)),
        (vercel(output={"type": "content", "value": [{"type": "text", "text": "9"}]}),
         ("9", False)),
        (vercel(result="No x.", isError=True), ("No x.", True)),
        ([parts("assistant", {"type": "tool-invocation", "toolInvocation": OLD_CALL})],
         ("9", False)),
        ([{"role": "assistant", "content": "", "toolInvocations": [OLD_CALL]}], ("9", False)),
        (gemini({"error": "No x."}), ("No x.", True)),
        (gemini({"seats": 9}), ('{"seats": 9}', False)),
    ],
)  # fmt: skip
def test_how_a_call_ended_in_geminis_and_vercels_words(steps, ending):
    assert read([ASKED, *steps, TOLD]) == (REQUEST, [("f", {}, *ending)], ANSWER)


def test_geminis_own_objects_and_whole_responses():
    types = pytest.importorskip("google.genai.types")
    *asked, reply = (
        types.Content(**x) for x in json.loads(json.dumps(CHATS["gemini"]).replace('"s"', "null"))
    )
    for ending, answer in (("STOP", ANSWER), ("MAX_TOKENS", None)):
        candidate = types.Candidate(content=reply, finish_reason=ending)
        whole = types.GenerateContentResponse(candidates=[candidate])
        assert read([*asked, whole]) == (*read(CHAT)[:2], answer)


@pytest.mark.parametrize(
    "data", [{"parts": ["bolt"]}, {"parts": [{"sku": 1}]}, {"candidates": [1]}]
)
def test_an_agents_own_data_is_no_message_of_geminis(data):
    with pytest.raises(InputError, match="layout is unknown"):
        as_messages([data])
