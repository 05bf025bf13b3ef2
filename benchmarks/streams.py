"""What memory gains on a stream of tasks, from empty, against no memory and nearest examples.

Each arm runs through `reflexion compare` and keeps its results in OUT, so the command resumes.
Further flags, such as --from-memory 0.95, go to `compare`.
"""

import argparse
import json
import random
import re
import sys
from pathlib import Path

from langgraph_reflexion.cli.main import main
from langgraph_reflexion.experiments import Comparison
from langgraph_reflexion.experiments.wording import arms_table, differences_table

RUFF = f"ruff check --quiet --config {Path(__file__).parents[1] / 'examples/ruff.toml'} {{file}}"
CORRECTED = ["--reveal", "--max-attempts", "1"]


def read(path):
    return [json.loads(line) for line in path.read_bytes().splitlines()]


def look_alikes(messages):
    """Those of the first 16 queues, by name, about topping up and transfers."""
    queues = sorted({x["answer"] for x in messages if re.search("top_up|transfer", x["answer"])})
    return [message for message in messages if message["answer"] in queues[:16]]


RIVALS, RETRIED = "single,nearest,refine+memory", "refine,refine+memory"
SQL, LABELLED = ["--recipe", "sql"], ["--recipe", "classify", *CORRECTED]
# For each: its file, the reported tasks, the arms, and the flags.
STREAMS = {
    "geo-corrected": ("geography", "400:550", RIVALS, SQL + CORRECTED),
    "geo-retried": ("geography", "500:540", RETRIED, SQL),
    "banking": ("banking77", "0:200", RIVALS, LABELLED),
    "banking77": ("banking77", "1000:1300", RIVALS, LABELLED),
    "clinc150": ("clinc150", "0:300", RIVALS, LABELLED),
    "mbpp": ("mbpp", "0:30", RETRIED, ["--recipe", "code", "--check", RUFF, "--patience", "1"]),
}

parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
parser.add_argument("stream", choices=STREAMS)
parser.add_argument("data", type=Path, help="the folder with the data sets")
parser.add_argument("out", type=Path, help="a folder")
parser.add_argument("--model", default="local")
parser.add_argument("--tasks", help="a Python slice, in place of the reported tasks")
parser.add_argument("--arms", help="some of the stream's arms")
options, further = parser.parse_known_args()

file, chosen, arms, flags = STREAMS[options.stream]
if file == "geography":
    further += ["--database", str(options.data / "geography.sql")]
tasks = read(options.data / f"{file}.jsonl")
if options.stream == "banking":
    tasks = look_alikes(tasks)
if "classify" in flags:
    random.Random(0).shuffle(tasks)
tasks = tasks[slice(*map(int, (options.tasks or chosen).split(":")))]
options.out.mkdir(parents=True, exist_ok=True)

results = {}
for arm in (options.arms or arms).split(","):
    given, out = options.out / f"{arm}.tasks.jsonl", options.out / f"{arm}.jsonl"
    given.write_text("".join(json.dumps(task) + "\n" for task in tasks), encoding="utf-8")
    command = ["compare", "--tasks", given, "--model", options.model, "--arms", arm, "--out", out]
    if status := main([*map(str, command), *flags, *further]):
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
