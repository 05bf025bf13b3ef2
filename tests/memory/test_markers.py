"""A random marker in each field of a named user's run reaches nobody else, in any script."""

import json
import random
from collections import defaultdict
from unicodedata import normalize

import pytest
from langchain_core.embeddings import DeterministicFakeEmbedding
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.utils.function_calling import convert_to_openai_tool

from langgraph_reflexion.graphs import LessonMiddleware, create_reflexion
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel
from langgraph_reflexion.nodes import Score
from tests.support.agents import calling, support_agent
from tests.support.loops import TOPICS, run, text_of

# The first and last character of each.
SCRIPTS = {
    "lower case": "az",
    "capitalised": "az",
    "digits": "09",
    "Cyrillic": "\u0430\u044f",
    "Greek": "\u03b1\u03c1",
    "Arabic": "\u0628\u063a",
    "Hebrew": "\u05d0\u05ea",
    "Han": "\u4e00\u9fa5",
    "kana": "\u3042\u3093",
    "Hangul": "\uac00\ud7a3",
    "Thai": "\u0e01\u0e2e",
    "Devanagari": "\u0915\u0939",
    "full-width digits": "\uff10\uff19",
}
# Long enough that a procedure is still worth sharing without a marker's nine pairs of characters.
REQUEST = (
    "Hello, the parcel came late and its box was open, so I would like you to refund in full, "
    "to the same card, my order of {}."
)
TASK = "Write a note about {}."
# So that no leak is hidden by a full prompt or a draw.
ROOMY = {"k": 20, "examples": 20, "budget": 10_000, "holdout": 0}


class Alike(DeterministicFakeEmbedding):
    """Every text is similar to every other, and equal to none."""

    def embed_query(self, text):
        return [x + 3 for x in super().embed_query(text)]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


class Markers(dict):
    """One user's markers by field, each drawn when it is first used. No script means any."""

    def __init__(self, user, script=None):
        self.user, self.script = user, script

    def __missing__(self, field):
        dice = random.Random(f"{self.user} {self.script} {field}")
        script = self.script or dice.choice(list(SCRIPTS))
        first, last = map(ord, SCRIPTS[script])
        marker = "".join(chr(dice.randint(first, last)) for _ in range(10))
        return self.setdefault(field, marker.title() if script == "capitalised" else marker)

    def found_in(self, text):
        """The fields of which most of the marker is there, in any case or width."""
        text, *markers = (normalize("NFKC", x).casefold() for x in [text, *self.values()])
        return {x for x, y in zip(self, markers, strict=True) if y[:7] in text or y[-7:] in text}


def step(tool, result, status="success", **arguments):
    call = calling(tool, **arguments)
    return [call, ToolMessage(result, tool_call_id=call.tool_calls[0]["id"], status=status)]


def chat(markers, topic):
    """A refund that takes two turns and one mended call."""
    order = markers["argument"]
    record = {"order": order, "name": markers["JSON value"], markers["JSON key"]: {"open": True}}
    error = f"Error: no order '{order}' for {markers['error']}. Order ids start with ORD-."
    return [
        HumanMessage(REQUEST.format(f"{topic} for {markers['request']}")),
        AIMessage(f"Which account is it, {markers['reply']}?"),
        HumanMessage(f"It is {markers['later turn']}."),
        *step("find_order", json.dumps(record, ensure_ascii=False), account=markers["later turn"]),
        *step("refund", error, "error", order=order),
        *step("refund", f"Refunded to {markers['text result']} today.", order=f"ORD-{order}"),
        AIMessage(f"The money is on its way, {markers['answer']}."),
    ]


def check_saying(complaint):
    def signed(attempt):
        return Score(attempt.number > 1, complaint, mistakes={"unsigned": complaint})

    return signed


def teach(store, markers, topic, everyone):
    """A pass, a failure, a remark, a correction and a retry, all by one user."""

    def echo(prompt):
        seen = [x[field] for x in everyone for field in sorted(x.found_in(text_of(prompt)))]
        return f"When a customer asks for a refund, check the order of {' '.join(seen)} first."

    writer, user = ScriptedChatModel(echo), markers.user
    outcomes = {
        "new": {"passed": True},
        "used": {"passed": False},
        "small": {"feedback": f"Always greet me as {markers['feedback']}."},
        "large": {"correction": f"It went back to {markers['correction']}."},
    }
    for kind, outcome in outcomes.items():
        Learner(store, writer).learn(chat(markers, f"{kind} {topic}"), user=user, **outcome)
    actor = ScriptedChatModel([f"Dear {markers['draft']}.", f"Yours, {markers['retry']}."])
    check = check_saying(f"Sign the note as {markers['complaint']}.")
    graph = create_reflexion(actor, check, model=writer, memory=store)
    task = TASK.format(f"{topic} for {markers['request']}")
    assert run(graph, task, context={"reflexion": {"user": user}})["passed"]
    assert any(markers.found_in(text_of(prompt)) for prompt in writer.calls)


class Reader:
    """Asks through every door, and writes nothing."""

    def __init__(self, store):
        self.store, self.tools = store.frozen(), []
        described = self.tools

        class Model(ScriptedChatModel):
            def bind_tools(self, tools, **options):
                described.extend(map(convert_to_openai_tool, tools))
                return self

        self.model = Model(lambda prompt: f"Answer {len(self.model.calls)}.")
        self.agent = support_agent(LessonMiddleware(self.store), model=self.model)
        self.loop = create_reflexion(self.model, check_saying("Sign it."), memory=self.store)

    def sent(self, graph, request, user):
        self.model.calls.clear(), self.tools.clear()
        graph.invoke({"messages": request}, context={"reflexion": {"user": user} if user else {}})
        return f"{self.model.calls} {self.tools}"

    def hears(self, user, subject):
        """What each door shows to this user."""
        request, task = REQUEST.format(subject), TASK.format(subject)
        advice = Learner(self.store).recall(request, tools=["find_order", "refund"], user=user)
        recalled = self.store.recall(request) + self.store.recall(task)
        return {
            "Learner.recall": f"{advice.prompt} {advice.messages} {advice.tool_notes}",
            "store.recall": " ".join(lesson.text for lesson in recalled),
            "store.markdown": self.store.markdown(),
            "middleware": self.sent(self.agent, request, user),
            "loop": self.sent(self.loop, task, user),
        }


def leaks(store, everyone):
    """The fields that reach someone else, by door."""
    reader, found, first = Reader(store), defaultdict(set), everyone[0]
    # Whoever repeats a request word for word knows its marker, and must learn no other.
    repeated = f"large tulips for {first['request']}"
    askers = [("stranger", "tulips"), (None, "tulips"), ("stranger", repeated)]
    for user, subject in askers + [(x.user, "tulips") for x in everyone[1:][-1:]]:
        for door, text in reader.hears(user, subject).items():
            for markers in (x for x in everyone if x.user != user):
                found[door] |= markers.found_in(text) - markers.found_in(subject)
    return {door: sorted(fields) for door, fields in found.items() if fields}


@pytest.fixture(scope="module")
def stores():
    with LessonStore(embeddings=Alike(size=32), **ROOMY) as alike:
        yield alike


@pytest.fixture
def store(stores, request):
    return stores.scoped(request.node.name)


@pytest.mark.parametrize("script", ["lower case", "digits", "Han", None])
def test_a_users_run_reaches_that_user_alone(store, script):
    teach(store, ann := Markers("ann", script), "tulips", [ann])
    own = Learner(store.frozen()).recall(REQUEST.format("tulips"), user="ann")
    assert "feedback" in ann.found_in(own.prompt)
    assert leaks(store, [ann]) == {}


@pytest.mark.parametrize("embedding", [Alike, DeterministicFakeEmbedding])
def test_one_user_on_many_tasks_is_still_one_user(embedding):
    with LessonStore(embeddings=embedding(size=32), **ROOMY) as store:
        ann = Markers("ann")
        for topic in [*TOPICS[:2], "tulips"]:
            teach(store, ann, topic, [ann])
        assert leaks(store, [ann]) == {}


@pytest.mark.parametrize(("users", "script"), [*((2, x) for x in SCRIPTS), (5, None)])
def test_users_who_agree_share_a_rule_and_a_procedure_but_no_marker(store, users, script):
    everyone = [Markers(f"user {number}", script) for number in range(users)]
    for markers in everyone:
        teach(store, markers, "tulips", everyone)
    assert leaks(store, everyone) == {}
    advice = Learner(store).recall(REQUEST.format("tulips"), tools=["refund"], user="stranger")
    assert "ORD-" in advice.tool_notes["refund"]
    assert any("find_order" in str(example.steps) for example in advice.examples)


@pytest.mark.parametrize("script", ["lower case", "Han", None])
def test_the_teams_word_on_a_customers_run_is_shared_without_the_run(store, script):
    ann, remark = Markers("ann", script), "Say how long a refund takes."
    learner = Learner(store)
    learner.learn(chat(ann, "small tulips"), feedback=remark, user="ann", by="team")
    learner.learn(chat(ann, "large tulips"), correction="It takes a week.", user="ann", by="team")
    assert leaks(store, [ann]) == {}
    assert remark in learner.recall(REQUEST.format("tulips"), user="stranger").prompt
