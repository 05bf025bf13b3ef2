"""How many of the lessons that a situation needs are recalled, in the default budget.

The lessons and situations are model-written and model-labelled. Each agent has its own namespace.
"""

import argparse
import json
from collections import Counter
from pathlib import Path

from langgraph_reflexion.memory import Learner, LessonStore

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("set", nargs="?", choices=["tuning", "reported"], default="reported")
parser.add_argument("--k", type=int, help="in place of the default")
options = parser.parse_args()


def rows(name):
    path = Path(__file__).with_suffix("") / f"{options.set}-{name}.jsonl"
    return list(map(json.loads, path.read_bytes().splitlines()))


found, needed, sent = Counter(), Counter(), []
with LessonStore(holdout=0, **({"k": options.k} if options.k else {})) as store:
    # With no `tool`, which would send a lesson to every situation of an agent that has the tool.
    ids = {
        x["id"]: store.scoped(x["agent"]).add(x["text"], task=x["task"]).id for x in rows("lessons")
    }
    for situation in rows("situations"):
        chat = situation["messages"]
        recalled = {x.id for x in Learner(store.scoped(situation["agent"])).recall(chat).lessons}
        sent.append(len(recalled))
        kind = "errors" if chat[-1]["role"] == "tool" else "chats" if chat[1:] else "requests"
        is_chinese = any("\u4e00" <= x <= "\u9fff" for x in str(chat))
        for group in ("all", kind, *["Chinese"] * is_chinese):
            needed[group] += len(situation["needed"])
            found[group] += sum(ids[id] in recalled for id in situation["needed"])
for group in needed:
    print(f"{group}: {found[group]} of {needed[group]} ({found[group] / needed[group]:.0%})")
print(f"Lessons sent, on average: {sum(sent) / len(sent):.1f}")
