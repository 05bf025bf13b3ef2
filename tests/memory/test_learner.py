"""Recall and learning with no graph."""

import asyncio
import json
import logging
import subprocess
import sys

import pytest
from langchain.agents import create_agent
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage
from openai.types.chat import ChatCompletionMessage

from langgraph_reflexion.graphs import (
    InputError,
    LessonMiddleware,
    create_feedback,
    create_reflexion,
)
from langgraph_reflexion.memory import SOURCES, Learner, LessonStore, Question
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.support.loops import TOPICS, is_good, run, text_of
from tests.support.places import fake

REFUND, AGAIN = "How do I get a refund?", "How can I have my money refunded?"
CHAT = [("user", REFUND), ("assistant", "Write to us.")]


@pytest.fixture
def learner():
    with LessonStore(examples=2) as store:
        yield Learner(store)


def signed(attempt):
    return Score(attempt.answer == "signed", mistakes={"sign": "It lacks a signature."})


def mended_run(task="The task.", **options):
    model = ScriptedChatModel(["plain", "I forgot.", "signed", "Always sign."])
    return run(create_reflexion(model, signed, **options), task)


def trace_of(given, passed=None):
    """As a source of lessons gets it."""
    seen = []
    with LessonStore(embeddings=fake()) as store:
        Learner(store, sources=[lambda x: seen.append(x.trace)]).learn(given, passed=passed)
    return seen[-1]


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_a_correction_becomes_earlier_turns_and_feedback_follows_the_task(learner, mode):
    def do(name, *arguments, **options):
        if mode == "sync":
            return getattr(learner, name)(*arguments, **options)
        return asyncio.run(getattr(learner, f"a{name}")(*arguments, **options))

    learned = do("learn", CHAT, feedback="Name the deadline.", correction="In 30 days.", user="u")
    assert [(x.kind, x.user) for x in learned] == [("reflection", "u"), ("example", "u")]
    advice = do("recall", [SystemMessage("Be kind."), HumanMessage(AGAIN)], user="u")
    *earlier, task = advice.openai_messages
    assert [(x["role"], x["content"]) for x in earlier] == [
        ("system", "Be kind."),
        ("user", REFUND),
        ("assistant", "In 30 days."),
    ]
    assert task["content"].startswith(AGAIN)
    assert task["content"].endswith("Name the deadline.")
    assert [advice.reasons[x.id][:19] for x in learned] == ["from a similar task"] * 2
    assert do("recall", "Write a haiku on autumn.").messages == [
        HumanMessage("Write a haiku on autumn.")
    ]


@pytest.mark.parametrize(
    "conversation",
    [
        [HumanMessage(REFUND), AIMessage("Write to us.")],
        [{"role": "user", "content": REFUND}, {"role": "assistant", "content": "Write to us."}],
        [REFUND, ChatCompletionMessage(role="assistant", content="Write to us.")],
        {"messages": CHAT},
        json.loads(json.dumps(trace_of(CHAT))),
    ],
    ids=["langchain", "openai", "sdk", "graph output", "trace"],
)
def test_every_form_of_a_conversation_is_one_run(learner, conversation):
    (example,) = learner.learn(conversation, passed=True)
    assert (example.task, example.text) == (REFUND, "Write to us.")
    assert learner.learn(CHAT, passed=True) == []
    assert (learner.memory.examples(), learner.memory.lessons()) == ([example], [])


def test_a_trace_is_plain_json_with_each_calls_status():
    calls = [{"name": "find", "args": {"id": n}, "id": str(n)} for n in (1, 2)]
    results = [
        ToolMessage("No.", tool_call_id="1", status="error"),
        ToolMessage("7", tool_call_id="2"),
    ]
    trace = trace_of([REFUND, AIMessage("", tool_calls=calls), *results, AIMessage("7")], True)
    assert json.loads(json.dumps(trace)) == trace
    assert (trace["version"], trace["task"], trace["answer"]) == (1, REFUND, "7")
    assert trace["attempts"][0]["trajectory"] == [
        {"thought": "", "action": 'find({"id": 1})', "observation": "No.", "status": "error"}
        | {"tool": "find", "arguments": {"id": 1}},
        {"thought": "", "action": 'find({"id": 2})', "observation": "7"}
        | {"tool": "find", "arguments": {"id": 2}},
    ]


def test_advice_is_credited_once_and_is_no_part_of_the_task(learner):
    rule = learner.memory.add("Be brief.")
    for passed in (True, False):
        advice = learner.recall(REFUND)
        for _ in range(2):
            learner.learn([*advice.messages, AIMessage(f"{passed}")], advice=advice, passed=passed)
    assert [example.task for example in learner.memory.examples()] == [REFUND]
    assert (learner.memory.get(rule.id).helped, learner.memory.get(rule.id).uses) == (1, 2)


def test_a_result_teaches_what_the_loop_would_have_learned_and_only_once(store):
    learner = Learner(store.scoped("later"), ScriptedChatModel(["Always sign."]))
    result = json.loads(json.dumps(mended_run()))
    learned = learner.learn(result)
    in_loop = mended_run(memory=store)
    assert [(x.kind, x.text) for x in learned] == [(x.kind, x.text) for x in store.lessons()]
    assert "Always sign." in [lesson.text for lesson in learned]
    assert learner.learn(result) == Learner(store).learn(in_loop) == []


def test_a_result_goes_into_its_own_namespace(store):
    Learner(store).learn({"reflexion": {**mended_run(), "namespace": "shop"}})
    assert store.namespaces() == ["shop"]


def test_only_a_right_answer_is_an_example(learner):
    def answers():
        return [example.text for example in learner.recall(AGAIN).examples]

    assert learner.learn(CHAT) == learner.learn(CHAT, passed=False) == []
    learner.learn(CHAT, passed=True, feedback="Thanks!")
    assert (answers(), learner.memory.lessons()) == (["Write to us."], [])
    learner.learn(CHAT, passed=False)
    assert answers() == []
    for correction in ("In 14 days.", "In 30 days."):
        learner.learn(CHAT, correction=correction)
        assert answers() == [correction]


def test_a_prompt_gets_the_nearest_examples_and_the_nearest_last(learner):
    tasks = ("Can I get my money back for shoes?", AGAIN, "Where is my parcel?", REFUND)
    for task, answer in zip(tasks, ("Yes.", "Write.", "Here.", "Call."), strict=True):
        learner.learn([task, AIMessage(answer)], passed=True)
    assert [example.task for example in learner.recall(REFUND).examples] == [AGAIN, REFUND]


def test_a_store_without_examples_shows_a_correction_to_its_own_task_alone(store):
    learner = Learner(store)
    learner.learn(CHAT, passed=True)
    learner.learn(CHAT, correction="In 30 days.")
    assert "In 30 days." in text_of(learner.recall(REFUND).messages)
    assert (learner.recall(AGAIN).lessons, store.examples()) == ([], [])


def test_the_loop_keeps_and_shows_examples(learner):
    model = ScriptedChatModel(["good", "good"])
    graph = create_reflexion(model, is_good, memory=learner.memory)
    first, second = (run(graph, task)["attempts"][0] for task in (REFUND, AGAIN))
    assert [message.text for message in model.calls[1]] == [REFUND, "good", AGAIN]
    assert ("examples" in first, second["examples"][0]["task"]) == (False, REFUND)


def test_a_source_of_ones_own_can_ask_the_model(store):
    def titles(learning):
        if title := learning.ask(Question((("user", learning.trace["task"]),))):
            learning.create("a title", id="0" * 16, kind="rule", text=title, status="trial")

    model = ScriptedChatModel(["Refunds"])
    learner = Learner(store, model)
    learner.sources.append(titles)
    learned = learner.learn(CHAT, feedback="Too curt.")
    assert [lesson.text for lesson in learned] == ["A reviewer said: Too curt.", "Refunds"]
    assert (len(model.calls), len(store.lessons())) == (1, 2)


@pytest.mark.parametrize(
    ("conversation", "options", "named"),
    [
        (REFUND, {}, "no reply"),
        ([AIMessage("Hello")], {}, "human message"),
        (7, {}, "list of messages"),
        ([REFUND, {"role": "wizard", "content": "x"}], {}, "Message 2"),
        (CHAT, {"passed": "yes"}, "passed is 'yes'"),
        (CHAT, {"advice": ["x"]}, "advice is"),
        ({"answer": "x"}, {}, "run_id"),
        ({**trace_of(CHAT), "version": 2}, {}, "version.*later release"),
    ],
)
def test_bad_input_is_named(learner, conversation, options, named):
    with pytest.raises(InputError, match=named):
        learner.learn(conversation, **options)


def test_the_log_says_what_happened_and_why_with_no_user_text_above_debug(store, caplog):
    caplog.set_level(logging.DEBUG, "langgraph_reflexion")
    calls = iter(range(1000))

    def actor(prompt):  # it follows the rule every other time
        return (
            "signed" if len(prompt) > 1 or ("Avoid" in prompt[-1].text and next(calls) % 2) else "x"
        )

    memory = store.scoped("Private name")
    graph = create_reflexion(actor, signed, reflector=lambda *_: "Private thought", memory=memory)
    memory.holdout = 0.5
    for topic in TOPICS[:30]:
        run(graph, topic)
    ours = [record for record in caplog.records if record.name.startswith("langgraph_reflexion")]
    said = "\n".join(record.getMessage() for record in ours if record.levelno > logging.DEBUG)
    for event in (
        "recalled: a house rule",
        "withheld: drawn, to measure its effect",
        "learned: its mistake",
        "retired: rules now cover its mistakes",
    ):
        assert event in said
    assert [word for word in ("Private", "signature", *TOPICS[:30]) if word in said] == []
    assert "Private thought" in caplog.text


def test_the_log_is_silent_by_default():
    code = (
        "import logging, langgraph_reflexion.memory as memory\n"
        "logging.getLogger(memory.Learner.__module__).warning('Heard')"
    )
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, check=True)
    assert done.stderr == b""


def test_many_comments_on_one_answer_are_learned_once_even_after_a_deletion():
    def learn_all():
        said = [f"Mention item {number}." for number in range(80)]
        return [x for y in said for x in learner.learn(CHAT, feedback=y, correction="In 30 days.")]

    with LessonStore(embeddings=DeterministicFakeEmbedding(size=64), examples=1) as store:
        learner = Learner(store)
        remark, example, *others = learn_all()
        store.delete(remark.id), store.delete(example.id)
        left = store.search(limit=None)
        assert (len(others), learn_all(), store.search(limit=None)) == (79, [], left)


@pytest.mark.parametrize("where", ["loop", "middleware", "feedback"])
def test_a_learners_own_source_works_in(where, store):
    def note_the_task(learning):
        text = f"Noted: {learning.trace['task']}"
        learning.create("noted", id="0" * 16, kind="rule", text=text, status="trial")

    learner = Learner(store.scoped("own"), sources=[*SOURCES, note_the_task])
    model = ScriptedChatModel(lambda prompt: "So.")
    if where == "loop":
        run(create_reflexion(model, lambda attempt: True, memory=learner), REFUND)
    elif where == "middleware":
        lessons = LessonMiddleware(learner)
        create_agent(model, [], middleware=[lessons]).invoke({"messages": REFUND}), lessons.flush()
    else:
        create_feedback(model, learner).invoke({"messages": CHAT, "feedback": "Be brief."})
    assert f"Noted: {REFUND}" in learner.recall(AGAIN).messages[-1].text
    assert (learner.model, store.lessons()) == (None, [])


def test_a_learner_with_no_model_takes_the_loops_and_keeps_its_own(store):
    mended_run(memory=Learner(store))
    mended_run(memory=Learner(other := store.scoped("other"), ScriptedChatModel(["Sign, please."])))
    rules = [view.search(kind="rule")[0].text for view in (store, other)]
    assert rules == ["Always sign.", "Sign, please."]
    with pytest.raises(InputError, match="sources is"):
        Learner(store, sources=signed)


def test_examples_that_a_store_does_not_show_get_one_warning(tmp_path, caplog):
    with LessonStore(tmp_path, examples=3) as store:
        Learner(store).learn(CHAT, passed=True)
        assert (len(Learner(store).recall(AGAIN).examples), caplog.text) == (1, "")
    with LessonStore(tmp_path, approval=True) as store:
        assert [Learner(store.frozen()).recall(AGAIN).examples for _ in "12"] == [[], []]
    assert caplog.text.count("pass examples=3") == 1
