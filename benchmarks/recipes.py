"""A recipe's first attempt against its whole loop, and the share of prompt tokens that were cached.

Finished tasks are kept in OUT, so the same command resumes, or prints the figures again.
"""

import argparse
import csv
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from statistics import fmean

from langchain_core.callbacks import UsageMetadataCallbackHandler

from langgraph_reflexion.cli.tasks.files import read_tasks
from langgraph_reflexion.experiments.batch import as_tasks
from langgraph_reflexion.graphs import recipes
from langgraph_reflexion.graphs.recipes.acronym import misfit
from langgraph_reflexion.graphs.recipes.alfworld import find_games
from langgraph_reflexion.models import load_model
from langgraph_reflexion.nodes import Attempt, PythonTests


def titles(path):
    with path.open(encoding="utf-8") as file:
        return [row["Title"] for row in csv.DictReader(file, delimiter="\t")]


def passed(task, attempt):
    return attempt["passed"]


def hidden_tests(task, attempt):
    graded = Attempt(task=task.text, answer=attempt["answer"], data=task.data)
    return PythonTests(key="hidden_tests")(graded).value == 1


def letters_fit(task, attempt):
    return not misfit(attempt["answer"], task.text)


def score(name):
    return lambda task, attempt: sum(
        x["value"] or 0 for x in attempt["scores"] if x["name"] == name
    )


QA = {"exact": passed, "F1": score("exact_match")}
# For each: the recipe, how its data is read, and what is measured of an attempt.
BENCHMARKS = {
    "code": (recipes.create_code, read_tasks, {"hidden tests": hidden_tests, "own tests": passed}),
    "qa": (recipes.create_qa, read_tasks, QA),
    "react": (partial(recipes.create_qa, react=True), read_tasks, QA),
    "alfworld": (recipes.create_alfworld, find_games, {"won": passed}),
    "acronym": (
        recipes.create_acronym,
        titles,
        {"letters fit": letters_fit, "judge": score("acronym"), "passed": passed},
    ),
    "translate": (
        recipes.create_translate,
        read_tasks,
        {"in the language": score("language"), "all checks": passed},
    ),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("benchmark", choices=BENCHMARKS)
parser.add_argument("data", type=Path)
parser.add_argument("out", type=Path)
parser.add_argument("--model", default="local")
parser.add_argument("--tasks", default=":", help="a Python slice of the data, such as 0:160:8")
parser.add_argument("--max-attempts", type=int, default=3)
parser.add_argument("--concurrency", type=int, default=1)
parser.add_argument("--max-steps", type=int, help="for react and alfworld")
options = parser.parse_args()

recipe, read, measures = BENCHMARKS[options.benchmark]
chosen = slice(*(int(bound) if bound else None for bound in options.tasks.split(":")))
tasks = as_tasks(read(options.data)[chosen])
options.out.touch()
rows = {row["id"]: row for row in map(json.loads, options.out.read_bytes().splitlines())}
writing = threading.Lock()


def run(graph, task):
    meter = UsageMetadataCallbackHandler()
    try:
        result = graph.invoke(task.input, {"callbacks": [meter]})["reflexion"]
    except Exception as error:
        result = task.failed(error)
    marks = [{name: m(task, x) for name, m in measures.items()} for x in result["attempts"]]
    cached = sum(
        x["input_token_details"].get("cache_read", 0) for x in meter.usage_metadata.values()
    )
    rows[task.id] = {"id": task.id, "marks": marks, "cached": cached, "result": result}
    with writing, options.out.open("a", encoding="utf-8") as out:
        print(json.dumps(rows[task.id]), file=out)
        print(task.id, marks, result["error"] or "", flush=True)


if waiting := [task for task in tasks if task.id not in rows]:
    steps = {"max_steps": options.max_steps} if options.max_steps else {}
    model = load_model(options.model, timeout=3600)
    graph = recipe(model, max_attempts=options.max_attempts, **steps)
    with ThreadPoolExecutor(options.concurrency) as pool:
        list(pool.map(partial(run, graph), waiting))

done = [rows[task.id] for task in tasks]
for name in measures:
    first = sum(row["marks"][0][name] for row in done if row["marks"])
    final = sum(row["marks"][row["result"]["best"] - 1][name] for row in done if row["marks"])
    print(f"{name}: {first:.3g} at the first attempt, {final:.3g} with the loop, of {len(done)}")
    for number in range(options.max_attempts):
        if marks := [row["marks"][number][name] for row in done if row["marks"][number:]]:
            print(f"  attempt {number + 1}: mean {fmean(marks):.2f} of {len(marks)}")
prompts = sum(row["result"]["usage"]["input_tokens"] for row in done)
cached = sum(row["cached"] for row in done)
print(f"cached: {cached / max(prompts, 1):.0%} of {prompts:,} prompt tokens")
