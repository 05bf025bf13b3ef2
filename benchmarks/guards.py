"""The airline's guards on τ-bench's recorded runs, and a check's time against a recall's.

A flagged call is wrong if the task's answer key does not have it. Only this script reads that key.
"""

import argparse
import json
from datetime import datetime
from pathlib import Path
from statistics import median
from time import perf_counter

import yaml

from langgraph_reflexion.core.conversation import as_messages, calls_in, trajectory
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.evidence import wilson
from langgraph_reflexion.memory.guards.backtest import Recorded, backtest

NOW = datetime.fromisoformat("2024-05-15T15:00-05:00")  # as the policy says
GUARDS = yaml.safe_load((Path(__file__).parents[1] / "examples/airline_guards.yaml").read_bytes())

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("runs", type=Path, help="airline-runs.json")
parser.add_argument("--tuning", action="store_true", help="the tasks whose number 4 divides")
options = parser.parse_args()

every = json.loads(options.runs.read_bytes())
chosen = {str(n): x for n, x in enumerate(every) if (x["task_id"] % 4 == 0) == options.tuning}
runs = [
    Recorded(name, x["reward"] == 1, calls_in(trajectory(as_messages(x["traj"]))))
    for name, x in chosen.items()
]


def is_wrong(flag):
    right = chosen[flag.run.name]["info"]["task"]["actions"]
    return {"name": flag.call.tool, "kwargs": flag.call.arguments} not in right


def share(flags, passed):
    count, total = (
        len({x.run.name for x in flags if x.run.passed == passed}),
        sum(x.passed == passed for x in runs),
    )
    return "{} of {}: {:.0%} ({:.0%} to {:.0%})".format(count, total, *wilson(count, total))


flags = []
for rule in GUARDS:
    found = backtest(rule["tool"], rule["guard"], runs, strict=True, now=NOW)
    flags += found.flags
    print(f"{found.failed_flagged} failed, {found.passed_flagged} passed: {rule['text'][:70]}")
print("Failed runs with a wrong call flagged:", share(list(filter(is_wrong, flags)), False))
print("Passed runs with a call flagged:", share(flags, True))


def seconds(work):
    began = perf_counter()
    work()
    return perf_counter() - began


with LessonStore() as store:
    for number in range(50):
        guard = f"{GUARDS[0]['guard']} || {number} >= 0"
        store.add(f"Rule {number}.", tool="cancel_reservation", guard=guard)
        store.add(f"Advice {number}.", task=every[number]["traj"][1]["content"])
    learner, pairs = Learner(store), []
    for chat in (x["traj"] for x in every):
        for place, call in ((n, y) for n, x in enumerate(chat) for y in x.get("tool_calls") or ()):
            if call["function"]["name"] == "cancel_reservation":
                before = as_messages(chat[:place])
                works = (lambda: learner.check(before, call), lambda: learner.recall(before))  # noqa: B023
                pairs.append(list(map(seconds, works)))
check, recall = map(median, zip(*pairs, strict=True))
print(f"A check with 50 guards takes {check / recall:.2f} times a recall, in {len(pairs)} chats.")
