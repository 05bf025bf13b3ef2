"""What `LessonMiddleware` adds to a request, with a store in a folder and the real embedding."""

import itertools
import random
import time

import numpy as np
from langchain.agents import create_agent
from timing import verdict

from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.models import ScriptedChatModel

TARGET_MS = 25
MORE = (
    " I have written to you twice about this under the number {}, and was promised a call that"
    " never came, so I would like to know today whether I get my money back."
)
THINGS = "kettle lamp sofa phone printer bicycle jacket ticket mattress camera".split()  # noqa: SIM905
TROUBLES = ["arrived broken", "never came", "was charged twice", "is the wrong size", "is late"]
dice = random.Random(0)
tasks = (
    f"Hello, my {thing} {trouble}. What can you do about order {number}?"
    for number, (thing, trouble) in enumerate(itertools.cycle(itertools.product(THINGS, TROUBLES)))
)


def milliseconds(agent, requests, more):
    """Of each request. The bare agent gets a series of its own, or its turns would be pauses."""
    moments = [time.perf_counter()]
    for task in itertools.islice(tasks, requests):
        agent.invoke({"messages": task + more.format(dice.randrange(10**6))})
        moments.append(time.perf_counter())
    return np.diff(moments) * 1000


def measure(title, store, *, seconds=0.1, requests=100, more=""):
    """The requests follow one another with no pause, and the model takes `seconds` for each."""
    model = ScriptedChatModel(lambda prompt: time.sleep(seconds) or "We will look into it.")
    lessons = LessonMiddleware(store, model, evaluators=lambda attempt: True)
    base = np.median(milliseconds(create_agent(model, []), requests, more))
    times = milliseconds(create_agent(model, [], middleware=[lessons]), requests, more)
    lessons.flush()
    added, slow = np.percentile(times, [50, 95]) - base
    print(
        f"{title}: {np.median(times) / base:.2f}x the bare agent. {added:.1f} ms added "
        f"({slow:.1f} at the 95th percentile), target {TARGET_MS}: "
        f"{verdict(added < TARGET_MS)}. Model calls added: {len(model.calls) - 2 * requests}."
    )


with LessonStore() as store:
    for number in range(10):
        store.add(f"Rule {number}.")
    measure("Ten house rules", store)
    for number in range(500):
        store.add(f"Lesson {number}.", task=next(tasks))
    measure("And 500 lessons for similar tasks", store)
    measure("A longer request", store, more=MORE)
    measure("A flood", store, seconds=0, requests=600)

with LessonStore(examples=3) as store:
    for number in range(500):
        store.add(f"Lesson {number}.", task=next(tasks))
        Learner(store).learn([next(tasks), ("assistant", f"Answer {number}.")], passed=True)
    measure("500 lessons and 500 examples", store)
