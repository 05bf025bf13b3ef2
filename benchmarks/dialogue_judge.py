"""The dialogue judge's rank correlation with people's ratings in FED.

Verdicts are kept in OUT, so the same command resumes, or prints the figures again.
"""

import argparse
import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean

from langchain_core.callbacks import get_usage_metadata_callback
from langchain_core.messages import AIMessage, HumanMessage
from scipy.stats import spearmanr

from langgraph_reflexion.graphs import ModelError
from langgraph_reflexion.graphs.recipes.dialogue import DIALOGUE_CRITERIA, DialogueRubric
from langgraph_reflexion.models import load_model
from langgraph_reflexion.nodes import Attempt

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--model", default="local")
parser.add_argument("--tasks", default="60:120", help="a Python slice of the shuffled responses")
parser.add_argument("--concurrency", type=int, default=1)
options = parser.parse_args()

rated = [row for row in json.loads(options.data.read_bytes()) if "response" in row]
random.Random(0).shuffle(rated)
chosen = range(len(rated))[slice(*(int(x) if x else None for x in options.tasks.split(":")))]
options.out.touch()
rows = {row["id"]: row for row in map(json.loads, options.out.read_bytes().splitlines())}
writing = threading.Lock()


def grade(judge, number):
    given = rated[number]
    people = fmean(mark for mark in given["annotations"]["Overall"] if not isinstance(mark, str))
    lines = f"{given['context']}\n{given['response']}".splitlines()
    spoken = (line.partition(": ") for line in lines)
    *turns, response = ((HumanMessage if who == "User" else AIMessage)(x) for who, _, x in spoken)
    with get_usage_metadata_callback() as meter:
        try:
            verdict = judge(Attempt(messages=turns, answer=response.text)).details
        except ModelError as error:
            verdict = {"total": None, "error": str(error)}
    usage = list(meter.usage_metadata.values())
    rows[number] = {"id": number, "people": people, **verdict, "usage": usage}
    with writing, options.out.open("a", encoding="utf-8") as out:
        print(json.dumps(rows[number]), file=out)
        print(f"judge {verdict['total']}/30, people {people:.1f}/4", flush=True)


if waiting := [number for number in chosen if number not in rows]:
    judge = DialogueRubric(DIALOGUE_CRITERIA, model=load_model(options.model, timeout=3600))
    with ThreadPoolExecutor(options.concurrency) as pool:
        list(pool.map(lambda number: grade(judge, number), waiting))

graded = [rows[number] for number in chosen if rows[number]["total"] is not None]
found = spearmanr([row["total"] for row in graded], [row["people"] for row in graded])
print(f"Spearman {found.statistic:.2f} (p = {found.pvalue:.2g}), {len(graded)} of {len(chosen)}")
calls = [call for row in graded for call in row["usage"]]
prompts = sum(call["input_tokens"] for call in calls)
cached = sum(call["input_token_details"].get("cache_read", 0) for call in calls)
print(f"cached: {cached / max(prompts, 1):.0%} of {prompts:,} prompt tokens")
