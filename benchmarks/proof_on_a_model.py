"""One stream on a real model, with a rule that it learns and a useless one that is planted.

The questions capitalise names that the database has in lower case. Finished tasks are kept in OUT.
"""

import argparse
import json
import random
from itertools import cycle, product
from pathlib import Path

from langgraph_reflexion.cli.main import main
from langgraph_reflexion.memory import LessonStore

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("out", type=Path, help="a folder")
parser.add_argument("--model", default="local")
parser.add_argument("--tasks", type=int, default=240, help="up to 300")
options = parser.parse_args()

colours = ["Red", "Blue", "Green", "Black", "White", "Grey", "Pink", "Brown", "Yellow", "Purple"]
things = "Scarf Glove Jacket Belt Sock Boot Hat Shirt Skirt Coat Apron Tie Sandal Vest Cap"
names = [" ".join(pair) for pair in product(colours, things.split())]
random.Random(0).shuffle(names)
questions = {"price": "What is the price of the {}?", "stock": "What is the stock of the {}?"}
first, second = (zip(names, cycle(x)) for x in (questions, reversed(questions)))
tasks = [
    {
        "task": questions[column].format(name),
        "answer": f"SELECT {column} FROM product WHERE name = '{name.lower()}'",
    }
    for name, column in [*first, *second][: options.tasks]
]
rows = ", ".join(f"('{name.lower()}', {n + 500}, {n})" for n, name in enumerate(names))

options.out.mkdir(parents=True, exist_ok=True)
database, given, out, memory = (
    options.out / name for name in ("shop.sql", "tasks.jsonl", "results.jsonl", "memory")
)
table = "CREATE TABLE product (name, price, stock);"
database.write_text(f"{table} INSERT INTO product VALUES {rows};")
given.write_text("".join(json.dumps(task) + "\n" for task in tasks))
with LessonStore(memory) as store:
    if not store.lessons():
        store.add("Believe in yourself.", trial=True)

flags = ["--recipe", "sql", "--strategy", "refine", "--max-attempts", "2", "--examples", "0"]
files = ["--database", database, "--tasks", given, "--out", out, "--memory", memory]
main(["run", "--model", options.model, *flags, *map(str, files)])
main(["lessons", "report", "--memory", str(memory), "--html", str(options.out / "report.html")])

results = [json.loads(line) for line in out.read_bytes().splitlines()]
for title, lacks in (("With everything", False), ("Without one lesson", True)):
    part = [x for x in results if ("withheld" in x["attempts"][0]) == lacks]
    first, last = sum(x["attempts"][0]["passed"] for x in part), sum(x["passed"] for x in part)
    print(f"{title}: {len(part)} tasks, {first} passed at once, {last} in the end")
for number, result in enumerate(results, 1):
    if any(lesson["status"] == "proven" for lesson in result["attempts"][0]["lessons"]):
        print(f"A lesson was proven by task {number - 1}.")
        break
