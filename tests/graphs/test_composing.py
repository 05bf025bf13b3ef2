import itertools
from dataclasses import dataclass
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.messages import AIMessage
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

from langgraph_reflexion.graphs import InputError, Limits, create_reflexion, merge_results
from langgraph_reflexion.models import ScriptedChatModel
from tests.support.agents import REPEATING
from tests.support.loops import is_good, run, text_of

THREAD = {"configurable": {"thread_id": "1"}}


class App(MessagesState):
    reflexion: dict
    second: dict


def calling(name, **arguments):
    return AIMessage("Let me see.", tool_calls=[{"name": name, "args": arguments, "id": "call"}])


def chain(*nodes, state=App, context=None, **options):
    graph = StateGraph(state, context)
    graph.add_sequence([(f"node{position}", node) for position, node in enumerate(nodes)])
    return graph.add_edge(START, "node0").compile(**options)


def counting_loop(**options):
    numbers = itertools.count()
    return create_reflexion(
        lambda messages: str(next(numbers)),
        lambda attempt: False,
        reflector=lambda attempt, scores: "Again.",
        **options,
    )


@tool
def send_email(to: str) -> str:
    """Send an email."""
    return f"sent to {to}"


@pytest.mark.parametrize("mode", ["sync", "async"])
def test_an_agent_is_an_actor(mode, store):
    store.add("Be polite.")
    model = ScriptedChatModel([calling("send_email", to="ann"), "bad", "good"])
    agent = create_agent(model, [send_email], system_prompt="The agent's own.")
    reflector = ScriptedChatModel(["Say good instead."])
    graph = create_reflexion(
        agent, is_good, model=reflector, instructions="Ours.", memory=store, limits=REPEATING
    )
    result = run(graph, mode=mode)
    assert result["attempts"][0]["trajectory"] == [
        {
            "thought": "Let me see.",
            "action": 'send_email({"to": "ann"})',
            "observation": "sent to ann",
            "tool": "send_email",
            "arguments": {"to": "ann"},
        }
    ]
    assert (result["answer"], result["usage"]["calls"]) == ("good", 4)
    assert [m.type for m in model.calls[2]] == ["system", "human", "ai", "human"]
    assert all(part in text_of(model.calls[2]) for part in ("Ours.", "Be polite.", "Say good"))
    assert "sent to ann" in text_of(reflector.calls[0])


def test_lessons_never_enter_the_chat_history(store):
    store.add("Be polite.")
    graph = create_reflexion(ScriptedChatModel(["good"]), is_good, memory=store)
    assert text_of(graph.invoke({"messages": "Task"})["messages"]) == "Task\ngood"


def test_no_retry_after_an_irreversible_tool():
    agent = create_agent(ScriptedChatModel([calling("send_email", to="a"), "bad"]), [send_email])
    limits = Limits(irreversible_tools=["send_email"])
    result = run(create_reflexion(agent, is_good, strategy="refine", limits=limits))
    assert (result["stop_reason"], len(result["attempts"])) == ("limit", 1)
    assert "send_email" in result["warnings"][0]


@pytest.mark.parametrize("own_checkpointer", [None, True, InMemorySaver()])
def test_each_attempt_starts_clean_though_the_agents_keys_look_like_ours(own_checkpointer):
    class Inner(MessagesState):
        attempts: int
        run: str

    def answer(state):
        reply = f"{state.get('attempts', 0)} earlier, {len(state['messages'])} messages"
        return {"messages": [AIMessage(reply)], "attempts": 1, "run": "mine"}

    agent = chain(answer, state=Inner, checkpointer=own_checkpointer)
    options = {"strategy": "refine", "max_attempts": 2, "checkpointer": InMemorySaver()}
    result = run(create_reflexion(agent, is_good, **options), config=THREAD)
    answers = [attempt["answer"] for attempt in result["attempts"]]
    assert answers == ["0 earlier, 1 messages", "0 earlier, 3 messages"]


def test_a_person_is_asked_on_two_attempts_and_no_tool_reruns():
    sent = []

    @tool
    def note(text: str) -> str:
        """Take a note."""
        sent.append(text)
        return "noted"

    @tool
    def ask(question: str) -> str:
        """Ask the person."""
        return interrupt(question)

    script = [calling("note", text="1"), calling("ask", question="one?"), "bad"]
    script += [calling("note", text="2"), calling("ask", question="two?"), "good"]
    for position, message in enumerate(script):
        for call in getattr(message, "tool_calls", []):
            call["id"] = str(position)
    agent = create_agent(ScriptedChatModel(script), [note, ask])
    options = {"strategy": "refine", "checkpointer": InMemorySaver(), "limits": REPEATING}
    graph = create_reflexion(agent, is_good, **options)
    assert graph.invoke({"messages": "Task"}, THREAD)["__interrupt__"][0].value == "one?"
    assert graph.invoke(Command(resume="A"), THREAD)["__interrupt__"][0].value == "two?"
    result = graph.invoke(Command(resume="B"), THREAD)["reflexion"]
    assert [a["trajectory"][1]["observation"] for a in result["attempts"]] == ["A", "B"]
    assert (sent, result["usage"]["calls"]) == (["1", "2"], 6)


def test_a_handoff_is_refused_clearly():
    agent = chain(lambda state: Command(graph=Command.PARENT, goto="billing"))
    with pytest.raises(InputError, match="handed off"):
        run(create_reflexion(agent, is_good, strategy="refine"))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model | StrOutputParser(),
        lambda model: model.with_retry(),
        lambda model: model.with_fallbacks([model]),
        lambda model: ChatPromptTemplate([("placeholder", "{messages}")]) | model,
        lambda model: RunnableLambda(lambda state: {"messages": [model.invoke(state["messages"])]}),
    ],
)
def test_runnables_are_actors(wrap):
    result = run(create_reflexion(wrap(ScriptedChatModel(["good"])), is_good, strategy="refine"))
    assert (result["passed"], result["usage"]["calls"]) == (True, 1)


def test_twice_in_a_parent_that_has_its_own_context_class():
    @dataclass
    class Context:
        user: str
        second: dict

    first = create_reflexion(ScriptedChatModel(["good"]), is_good)
    app = chain(first, counting_loop(output_key="second"), context=Context)
    out = app.invoke({"messages": "Task"}, context=Context("ann", {"max_attempts": 2}))
    assert [m.text for m in out["messages"]] == ["Task", "good", "0"]
    assert (len(out["reflexion"]["attempts"]), len(out["second"]["attempts"])) == (1, 2)


def test_send_fan_out():
    class Fan(MessagesState):
        reflexion: Annotated[list, merge_results]

    loop = create_reflexion(ScriptedChatModel(lambda p: p[0].text.upper()), lambda attempt: True)
    app = StateGraph(Fan).add_node("loop", loop)
    app.add_conditional_edges(START, lambda _: [Send("loop", {"messages": x}) for x in "abc"])
    out = app.compile().invoke({"messages": []})
    assert sorted(result["answer"] for result in out["reflexion"]) == ["A", "B", "C"]


def test_batch_and_tools_return_the_best_so_far_at_the_step_limit():
    loop = counting_loop(max_attempts=20)

    @tool
    def think(task: str) -> dict:
        """Think hard."""
        return loop.invoke({"messages": task})["reflexion"]

    batched = [out["reflexion"] for out in loop.batch([{"messages": "a"}, {"messages": "b"}])]
    assert [result["task"] for result in batched] == ["a", "b"]
    for result in (*batched, think.invoke({"task": "c"})):
        assert (result["stop_reason"], result["best"]) == ("limit", 1)
        assert "recursion_limit" in result["warnings"][0]
    assert len(run(loop)["attempts"]) == 20


def test_an_agents_drafts_do_not_stream_from_a_subgraph():
    agent = create_agent(ScriptedChatModel(["bad", "good"]), [])
    app = chain(create_reflexion(agent, is_good, strategy="refine"))
    chunks = app.stream({"messages": "Task"}, stream_mode="messages", subgraphs=True)
    assert [message.text for _, (message, _) in chunks] == ["good"]


def test_a_loop_is_an_actor_and_its_calls_count():
    inner = create_reflexion(ScriptedChatModel(["bad", "Hm.", "good"]), is_good)
    assert run(create_reflexion(inner, is_good, strategy="refine"))["usage"]["calls"] == 3
