"""What a served graph takes from its callers."""

import base64

import pytest
from langgraph.checkpoint.memory import InMemorySaver

from langgraph_reflexion.graphs import InputError, Policy, create_reflexion
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.loops import is_good, run

PHOTO = base64.b64encode(b"\xff\xd8\xff" + bytes(range(256)) * 800).decode()
INLINE = f"data:image/jpeg;base64,{PHOTO}"
LINK = "http://127.0.0.1/a.png"
CACHED = {"cache_control": {"type": "ephemeral"}}


def served(**options):
    model = ScriptedChatModel(lambda prompt: "good")
    policy = options.pop("policy", Policy())
    return model, create_reflexion(model, is_good, policy=policy, **options)


def user(*blocks):
    return [{"role": "user", "content": [*blocks, {"type": "text", "text": "Describe it."}]}]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": INLINE, "detail": "low"}, **CACHED},
        {"type": "image_url", "image_url": INLINE},
        {"type": "input_image", "image_url": INLINE, "file_id": None},
        {"type": "image", "base64": PHOTO, "mime_type": "image/jpeg", "id": "a", "extras": {}},
        {"type": "image", "source_type": "base64", "data": PHOTO, "mime_type": "image/jpeg"},
        {"type": "image", "source": {"type": "base64", "media_type": "image/jpeg", "data": PHOTO}},
        {"type": "media", "data": PHOTO, "mime_type": "image/jpeg"},
        {"type": "file", "file": {"file_data": "data:application/pdf;base64,JVBE"}},
        {"type": "document", "source": {"type": "text", "data": "Plain words."}},
        {"type": "text", "text": f"See {LINK}", **CACHED},
    ],
)
def test_inline_data_in_each_providers_layout_reaches_the_model(block):
    model, graph = served()
    assert run(graph, user(block))["passed"]
    assert model.calls[0][0].content[0]["type"] == block["type"]
    assert (PHOTO in str(model.calls[0])) == (PHOTO in str(block))


@pytest.mark.parametrize(
    "block",
    [
        {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"},
        {"type": "redacted_thinking", "data": "c2ln"},
        {"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "c2ln"}},
        {"type": "reasoning", "id": "rs_1", "summary": [{"type": "summary_text", "text": "Hm."}]},
        {"type": "tool_use", "id": "1", "name": "fetch", "input": {"url": LINK}},
        {"type": "text", "text": "So.", "annotations": [{"type": "citation", "url": LINK}]},
    ],
)
def test_an_earlier_reply_comes_back_as_it_was_given(block):
    earlier = [*user(), {"role": "assistant", "content": [block]}]
    assert run(served()[1], [*earlier, *user()])["passed"]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image_url", "image_url": {"url": LINK}},
        {"type": "image_url", "image_url": "photos/cat"},
        {"type": "image", "base64": PHOTO, "mime_type": "image/jpeg", "url": LINK},
        {"type": "image", "base64": "/photos/cat", "mime_type": "image/jpeg"},
        {"type": "image", "source": {"type": "url", "url": LINK}},
        {"type": "file", "source_type": "id", "id": "file-1"},
        {"type": "file", "file": {"file_id": "file-1"}},
        {"type": "file", "file": {"file_data": LINK}},
        {"type": "media", "file_uri": "gs://bucket/a", "mime_type": "video/mp4"},
        {"type": "tool_result", "content": [{"type": "image", "url": LINK}]},
        {"type": "reasoning", "extras": {"type": "input_image", "image_url": LINK}},
        {"type": "item_reference", "id": "msg_1"},
    ],
)
def test_a_block_that_points_elsewhere_is_refused(block):
    model, graph = served()
    with pytest.raises(InputError, match="not links"):
        run(graph, user(block))
    assert model.calls == []


def test_images_have_their_own_cap_and_hide_no_text():
    image = {"type": "image_url", "image_url": INLINE}
    _, graph = served(policy=Policy(max_image_bytes=300_000))
    with pytest.raises(InputError, match="takes 300000"):
        run(graph, user(image, image))
    with pytest.raises(InputError, match="takes 20000"):
        run(graph, user({**image, "text": "x" * 30_000}))


@pytest.mark.parametrize("mode", ["sync", "async"])
@pytest.mark.parametrize(
    ("refused", "settings"),
    [
        (user({"type": "image", "url": LINK}), {}),
        ("x" * 30_000, {}),
        ("x" * 10_000, {}),  # too long only with the turn before it
        (" ", {}),
        ("Fine, but for its settings.", {"max_attempts": 99}),
    ],
    ids=["link", "long", "long in all", "empty", "settings"],
)
def test_a_refused_message_does_not_stay_in_its_thread(refused, settings, mode):
    model, graph = served(checkpointer=InMemorySaver())
    thread = {"mode": mode, "config": {"configurable": {"thread_id": "1"}}}
    run(graph, "y" * 12_000, **thread)
    with pytest.raises(InputError):
        run(graph, refused, context={"reflexion": settings}, **thread)
    assert run(graph, "Next.", **thread)["passed"]
    assert [message.text for message in model.calls[-1]] == ["y" * 12_000, "good", "Next."]


def test_refused_data_leaves_no_message_either():
    model, graph = served(checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": "1"}}
    graph.update_state(config, {"messages": [("system", "Seeded.")]})
    with pytest.raises(InputError, match="takes 20000"):
        run(graph, "First.", {"notes": "x" * 30_000}, config=config)
    run(graph, "Second.", config=config)
    assert [message.text for message in model.calls[0]] == ["Seeded.", "Second."]
