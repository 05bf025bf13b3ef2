"""What memory learns, with no model, from mended tool errors and from transient faults.

The cases are model-written and model-labelled. Judge a rule by reading it beside its truth.
"""

import argparse
import json
import re
from collections import Counter
from pathlib import Path

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_reflexion.memory import Learner, LessonStore

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("set", nargs="?", choices=["tuning", "reported"], default="reported")
path = Path(__file__).with_suffix("") / f"{parser.parse_args().set}.jsonl"


def chat(case):
    """The case's messages. A call with no status returned text and raised nothing."""
    yield HumanMessage(case["request"])
    for number, call in enumerate(case["calls"]):
        asked = {"id": str(number), "name": call["tool"], "args": call["arguments"]}
        yield AIMessage("", tool_calls=[asked])
        yield ToolMessage(
            call["result"],
            tool_call_id=asked["id"],
            name=call["tool"],
            status=call["status"] or "success",
        )
    yield AIMessage("Done.")


def holds(rule, value):
    """Whether the value stands in the rule, other than inside a longer Latin word or number."""
    return re.search(rf"(?<![a-z0-9]){re.escape(value)}(?![a-z0-9])", rule, re.I)


cases, taught, private = Counter(), Counter(), 0
with LessonStore(holdout=0) as stores:
    for number, line in enumerate(path.read_bytes().splitlines(), 1):
        case, store = json.loads(line), stores.scoped(str(number))
        Learner(store).learn(list(chat(case)), passed=True)
        rules = [lesson.text for lesson in store.lessons()]
        cases[case["teaches"]] += 1
        taught[case["teaches"]] += bool(rules)
        print(f"{number}. {case['kind']}, {case['language']}: {case['truth']}")
        for rule in rules:
            held = [value for value in case["private"] if holds(rule, value)]
            private += bool(held)
            print(f"    {rule}", *(f"[private: {value}]" for value in held))
print(f"Mended errors with a rule: {taught[True]} of {cases[True]}")
print(f"Rules that hold a private value: {private}")
print(f"Transient faults with a rule: {taught[False]} of {cases[False]}")
