"""`reflexion mistakes` on τ-bench's recorded runs: its groups, its false alarms and its growth."""

import argparse
import json
import os
import random
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path

from timing import verdict

from langgraph_reflexion.cli.logs.files import Logs
from langgraph_reflexion.cli.logs.ratings import Scale
from langgraph_reflexion.cli.logs.runs import LoggedChats
from langgraph_reflexion.memory.mistakes.chance import telling_calls
from langgraph_reflexion.memory.mistakes.groups import grouped

PROGRAM = Path(sys.executable).with_name("reflexion")


def read(path):
    logged = LoggedChats(None, None)
    for turns in Logs([path]).chats():
        logged.add(turns, path)
    return logged.graded(Scale(logged.said, None, None))


def errors(path):
    """τ-bench's errors are fixed sentences, and each value in them has a digit."""
    groups = defaultdict(set)
    for mistake in grouped(read(path)):
        for _, sign in mistake.found if mistake.kind == "tool error" else ():
            groups[re.sub(r"\S*\d\S*", "_", sign.quote)].add(mistake.id)
    ids = [id for own in groups.values() for id in own]
    split, mixed = len(ids) - len(groups), len(ids) - len(set(ids))
    print(f"{len(groups)} errors: {split} split, {mixed} mixed")


def shuffled(path):
    chats, dice, named = read(path), random.Random(0), 0
    print("Named:", [sign.name for sign in telling_calls(chats)])
    for _ in range(100):
        grades = dice.sample([chat.passed for chat in chats], len(chats))
        mixed = [replace(x, passed=grade) for x, grade in zip(chats, grades, strict=True)]
        named += bool(telling_calls(mixed))
    print(f"With shuffled rewards, a call is named in {named} of 100: {verdict(named <= 5)}")


def causes(path, labels):
    """Prints each group's failed runs with their labelled causes, to be read."""
    chats, runs = read(path), json.loads(path.read_bytes())
    tasks = {chat.id: run["task_id"] for chat, run in zip(chats, runs, strict=True)}
    labelled = {x["trajectory_id"]: x for x in json.loads(labels.read_bytes())}
    for mistake in (x for x in grouped(chats) if len(x.chats) > 1):
        print(f"\n{mistake.title}: {len(mistake.chats)} runs")
        for task in (tasks[x.id] for x, _ in mistake.chats.values() if x.passed is False):
            print(f"  task {task}: {labelled[task]['failure_summary']}")


def growth(path):
    """Each copy of a conversation has a user and numbers of its own."""
    runs, found = json.loads(path.read_bytes()), []
    with tempfile.TemporaryDirectory() as folder:
        for size in (1000, 10_000):
            with Path(folder, "log.jsonl").open("w") as log:
                for n, run in enumerate(islice(cycle(runs), size)):
                    chat = re.sub(r"(?<=[a-z]_)\d{4}", f"{n:04}", json.dumps(run["traj"]))
                    print(f'{{"user": "{n}", "reward": {run["reward"]}, "traj": {chat}}}', file=log)
            began, command = time.perf_counter(), [PROGRAM, "mistakes", log.name]
            with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as child:
                _, status, usage = os.wait4(child.pid, 0)
            assert status == 0
            found.append((time.perf_counter() - began, usage.ru_maxrss / 1024))
    for unit, small, large, target in zip(("s", "MB"), *found, (12, 2), strict=True):
        ratio = large / small
        print(f"{large:.0f} {unit} / {small:.0f} {unit} = {ratio:.2f}x: {verdict(ratio <= target)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of airline-runs.json and retail-*.json")
    data = parser.parse_args().data
    errors(data / "airline-runs.json")
    shuffled(data / "airline-runs.json")
    causes(data / "retail-runs.json", data / "retail-causes.json")
    growth(data / "airline-runs.json")
