"""What a caller sends comes back untouched, but for the advice."""

import copy
import json
import random

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from openai.types.chat import ChatCompletionMessage

from langgraph_reflexion.core.conversation import as_messages, own_words
from langgraph_reflexion.memory import Learner
from tests.support.chats import CHATS, REQUEST

RULES = ["Be kind.", 'Say "euros".']  # one stands after the request, and one before it
HI, NEXT = {"role": "user", "content": "Hi"}, {"role": "user", "content": "What does it cost?"}
CALL = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{ }"}}
RESULT = {"role": "tool", "tool_call_id": "1", "content": "r"}
IMAGE = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
MARKED = {"type": "text", "text": "So.", "cache_control": {"type": "ephemeral"}}
OPENAIS = {
    "reasoning": [{"role": "assistant", "reasoning_content": "Hm.", "tool_calls": [CALL]}, RESULT],
    "signature": [
        {"role": "assistant", "content": None, "tool_calls": [{**CALL, "extra_content": {"s": 1}}]},
        RESULT,
    ],
    "cache mark": [{"role": "assistant", "content": [MARKED]}],
    "responses": [
        {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "X"},
        *({"type": "function_call", "call_id": x, "name": "f", "arguments": "{"} for x in "ab"),
        *({"type": "function_call_output", "call_id": x, "output": "r"} for x in "ba"),
    ],
}
LAYOUTS = {
    **CHATS,
    "pydantic-ai": [
        {"kind": "request", "parts": [{"part_kind": "user-prompt", "content": REQUEST}]}
    ],
}


@pytest.fixture
def learner(store):
    for rule in RULES:
        store.add(rule)
    return Learner(store)


@pytest.mark.parametrize("name", OPENAIS)
def test_openais_own_fields_stay(learner, name):
    sent = [{"role": "developer", "content": [MARKED]}, HI, *OPENAIS[name], NEXT]
    before = copy.deepcopy(sent)
    advice = learner.recall(sent)
    assert advice.openai_messages == [*before[:-1], {"role": "user", "content": advice.prompt}]
    assert (advice.added_to_dicts(sent), sent) == (advice.openai_messages, before)


@pytest.mark.parametrize("name", LAYOUTS)
def test_in_any_layout_only_the_request_changes_and_only_by_the_advice(store, name):
    sent = LAYOUTS[name]
    assert Learner(store).recall(sent).added_to_dicts(sent) == sent
    for rule in RULES:
        store.add(rule)
    request, *rest = Learner(store).recall(sent).added_to_dicts(sent)
    (read,) = as_messages([request])
    assert (rest, request.keys(), own_words(read).strip()) == (sent[1:], sent[0].keys(), REQUEST)
    assert all(rule in read.text for rule in RULES)


@pytest.mark.parametrize(("name", "turns"), [("anthropic", 3), ("responses", 3), ("sharegpt", 1)])
def test_examples_open_a_chat_where_its_layout_has_plain_turns(store, name, turns):
    store.examples_shown, sent = 3, CHATS[name][:1]
    Learner(store).learn([("user", "Refund my order, it’s broken."), ("ai", "Done.")], passed=True)
    written = Learner(store).recall(sent).added_to_dicts(sent)
    assert (len(written), "Done." in json.dumps(written)) == (turns, True)


def test_new_blocks_have_their_layouts_type_and_follow_a_tools_result(learner):
    result = {"type": "tool_result", "tool_use_id": "1", "content": "r"}
    for blocks, kinds in (
        ([result, MARKED], ["tool_result", "text", "text", "text"]),
        ([{"type": "input_text", "text": "So."}], ["input_text"] * 3),
    ):
        sent = [{"role": "user", "content": blocks}]
        (written,) = learner.recall(sent).added_to_dicts(sent)
        assert [block["type"] for block in written["content"]] == kinds
        assert [block for block in written["content"] if block in blocks] == blocks


def test_other_layouts_are_converted_for_openai_with_every_call(learner):
    broken = AIMessage("", invalid_tool_calls=[{"id": "1", "name": "f", "args": "{"}])
    signed = ChatCompletionMessage(role="assistant", tool_calls=[CALL], reasoning_content="Hm.")
    sent = [HumanMessage("Hi"), broken, ToolMessage("r", tool_call_id="1"), signed, RESULT]
    written = learner.recall([*sent, *CHATS["anthropic"]]).openai_messages
    assert [x["role"] for x in written[1:]] == [
        *("assistant", "tool", "assistant", "tool", "user"),
        *("assistant", "tool", "assistant", "tool", "assistant"),
    ]
    assert (written[1]["tool_calls"][0]["id"], written[3]["reasoning_content"]) == ("1", "Hm.")


@pytest.mark.parametrize(
    "block",
    [
        IMAGE,
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "AAAA"}},
        {"type": "input_audio", "input_audio": {"data": "AAAA", "format": "wav"}},
    ],
)
def test_a_block_outside_a_list_is_still_that_block(learner, block):
    asked, _, result = as_messages(
        [
            {**HI, "content": block},
            {"role": "assistant", "tool_calls": [CALL]},
            {**RESULT, "content": block},
        ]
    )
    assert asked.content == result.content == [block]
    sent = [{**HI, "content": block}]
    assert block in learner.recall(sent).added_to_dicts(sent)[0]["content"]


def test_a_typed_answer_with_a_type_is_no_block():
    (reply,) = as_messages([{"role": "assistant", "content": {"type": "file", "name": "a.txt"}}])
    assert json.loads(reply.text) == {"type": "file", "name": "a.txt"}


@pytest.mark.parametrize("seed", range(15))
def test_fields_that_we_have_never_heard_of_stay_in_a_chat_of_mixed_layouts(learner, seed):
    dice = random.Random(seed)
    stories = [CHATS[name] for name in dice.sample(sorted(CHATS), 3)]
    sent = [{**x, f"x_{dice.random()}": [dice.random()]} for story in stories for x in story]
    written = learner.recall(sent).added_to_dicts(sent)
    changed = [n for n, pair in enumerate(zip(sent, written, strict=True)) if pair[0] != pair[1]]
    assert changed == [len(sent) - len(stories[-1])]
