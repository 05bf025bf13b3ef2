"""Kill a process at random moments of learning, erasing and rolling back, and open its folder.

The victim reports each change that the store has acknowledged. After the kill, the folder must
hold all of those, and the change that was under way either whole or not at all.
"""

import argparse
import logging
import multiprocessing
import random
import tempfile
import time
from collections import Counter
from itertools import count
from pathlib import Path

from langchain_core.embeddings import DeterministicFakeEmbedding

from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.storage.chroma import index

# Unlike the default, so that most kills come while Chroma is writing too.
index.GATHER_SECONDS = 0.01
WORK = ("learning", "erasing", "rolling back")
AS_LETTERS = str.maketrans("0123456789", "abcdefghij")  # a long number would be masked as an id
processes = multiprocessing.get_context("fork")


def opened(folder):
    return LessonStore(folder, embeddings=DeterministicFakeEmbedding(size=384), examples=1)


def tasks_in(store):
    return {example.task for example in store.examples()}


def victim(folder, work, name, pipe):
    """Before each change, it says what the store holds and what it will hold."""
    store, backup = opened(folder), folder.with_name("backup.jsonl")
    held = tasks_in(store)
    store.export(backup)
    exported = set(held)

    def change(to, do, *arguments, **options):
        nonlocal held
        pipe.send((held, to))
        do(*arguments, **options)
        held = to

    for number in count():
        label = f"{name}-{number}".translate(AS_LETTERS)
        task, user = f"Task {label}", f"user {label}"
        change(held | {task}, Learner(store).learn, [task, ("ai", "So.")], passed=True, user=user)
        if work == "erasing" and number % 2:
            change(held - {task}, store.forget, user=user)
        elif work == "rolling back" and number % 2:
            change(exported, store.load, backup, replace=True)


def inspect(folder, allowed, pipe):
    with opened(folder) as store:
        held = tasks_in(store)
        asked = random.sample(store.examples(), min(5, len(held)))
        recalled = (Learner(store).recall(x.task, user=x.user).examples for x in asked)
        found = [x.id for own in recalled for x in own] == [x.id for x in asked]
    pipe.send("whole" if held in allowed and found else "lost a lesson")


def kill_and_inspect(folder, work, name, seconds):
    ours, theirs = processes.Pipe()
    process = processes.Process(target=victim, args=(folder, work, name, theirs))
    process.start()
    theirs.close()
    allowed, deadline = ours.recv(), time.monotonic() + seconds
    while ours.poll(max(0, deadline - time.monotonic())) and time.monotonic() < deadline:
        allowed = ours.recv()
    process.kill()
    process.join()
    try:
        while True:
            allowed = ours.recv()
    except (EOFError, OSError):
        pass
    ours, theirs = processes.Pipe()
    process = processes.Process(target=inspect, args=(folder, allowed, theirs))
    process.start()
    process.join()
    return ours.recv() if process.exitcode == 0 else "unopenable"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=300)
    logging.disable(logging.WARNING)  # each rebuilt index would say so
    dice, outcomes = random.Random(0), Counter()
    with tempfile.TemporaryDirectory() as root:
        for number in range(parser.parse_args().kills):
            folder, work = Path(root, str(number // 30), "store"), WORK[number % len(WORK)]
            outcomes[work, kill_and_inspect(folder, work, number, dice.uniform(0, 0.6))] += 1
    for (work, outcome), kills in outcomes.items():
        print(f"Killed while {work}: {outcome} after {kills} kills")
    raise SystemExit(any(outcome != "whole" for _, outcome in outcomes))
