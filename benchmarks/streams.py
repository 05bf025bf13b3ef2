"""What memory gains on a stream of tasks, from empty, against no memory and nearest examples.

Each arm runs through `reflexion compare` and keeps its results in OUT, so the command resumes.
"""

import argparse
import json
import random
import re
import sys
from pathlib import Path

from langgraph_reflexion.cli.main import main
from langgraph_reflexion.experiments import Comparison
from langgraph_reflexion.experiments.display.wording import arms_table, differences_table

RUFF = f"ruff check --quiet --config {Path(__file__).parents[1] / 'examples/ruff.toml'} {{file}}"
CORRECTED = ["--reveal", "--max-attempts", "1"]


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def look_alikes(messages):
    """Those of the first 16 queues, by name, about topping up and transfers."""
    queues = sorted({x["answer"] for x in messages if re.search("top_up|transfer", x["answer"])})
    return [message for message in messages if message["answer"] in queues[:16]]


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("stream", choices=("geo-corrected", "geo-retried", "banking", "mbpp"))
parser.add_argument("data", type=Path, help="the folder with the data sets")
parser.add_argument("out", type=Path, help="a folder")
parser.add_argument("--model", default="local")
parser.add_argument("--tasks", help="a Python slice, in place of the reported tasks")
parser.add_argument("--arms", help="some of the stream's arms")
options = parser.parse_args()

sql = ["--recipe", "sql", "--database", str(options.data / "geography.sql")]
file, chosen, arms, flags = {
    "geo-corrected": ("geography", "400:500", "single,nearest,refine+memory", sql + CORRECTED),
    "geo-retried": ("geography", "500:540", "refine,refine+memory", sql),
    "banking": (
        "banking77",
        "0:200",
        "single,nearest,refine+memory",
        ["--recipe", "classify", *CORRECTED],
    ),
    "mbpp": (
        "mbpp",
        "0:30",
        "refine,refine+memory",
        ["--recipe", "code", "--check", RUFF, "--patience", "1"],
    ),
}[options.stream]
tasks = read(options.data / f"{file}.jsonl")
if options.stream == "banking":
    random.Random(0).shuffle(tasks := look_alikes(tasks))
tasks = tasks[slice(*map(int, (options.tasks or chosen).split(":")))]
options.out.mkdir(parents=True, exist_ok=True)

results = {}
for arm in (options.arms or arms).split(","):
    given, out = options.out / f"{arm}.tasks.jsonl", options.out / f"{arm}.jsonl"
    given.write_text("".join(json.dumps(task) + "\n" for task in tasks), encoding="utf-8")
    command = ["compare", "--tasks", given, "--model", options.model, "--arms", arm, "--out", out]
    if status := main([*map(str, command), *flags]):
        sys.exit(status)
    results[arm] = [result for result in read(out) if result["arm"] == arm][: len(tasks)]

parts = {"All tasks": range(len(tasks)), "The second half": range(len(tasks) // 2, len(tasks))}
if templates := [task["template"] for task in tasks if "template" in task]:
    parts["A new template"] = [i for i, x in enumerate(templates) if x not in templates[:i]]
for title, places in parts.items():
    found = Comparison({arm: [own[i] for i in places] for arm, own in results.items()}, {}, {})
    print(f"\n{title}: {len(places)}")
    for row in [*arms_table(found.summary), *differences_table(found.summary)]:
        print(f"| {' | '.join(row)} |")
