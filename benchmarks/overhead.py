"""What an attempt costs around a zero-latency agent, against a bare three-node loop."""

import itertools
import warnings
from functools import partial

from deepagents.middleware.rubric import RubricMiddleware
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from timing import medians, report

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.models import ScriptedChatModel

numbers = itertools.count()
model = ScriptedChatModel(lambda prompt: f"Answer {next(numbers)}")
agent = create_agent(model, [])


class Bare(MessagesState):
    attempts: int
    passed: bool


def bare_loop(attempts):
    def actor(state):
        reply = agent.invoke({"messages": state["messages"]})["messages"][-1]
        return {"messages": [reply], "attempts": state.get("attempts", 0) + 1}

    graph = StateGraph(Bare).add_node(actor).add_edge(START, "actor")
    graph.add_node("evaluator", lambda state: {"passed": state["attempts"] == attempts})
    graph.add_node(
        "reflector", lambda state: {"messages": [HumanMessage(model.invoke("Why?").text)]}
    )
    graph.add_edge("actor", "evaluator").add_edge("reflector", "actor")
    graph.add_conditional_edges("evaluator", lambda state: END if state["passed"] else "reflector")
    return graph.compile()


def rubric_middleware(attempts):
    """Its grader is a model call an attempt, as the other two loops' reflector is."""
    verdicts = itertools.cycle([False] * (attempts - 1) + [True])

    def grade(prompt):
        passed = next(verdicts)
        verdict = {
            "result": "satisfied" if passed else "needs_revision",
            "explanation": "Because.",
            "criteria": [
                {"name": "good", "passed": passed, **({} if passed else {"gap": "Some."})}
            ],
        }
        return AIMessage("", tool_calls=[{"name": "GraderResponse", "args": verdict, "id": "1"}])

    with warnings.catch_warnings(action="ignore"):  # it announces that it is in beta
        middleware = RubricMiddleware(model=ScriptedChatModel(grade), max_iterations=attempts)
    return create_agent(model, [], middleware=[middleware])


def our_loop(attempts):
    return create_reflexion(
        agent, lambda a: a.number == attempts, model=model, max_attempts=attempts
    )


task = {"messages": "The task.", "rubric": "It is good."}
assert len(rubric_middleware(5).invoke(task)["messages"]) == 2 * 5
loops = {"bare": bare_loop, "ours": our_loop, "deepagents' RubricMiddleware": rubric_middleware}
runs = {
    (name, n): partial(build(n).invoke, task) for name, build in loops.items() for n in (1, 3, 5)
}
times = medians(runs, rounds=150)
for name, target in zip(list(loops)[1:], (1.1, None), strict=True):
    each, bare = ((times[loop, 5] - times[loop, 1]) / 4 for loop in (name, "bare"))
    report(f"Each further attempt, {name}, against a bare loop", each, bare, target)
    report(f"A whole run of five, {name}, against a bare loop", times[name, 5], times["bare", 5])
report("A whole run of three, ours, against a bare loop", times["ours", 3], times["bare", 3], 1.25)
