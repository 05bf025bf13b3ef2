"""What an attempt costs around a zero-latency agent, against a bare three-node loop."""

import itertools
import warnings

from deepagents.middleware.rubric import RubricMiddleware
from langchain.agents import create_agent
from langchain_core.messages import AIMessage, HumanMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from timing import medians, report

from langgraph_reflexion.graphs import create_reflexion
from langgraph_reflexion.models import ScriptedChatModel

ATTEMPTS = 5
numbers = itertools.count()
model = ScriptedChatModel(lambda prompt: f"Answer {next(numbers)}")
agent = create_agent(model, [])


class Bare(MessagesState):
    attempts: int
    passed: bool


def bare_loop():
    def actor(state):
        reply = agent.invoke({"messages": state["messages"]})["messages"][-1]
        return {"messages": [reply], "attempts": state.get("attempts", 0) + 1}

    graph = StateGraph(Bare).add_node(actor).add_edge(START, "actor")
    graph.add_node("evaluator", lambda state: {"passed": state["attempts"] == ATTEMPTS})
    graph.add_node(
        "reflector", lambda state: {"messages": [HumanMessage(model.invoke("Why?").text)]}
    )
    graph.add_edge("actor", "evaluator").add_edge("reflector", "actor")
    graph.add_conditional_edges("evaluator", lambda state: END if state["passed"] else "reflector")
    return graph.compile()


def rubric_middleware():
    """Its grader is a model call an attempt, as the other two loops' reflector is."""
    verdicts = itertools.cycle([False] * (ATTEMPTS - 1) + [True])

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
        middleware = RubricMiddleware(model=ScriptedChatModel(grade), max_iterations=ATTEMPTS)
    return create_agent(model, [], middleware=[middleware])


bare, rival = bare_loop(), rubric_middleware()
ours = create_reflexion(agent, lambda a: a.number == ATTEMPTS, model=model, max_attempts=ATTEMPTS)
task = {"messages": "The task."}
assert len(rival.invoke({**task, "rubric": "It is good."})["messages"]) == 2 * ATTEMPTS
times = medians(
    {
        "bare": lambda: bare.invoke(task),
        "ours": lambda: ours.invoke(task),
        "rival": lambda: rival.invoke({**task, "rubric": "It is good."}),
    },
    rounds=100,
)
each = {name: time / ATTEMPTS for name, time in times.items()}
report("An attempt, against a bare loop", each["ours"], each["bare"], 1.3)
report("deepagents' RubricMiddleware, against a bare loop", each["rival"], each["bare"])
