"""The `recall` node: fetch the lessons for the next attempt."""

from langgraph_reflexion.core.attempts import mistakes_in
from langgraph_reflexion.core.errors import describe
from langgraph_reflexion.core.steps import Steps
from langgraph_reflexion.models.meter import warn
from langgraph_reflexion.nodes.loop import Loop
from langgraph_reflexion.nodes.policy import caller
from langgraph_reflexion.nodes.state import State, Update, latest_failure, thread_of
from langgraph_reflexion.nodes.streams import emit


def recall(loop: Loop, state: State) -> Steps[Update]:
    run, attempts = state["run"], state["attempts"]
    if loop.learner is None:
        return {}
    who = caller(run["settings"]["namespace"], run["settings"].get("user"))
    learner = loop.learner.scoped(who.namespace)
    mistakes = list(mistakes_in(latest_failure(state))) if attempts else None
    labels = () if attempts else getattr(loop.act, "labels", ())
    try:
        thread = yield from learner.restoring(thread_of(state), who.user)
        tools = list(loop.tools.metadata)
        advice = yield from learner.recalling(
            state["messages"], run["id"], run["task_id"], mistakes, thread, tools, labels, who.user
        )
        if not attempts:
            yield from learner.drawing(advice)
        choosing = run["settings"]["strategy"] == "auto" and not attempts
        way = {"way": (yield from learner.choosing_a_strategy(run["id"]))} if choosing else {}
    except Exception as error:
        warn(f"Memory is unavailable, so this run goes on without it. {describe(error)}")
        return {"progress": {"memory_down": True}}
    recalled = advice.record()
    emit("recalled", state, len(attempts) + 1, **recalled)
    progress = {"examples": [], "withheld": [], **recalled, **way}
    restored = {"reflexion_added": thread.in_use} if thread != thread_of(state) else {}
    return {"progress": progress, **restored}
