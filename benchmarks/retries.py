"""Whether retries pay: `compare` on public tasks, with up to four attempts.

Finished runs are kept in OUT, so the same command resumes, adds arms, or prints the figures again.
"""

import argparse
from itertools import chain
from pathlib import Path

from langgraph_reflexion.cli.tasks.files import read_tasks
from langgraph_reflexion.graphs import Comparison, compare, recipes
from langgraph_reflexion.models.meter import tokens
from langgraph_reflexion.models.names import load_model


def programs(data, tuning):
    """HumanEval and MBPP by turns, so that any first part has both."""
    sets = (read_tasks(data / name)[tuning::3] for name in ("HumanEval.jsonl.gz", "mbpp.jsonl"))
    return list(chain(*zip(*sets, strict=False)))[:100]


def questions(data, tuning):
    tuned_on = {*range(12), 17, 18, 23, 27, 32, 34, 35, 36, *range(60, 100)}
    tasks = enumerate(read_tasks(data / "hotpotqa.json"))
    return [task for place, task in tasks if (place in tuned_on) == tuning]


def questions_without_references(data, tuning):
    return [{"hidden_answer": task.pop("answer"), **task} for task in questions(data, tuning)]


EVERY_WAY = "single,resample,refine,reflexion,search"
# For each: the recipe, its tasks, the arms, and further options.
BENCHMARKS = {
    "code": (recipes.create_code, programs, EVERY_WAY, {}),
    "qa-told": (recipes.create_qa, questions, EVERY_WAY, {}),
    "qa-hidden": (
        recipes.create_qa,
        questions_without_references,
        "single,search",
        {"candidates": 4},
    ),
}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("benchmark", choices=BENCHMARKS)
parser.add_argument("data", type=Path, help="the folder with the data sets")
parser.add_argument("out", type=Path)
parser.add_argument("--model", default="local:granite-int8")
parser.add_argument("--arms")
parser.add_argument("--concurrency", type=int, default=1, help="set REFLEXION_PARALLEL too")
parser.add_argument("--limit", type=int)
parser.add_argument("--tuning", action="store_true", help="other tasks than those reported")
options = parser.parse_args()


def solved(result):
    return result.get("hidden", result)["passed"]


def show(arm, result):
    print(result["task_id"], arm, len(result["attempts"]), solved(result), flush=True)


recipe, read, arms, more = BENCHMARKS[options.benchmark]
found = compare(
    load_model(options.model, timeout=3600),
    [],
    read(options.data, options.tuning)[: options.limit],
    recipe=recipe,
    arms=options.arms or arms,
    concurrency=options.concurrency,
    out=options.out,
    on_result=show,
    max_attempts=4,
    **more,
)
print("| Arm | Passed its checks | Solved | Points over one attempt | Tokens |")
for arm, results in found.results.items():
    gain = ""
    for pair in Comparison({"single": found.results["single"], arm: results}, {}, {}).summary[
        "differences"
    ]:
        rate = pair.get("hidden_pass_rate", pair["pass_rate"])
        gain = "{:+.0f} ({:+.0f} to {:+.0f})".format(
            *(100 * rate[x] for x in ("value", "low", "high"))
        )
    passed, spent = sum(x["passed"] for x in results), sum(tokens(x["usage"]) for x in results)
    print(
        f"| {arm} | {passed} | {sum(map(solved, results))} of {len(results)} | {gain} | {spent:,} |"
    )
