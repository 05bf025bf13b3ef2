"""Pairs of remarks by two people: what is lost, what agrees, and what a person is shown."""

import argparse
import json
from collections import Counter, defaultdict
from pathlib import Path

from langgraph_reflexion.memory import Learner, LessonStore

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", help="compares each remark with its nearest")
model, counts = parser.parse_args().model, defaultdict(Counter)

with LessonStore(holdout=0) as stores:
    for number, line in enumerate(Path(__file__).with_suffix(".jsonl").read_bytes().splitlines()):
        pair, store = json.loads(line), stores.scoped(str(number))
        for user in ("older", "newer"):
            chat = ["Can you help me with my order?", ("ai", f"Yes, {user}.")]
            Learner(store, model).learn(chat, feedback=pair[user], user=user, by=user)
        kept = [lesson for lesson in store.lessons() if lesson.reach != "nothing"]
        counts[pair["relation"]].update(
            pairs=1,
            lost=2 - len(kept),
            agreed=any(lesson.copies for lesson in kept),
            shown_as_a_conflict=bool(store.conflicts()),
            only_the_newer_recalled=len(store.recall(chat[0])) == 1,
        )
for relation, own in counts.items():
    print(relation, dict(own))
