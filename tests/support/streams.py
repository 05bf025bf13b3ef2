"""Runs through the `Learner` with fixed ids, so that the holdout draws the same each time."""

from langgraph_reflexion.core.conversation import as_messages
from langgraph_reflexion.core.steps import run
from langgraph_reflexion.memory import Learner


def advice_for(store, run_id, task="Task"):
    return run(Learner(store).recalling(as_messages(task), run_id, task))


def stream(store, runs, passes, *, task="Task {}".format, start=0):
    """`passes` is given the texts that an attempt was shown."""
    seen = []
    for number in range(start, start + runs):
        seen.append(advice := advice_for(store, f"run {number}", task(number)))
        passed = passes([x.text for x in (*advice.lessons, *advice.examples)])
        chat = [*advice.conversation, ("assistant", f"That is done, number {number}.")]
        Learner(store).learn(chat, advice=advice, passed=passed)
    return seen
