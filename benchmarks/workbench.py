"""An agent's office tasks with no memory, the nearest solved ones, and the middleware.

A task is right when its table ends as the answer leaves it. After a failure, both arms that learn
are shown the same right calls. Finished tasks are kept in OUT, so the same command resumes.
"""

import argparse
import json
import random
from collections import deque
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import suppress
from itertools import accumulate
from pathlib import Path

import numpy as np
from colleague import TODAY, right_calls
from langchain.agents import create_agent
from langchain_core.messages import (
    AIMessage,
    HumanMessage,
    ToolMessage,
    convert_to_openai_messages,
)
from langgraph.errors import GraphRecursionError
from office import Office, read_csv

from langgraph_reflexion.experiments.comparison import SHOWN
from langgraph_reflexion.experiments.plots import COLOURS, chart
from langgraph_reflexion.experiments.statistics import difference
from langgraph_reflexion.graphs import LessonMiddleware
from langgraph_reflexion.memory import LessonStore
from langgraph_reflexion.models import load_model
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings

INSTRUCTIONS = f"Today is {TODAY:%A %Y-%m-%d}. Do what is asked with your tools, without asking."
STEPS = 20
TABLES = {
    "board": "board-tasks.csv",
    "customers": "customer-tasks.csv",
    "calendar": "calendar-tasks.csv",
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("table", choices=TABLES, help="tune on customers, and report on the others")
parser.add_argument("data", type=Path, help="WorkBench's folder")
parser.add_argument("out", type=Path, help="a folder")
parser.add_argument("--model", default="local")
parser.add_argument("--arms", default="none,nearest,memory")
parser.add_argument("--limit", type=int)
parser.add_argument("--together", type=int, default=1, help="tasks under way at a time")
parser.add_argument(
    "--first", type=int, default=0, help="earlier tasks are shown solved, not tried"
)
options = parser.parse_args()

rows = read_csv(options.data / f"{options.table}.csv")
staff = (options.data / "staff.csv").read_text(encoding="utf-8").split()
random.Random(0).shuffle(tasks := read_csv(options.data / TABLES[options.table]))
tasks, model = tasks[: options.limit], load_model(options.model)
vectors = np.array(MultilingualEmbeddings().embed_documents([task["query"] for task in tasks]))


def revealed(task):
    """The right calls as a chat, and the table that they leave."""
    office, chat = Office(rows, staff), [HumanMessage(task["query"])]
    for number, (name, given) in enumerate(right_calls(task, office)):
        call = {"name": name, "args": given, "id": f"shown_{tasks.index(task)}_{number}"}
        result = ToolMessage(office.call(name, given), tool_call_id=call["id"], name=name)
        chat += [AIMessage("", tool_calls=[call]), result]
    ending = "Nothing needs to change." if office.rows == rows else "Done."
    return [*chat, AIMessage(ending)], office.rows


def nearest(place, done):
    closest = sorted(done, key=lambda other: vectors[other] @ vectors[place])[-SHOWN:]
    return [message for other in closest for message in done[other]["solved"]]


def run(place, opening, middleware):
    office, messages = Office(rows, staff), [*opening, HumanMessage(tasks[place]["query"])]
    agent = create_agent(model, office.tools(), system_prompt=INSTRUCTIONS, middleware=middleware)
    with suppress(GraphRecursionError):
        limits = {"recursion_limit": STEPS, "max_concurrency": 1}
        for state in agent.stream({"messages": messages}, limits, stream_mode="values"):
            messages = state["messages"]
    return place, messages[len(opening) :], office


def graded(place, chat, office, middleware):
    right, wanted = revealed(tasks[place])
    passed = office.rows == wanted
    for lessons in middleware:
        lessons.feedback(chat, passed=passed)
        if not passed:
            lessons.feedback(right, passed=True)
        lessons.flush()
    return {
        "place": place,
        "passed": passed,
        "harmed": office.rows not in (rows, wanted),
        "tokens": sum((getattr(x, "usage_metadata", 0) or {}).get("total_tokens", 0) for x in chat),
        "messages": convert_to_openai_messages(chat),
        "solved": convert_to_openai_messages(chat if passed else right),
    }


def runs(arm, done, middleware):
    """The next task starts whenever one has been learned from."""
    waiting, under_way = deque(x for x in counted if x not in done), set()
    with ThreadPoolExecutor(options.together) as pool:
        while waiting or under_way:
            while waiting and len(under_way) < options.together:
                place = waiting.popleft()
                opening = nearest(place, done) if arm == "nearest" else []
                under_way.add(pool.submit(run, place, opening, middleware))
            under_way.remove(first := next(as_completed(under_way)))
            yield first.result()


def gain(own, other):
    pairs = list(zip(own, other, strict=True))
    found = difference(pairs.count((True, False)), pairs.count((False, True)), len(pairs))
    return "{:+.0f} ({:+.0f} to {:+.0f})".format(*(100 * x for x in found.values()))


options.out.mkdir(parents=True, exist_ok=True)
passes = {}
counted = range(options.first, len(tasks))
changing = [place for place in counted if revealed(tasks[place])[1] != rows]
print(f"{len(counted)} tasks, of which {len(changing)} need a change.")
print("| Arm | Right | Of those | Wrong changes | Tokens | Points over each arm above |")
for arm in options.arms.split(","):
    (path := options.out / f"{arm}.jsonl").touch()
    done = {x["place"]: x for x in map(json.loads, path.read_bytes().splitlines())}
    store = LessonStore(options.out / f"{arm}.memory", examples=SHOWN, holdout=0)
    with store, path.open("a", encoding="utf-8") as out:
        lessons = LessonMiddleware(store, irreversible_tools=["add", "update", "delete"])
        middleware = [lessons] if arm == "memory" else []
        for place in range(options.first):
            done[place] = {"solved": convert_to_openai_messages(right := revealed(tasks[place])[0])}
            if middleware:
                lessons.feedback(right, passed=True)
        for finished in runs(arm, done, middleware):
            result = graded(*finished, middleware)
            done[result["place"]] = result
            print(json.dumps(result), file=out, flush=True)
    results = [done[place] for place in counted]
    own = [x["passed"] for x in results]
    points = ", ".join(gain(own, other) for other in passes.values())
    harmed, spent = (sum(x[name] for x in results) for name in ("harmed", "tokens"))
    changed = sum(done[place]["passed"] for place in changing)
    print(f"| {arm} | {sum(own)} | {changed} | {harmed} | {spent:,} | {points} |")
    passes[arm] = own

COLOURS["memory"] = COLOURS["refine+memory"]
curves = {
    arm: [(n, x / n) for n, x in enumerate(accumulate(own), 1)] for arm, own in passes.items()
}
(options.out / "curve.svg").write_text(
    chart("Tasks done rightly, so far", "tasks", curves), "utf-8"
)
