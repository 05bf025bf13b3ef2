"""What `LessonMiddleware` adds to a request, around an agent that takes no time."""

import itertools
import tempfile
import time

import numpy as np
from langchain.agents import create_agent
from timing import verdict

from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel

TARGET_MS, REQUESTS = 25, 300
THINGS = "kettle lamp sofa phone printer bicycle jacket ticket mattress camera".split()  # noqa: SIM905
TROUBLES = ["arrived broken", "never came", "was charged twice", "is the wrong size", "is late"]
tasks = (
    f"Hello, my {thing} {trouble}. What can you do about order {number}?"
    for number, (thing, trouble) in enumerate(itertools.cycle(itertools.product(THINGS, TROUBLES)))
)
model = ScriptedChatModel(lambda prompt: "We will look into it.")


def timed(agent):
    began = time.perf_counter()
    agent.invoke({"messages": next(tasks)})
    return (time.perf_counter() - began) * 1000


with tempfile.TemporaryDirectory() as folder, LessonStore(folder, examples=3) as store:
    for number in range(500):
        store.add(f"Lesson {number}.", task=next(tasks))
        Learner(store).learn([next(tasks), ("assistant", f"Answer {number}.")], passed=True)
    lessons = LessonMiddleware(store, model, evaluators=lambda attempt: True)
    bare, ours = (create_agent(model, [], middleware=x) for x in ([], [lessons]))
    for title, settle in (("Apart", lessons.flush), ("Back to back", lambda: None)):
        model.calls.clear()
        base, times = np.transpose(
            [(timed(bare), timed(ours), settle())[:2] for _ in range(REQUESTS)]
        )
        lessons.flush()
        added, slow = np.percentile(times, [50, 95]) - np.median(base)
        print(
            f"{title}: {np.median(times) / np.median(base):.1f}x the bare agent. {added:.1f} ms "
            f"added ({slow:.1f} at the 95th percentile), target {TARGET_MS}: "
            f"{verdict(added < TARGET_MS)}. Model calls added: {len(model.calls) - 2 * REQUESTS}."
        )
