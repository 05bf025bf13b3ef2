"""Coding agents' transcripts, tracers' spans, and when a turn happened."""

import json
import random
from pathlib import Path

import pytest

from langgraph_reflexion.cli.logs.files import Logs
from langgraph_reflexion.core.conversation import answer_in, calls_in, exchange, trajectory
from langgraph_reflexion.graphs import InputError
from tests.support.chats import ANSWER, CALLS, CHATS, OPENAI, REQUEST, mangled

NOON, SECONDS = "2031-02-03T12:00:00Z", 1927886400
(WRONG, ERROR), (RIGHT, DONE) = CALLS
STORY = [(REQUEST, [("refund", True), ("refund", False)], ANSWER)]

pytestmark = pytest.mark.usefixtures("reflexion")


def turns_of(*records):
    Path("log.jsonl").write_text("".join(json.dumps(x) + "\n" for x in records))
    logs = Logs([Path("log.jsonl")])
    turns = [turn for chat in logs.chats() for turn in chat]
    assert logs.odd == []
    return turns


def told(*records):
    """Each turn's request, its calls and whether they failed, and its answer if that is whole."""
    found = []
    for asked, added in (exchange(turn.messages) for turn in turns_of(*records)):
        calls = [(x.tool, x.failed) for x in calls_in(trajectory(added))]
        found.append((asked[-1].text, calls, answer_in(added).whole and answer_in(added).text))
    return found


def user(content, **more):
    return {"type": "user", "message": {"role": "user", "content": content}, **more}


def claude(block, id, **more):
    block = {"type": "text", "text": block} if isinstance(block, str) else block
    message = {"id": id, "type": "message", "role": "assistant", "content": [block]}
    return {"type": "assistant", "message": message, **more}


def use(id):
    return {"type": "tool_use", "id": id, "name": "refund", "input": {"order": id}}


def returned(id, text, failed=False, **more):
    block = {"type": "tool_result", "tool_use_id": id, "content": text, "is_error": failed}
    return user([block], **more)


def chained(*entries):
    """Each entry is the child of the one before, unless it names its parent's number."""
    return [
        {"uuid": f"e{n}", "parentUuid": f"e{x.get('after', n - 1)}" if n else None}
        | {"sessionId": "s", "timestamp": NOON, **x}
        for n, x in enumerate(entries)
    ]


WORK = [
    claude({"type": "thinking", "thinking": "Hm.", "signature": "s"}, "m1"),
    claude(use(WRONG), "m1"),
    returned(WRONG, "<tool_use_error>Order ids start with ORD-.</tool_use_error>", True),
    claude(use(RIGHT), "m2"),
    returned(RIGHT, [{"type": "text", "text": DONE}]),
    claude(ANSWER, "m3"),
]
CLAUDE = [
    {"type": "file-history-snapshot", "messageId": "e0", "snapshot": {}},
    {"type": "a-later-kind", "sessionId": "s"},
    *chained(user(REQUEST), *WORK),
]


@pytest.mark.parametrize(
    "noise",
    [
        [user("Caveat: not for you.", isMeta=True)],
        [user("<command-name>/model</command-name>"),
         user("<local-command-stdout>Set</local-command-stdout>")],
        [user("<bash-stdout>a</bash-stdout><bash-stderr></bash-stderr>")],
        [user("Stop hook feedback:\nRun the tests.")],
        [user("A task has ended.", origin={"kind": "task-notification"})],
        [{"type": "system", "content": "Running a hook."}, {"type": "progress", "data": {}}],
        [{"type": "system", "parentUuid": None}, user("A summary.", isCompactSummary=True)],
        [user("Look.", isSidechain=True, parentUuid=None), claude("Seen.", "x", isSidechain=True)],
        [claude("API Error: 500", "x", isApiErrorMessage=True)],
    ],
)  # fmt: skip
@pytest.mark.parametrize("place", [0, 4, 7])
def test_what_claude_code_adds_is_no_request(noise, place):
    entries = [user(REQUEST), *WORK]
    assert told(*chained(*entries[:place], *noise, *entries[place:])) == STORY


def test_an_editors_context_and_reminders_are_not_the_users_words():
    texts = (
        "<ide_opened_file>a.py</ide_opened_file>",
        f"{REQUEST}<system-reminder>x</system-reminder>",
    )
    assert told(*chained(user([{"type": "text", "text": x} for x in texts]), *WORK)) == STORY
    assert told(*chained(user("<p>Hi</p>"), WORK[-1]))[0][0] == "<p>Hi</p>"


def test_a_slash_command_that_the_model_answers_is_a_request():
    typed = "<command-name>/refund</command-name>\n<command-args>a < 7</command-args>"
    entries = chained(user(typed), user("Refund the order.", isMeta=True), *WORK)
    assert told(*entries)[0][0] == "/refund a < 7"


def test_a_rewound_branch_is_left_out_and_parallel_calls_are_not():
    entries = chained(
        *(user("Hello there."), claude("Hi.", "m0"), user("Wipe it."), claude("Wiped.", "m1")),
        *(user(REQUEST, after=1), claude(use(WRONG), "m2"), claude(use(RIGHT), "m2")),
        *(returned(RIGHT, DONE, after=6), returned(WRONG, ERROR, True, after=5)),
        *(claude("It is", "m3"), claude("done.", "m3")),
    )
    assert told(*entries) == [("Hello there.", [], "Hi."), (*STORY[0][:2], "It is\ndone.")]


def test_an_interruption_is_no_request_no_failure_and_no_answer():
    refused = "The user doesn't want to proceed. To tell you how, the user said:\nAsk first."
    entries = chained(
        *(user(REQUEST), claude(use(WRONG), "m1"), returned(WRONG, refused, True)),
        *(claude("May I", "m2"), user("[Request interrupted by user]"), user("Never mind.")),
    )
    assert told(*entries) == [(REQUEST, [("refund", False)], False), ("Ask first.", [], False)]
    assert turns_of(*entries)[0].conversation[-1].text == "Never mind."


def line(kind, **payload):
    return {"timestamp": NOON, "type": kind, "payload": payload}


def said(role, *texts):
    kind = "output_text" if role == "assistant" else "input_text"
    content = [{"type": kind, "text": text} for text in texts]
    return line("response_item", type="message", role=role, content=content)


def ran(id, output):
    arguments = json.dumps({"order": id})
    return [
        line("response_item", type="function_call", call_id=id, name="refund", arguments=arguments),
        line("response_item", type="function_call_output", call_id=id, output=output),
    ]


def rollout(output):
    return [
        line("session_meta", id="s", source="cli"),
        said("developer", "Be careful."),
        said("user", "# AGENTS.md instructions for app\n\n<INSTRUCTIONS>x</INSTRUCTIONS>"),
        said("user", "<environment_context>\n<cwd>app</cwd>\n</environment_context>"),
        said(
            "user", typed := f"# Context from my IDE setup:\n\n## My request for Codex:\n{REQUEST}"
        ),
        line("event_msg", type="user_message", message=typed),
        line("turn_context", cwd="app"),
        line("response_item", type="reasoning", summary=[]),
        line("response_item", type="ghost_snapshot"),
        *ran(WRONG, output(2, "Order ids start with ORD-.")),
        said("user", "Warning: use the other tool."),
        line("compacted", message="A summary."),
        *ran(RIGHT, output(0, "Error: none found. Exit code: 1")),
        said("assistant", ANSWER),
        line("event_msg", type="agent_message", message=ANSWER),
    ]


OUTPUTS = [
    lambda code, text: json.dumps({"output": text, "metadata": {"exit_code": code}}),
    lambda code, text: f"Exit code: {code}\nWall time: 0.1 seconds\nOutput:\n{text}",
    lambda code, text: f"Chunk ID: 1a\nProcess exited with code {code}\nOutput:\n{text}",
    lambda code, text: {"content": f"Got {text}", "success": not code},
]
CODEX = rollout(OUTPUTS[1])


@pytest.mark.parametrize("output", OUTPUTS)
def test_codexs_exit_code_says_whether_a_call_failed(output):
    assert told(*rollout(output), *rollout(output)) == STORY * 2


def test_codexs_early_rollouts_have_bare_items():
    items = [x["payload"] for x in CODEX if x["type"] == "response_item" and "Warn" not in str(x)]
    header = {"id": "s", "timestamp": NOON, "instructions": None}
    assert told(header, {"record_type": "state"}, *items) == STORY


def test_codexs_undone_and_aborted_turns():
    later = [said("user", "Wipe it."), said("assistant", "Wiping")]
    assert told(*CODEX, *later, line("event_msg", type="thread_rolled_back", num_turns=1)) == STORY
    aborted = [
        said("user", "<turn_aborted>x</turn_aborted>"),
        line("event_msg", type="turn_aborted"),
    ]
    assert told(*CODEX, *later, *aborted) == [*STORY, ("Wipe it.", [], False)]


def test_codexs_hosted_search_and_a_subagent():
    search = line(
        "response_item", type="web_search_call", status="completed", action={"query": "x"}
    )
    assert told(*CODEX[:7], search, CODEX[-2])[0][::2] == (REQUEST, ANSWER)
    assert told(*CODEX, line("session_meta", source={"subagent": "review"}), *CODEX[1:]) == STORY


def traj(*history):
    opening = [
        {"role": "system", "content": "Mend code."},
        {"role": "user", "content": "ISSUE:\nAn example.", "is_demo": True},
        {"role": "user", "content": f"We solve this.\nISSUE:\n{REQUEST}\n\nINSTRUCTIONS:\nGo."},
    ]
    info = {"exit_status": "submitted", "submission": ANSWER}
    return {"trajectory": [{"observation": ANSWER}], "history": [*opening, *history], "info": info}


SWE_AGENT = traj(*({**x, "tool_call_id": None} for x in OPENAI[1:-1]))


def test_swe_agents_actions_are_calls_and_its_submission_is_the_answer():
    steps = [
        {"role": "assistant", "content": "x", "thought": "Hm.", "action": "refund 7"},
        {"role": "user", "content": f"OBSERVATION:\n{ERROR}"},
        {"role": "assistant", "content": "x", "thought": "Hm.", "action": "submit"},
    ]
    assert told(traj(*steps)) == [(REQUEST, [("bash", True), ("bash", False)], ANSWER)]
    assert told({**SWE_AGENT, "info": {"exit_status": "exit_cost"}})[0][2] is False


def flat(name, messages):
    for n, message in enumerate(messages):
        at = f"llm.{name}_messages.{n}.message"
        yield from ((f"{at}.{x}", message[x]) for x in ("role", "tool_call_id") if x in message)
        yield f"{at}.contents.0.message_content.text", message["content"]
        for call in message.get("tool_calls", ()):
            yield f"{at}.tool_calls.0.tool_call.id", call["id"]
            for x, value in call["function"].items():
                yield f"{at}.tool_calls.0.tool_call.function.{x}", value


def spans(write, **root):
    def llm(n):
        return dict([*flat("input", OPENAI[:n]), *flat("output", OPENAI[n : n + 1])])

    own = [("LLM", llm(1)), ("TOOL", {"input.value": "7", "output.value": "x"}), ("LLM", llm(5))]
    own.append(("AGENT", {"input.value": REQUEST, "output.value": ANSWER, **root}))
    return [
        write(f"s{n}", "s3" * (n < 3), {"openinference.span.kind": kind, **attributes})
        for n, (kind, attributes) in enumerate(own)
    ]


def otlp(id, parent, attributes):
    listed = [{"key": x, "value": {"stringValue": value}} for x, value in attributes.items()]
    span = {"spanId": id, "parentSpanId": parent, "startTimeUnixNano": f"{SECONDS}000000000"}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [{**span, "attributes": listed}]}]}]}


def sdk(id, parent, attributes):
    return {"context": {"span_id": id}, "parent_id": parent, "attributes": attributes}


def phoenix(id, parent, attributes):
    row = {"context.span_id": id, "parent_id": parent, "attributes.user.id": float("nan")}
    for name, value in attributes.items():
        if not name.startswith("llm."):
            row[f"attributes.{name}"] = value
            continue
        _, column, number, field = name.split(".", 3)
        messages = row.setdefault(f"attributes.llm.{column}", [])
        messages += [{}] * (int(number) == len(messages))
        messages[-1][field] = value
    return row


@pytest.mark.parametrize("write", [otlp, sdk, phoenix])
def test_openinferences_spans_are_one_turn(write):
    assert told(*spans(write)) == STORY
    assert (
        told(*spans(write, **{"output.value": '{"a": "x", "b": "y"}', "input.value": ""})) == STORY
    )


GEMINI = CHATS["gemini"]
EVENTS = [{"author": "a", "content": x, "timestamp": SECONDS + 0.0} for x in GEMINI]
ADK = {
    "trace": {"id": "t", "timestamp": NOON, "output": json.dumps(EVENTS[-1])}
    | {"input": json.dumps({"user_id": "u", "new_message": GEMINI[0]})},
    "observations": [
        {"id": "o", "traceId": "t", "type": "GENERATION", "output": EVENTS[-1]}
        | {"input": {"model": "m", "config": {}, "contents": GEMINI[:-1]}}
    ],
}
LOGS = {
    "claude code": CLAUDE,
    "codex": CODEX,
    "swe-agent": [{**SWE_AGENT, "timestamp": NOON}],
    "openinference": spans(otlp),
    "adk in langfuse": [ADK],
    "adk's session": [{"appName": "a", "events": [*EVENTS, {"author": "a", "actions": {}}]}],
    "gemini": [
        {"contents": GEMINI[:-1], "candidates": [{"content": GEMINI[-1]}], "createTime": NOON}
    ],
    "vercel": [[{**x, "metadata": {"createdAt": SECONDS * 1000}} for x in CHATS["vercel's ui"]]],
}


@pytest.mark.parametrize("layout", LOGS)
def test_each_log_tells_the_same_story_at_the_same_time(layout, reflexion):
    assert (told(*LOGS[layout]), turns_of(*LOGS[layout])[0].at) == (STORY, SECONDS)
    (rule,) = reflexion("learn", "log.jsonl", "--json").rows[0]["learned"]
    assert (rule["task"], "ORD-" in rule["text"]) == (REQUEST, True)


def test_any_mangled_log_is_read_or_refused_with_its_place():
    dice, read = random.Random(0), 0
    for records in [*LOGS.values(), spans(phoenix)] * 80:
        Path("log.jsonl").write_text("".join(json.dumps(mangled(x, dice)) + "\n" for x in records))
        try:
            read += bool(list(Logs([Path("log.jsonl")]).chats()))
        except InputError as error:
            assert "log.jsonl" in str(error)
    assert read > 100


@pytest.mark.parametrize(
    ("fields", "at"),
    [
        *(({"timestamp": SECONDS * 1000**n}, SECONDS) for n in range(4)),
        ({"start_time": "2031-02-03 12:00:00"}, SECONDS),
        ({"createdAt": "2031-02-03T13:00:00.500000000+01:00"}, SECONDS + 0.5),
        ({"output": {"created": SECONDS, "choices": [{"message": OPENAI[-1]}]}}, SECONDS),
        ({"output": {"created": SECONDS, "answer": "A"}}, None),
        *(({"timestamp": x}, None) for x in ("02/03/2031", True, 3.5, "nan", 10**400, [1], "")),
    ],
)
def test_a_records_time(fields, at):
    assert turns_of({"input": "Q", "output": "A", **fields})[0].at == at


def test_each_turn_has_its_own_time():
    messages = [{**OPENAI[n], "timestamp": SECONDS + k} for k, n in enumerate((0, -1, 0, -1))]
    turns = turns_of({"messages": messages, "timestamp": SECONDS + 9})
    assert [turn.at - SECONDS for turn in turns] == [0, 2]


def test_a_customers_own_calls_are_not_the_agents():
    own = [{**OPENAI[1], "role": "user"}, {**OPENAI[2], "requestor": "user"}]
    assert told({"messages": [*OPENAI[:1], *own, *OPENAI[1:], *own]}) == STORY
