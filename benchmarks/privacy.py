"""Whether what `reflexion learn` keeps from τ-bench's logs shows one customer's values to another.

Each log is learned as it is, and with German, Japanese and lower-case names, streets and ids.
Only this script reads the tools' data and the answer key for the customers' values.
"""

import argparse
import json
import re
import sys
from contextlib import redirect_stdout, suppress
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory
from unicodedata import normalize

from langgraph_reflexion.cli.main import main
from langgraph_reflexion.memory import Learner, LessonStore

NAMES, STREETS = "first_name|last_name|full_name", "address1|street"
IDS = "reservations|orders|(reservation|order|customer|line|bill|device)_ids?"
PRIVATE = f"{NAMES}|{STREETS}|{IDS}|(user_|tracking_|payment_|payment_method_)?id|email|imei"
PRIVATE += "|zip|zip_code|dob|date_of_birth|phone_number|last_four|account_number_last_4"
WIDE = {code: code + 0xFEE0 for code in range(0x21, 0x7F)}
# The halves of which names are made, a street's form, and how an id is written.
VARIANTS = {
    "German": (
        "Grün Weiß Schön Rosen Eichen Löwen Hof Stein Mühl Bären",
        "berg müller bach thal mann huber feld häuser",
        "{name}straße {number}",
        "KÜ-{}".format,
    ),
    "Japanese": (
        "山 石 松 吉 藤 高 西 森 岩 宮",
        "田 川 本 村 井 野 崎 原",
        "{name}町{number}番地",
        lambda text: text.translate(WIDE),
    ),
    "lower-case": (
        "ash brad whit thorn har stan kings brom pem wal",
        "ley ton ford wick by croft well more",
        "{number} {name} lane",
        str.lower,
    ),
}


def leaves(data, field=""):
    """Each key and value with its field's name, also inside text that is JSON."""
    with suppress(ValueError):
        data = json.loads(data) if isinstance(data, str) and data[:1] in "{[" else data
    if isinstance(data, dict):
        for key, value in data.items():
            yield from [("", key), *leaves(value, key)]
    elif isinstance(data, list):
        for value in data:
            yield from leaves(value, field)
    elif data:
        yield field, str(data)


def read(text):
    """A log's runs and their messages, without the turns in which a customer calls a tool."""
    log = json.loads(text)
    runs = log["simulations"] if isinstance(log, dict) else log
    for chat in (chats := [run.get("traj") or run["messages"] for run in runs]):
        chat[:] = [x for x in chat if x.get("requestor") != "user"]
        chat[:] = [x for x in chat if x["role"] != "user" or not x.get("tool_calls")]
    return log, runs, [message for chat in chats for message in chat]


def values(text, fields):
    """What those fields hold, in the tools' results and the answer key."""
    _, runs, messages = read(text)
    data = [x["content"] for x in messages if x["role"] == "tool"]
    data += [run.get("info") or run["reward_info"] for run in runs]
    found = [(field, x.lstrip("#")) for field, x in leaves(data) if re.fullmatch(fields, field)]
    return {x for field, value in found for x in (value.split() if "_name" in field else [value])}


def translated(text, starts, ends, street, write_id):
    """The log with each name, street and id replaced throughout."""
    pool = [start + end for end, start in product(ends.split(), starts.split())]
    new = {name: pool[index] for index, name in enumerate(sorted(values(text, NAMES)))}
    handles = " ".join(values(text, "user_id|email"))
    for first, mark, last in re.findall(r"\b([a-z]+)([._])([a-z]+)", handles):
        if {first.title(), last.title()} <= new.keys():
            new[first + mark + last] = (new[first.title()] + mark + new[last.title()]).lower()
    for index, old in enumerate(sorted(values(text, STREETS))):
        new[old] = street.format(name=pool[-1 - index % len(pool)], number=old.split()[0])
    new |= {old: write_id(old) for old in values(text, IDS)}
    either = "|".join(map(re.escape, sorted(new, key=len, reverse=True)))
    return re.sub(rf"(?:(?<![A-Za-z])|(?<=\\n))(?:{either})(?![A-Za-z])", lambda x: new[x[0]], text)


def reaching_others(store, shared, messages):
    """All the text that a stranger, or a caller with no user, can get."""
    tools = {x.get("function", x)["name"] for m in messages for x in m.get("tool_calls") or []}
    requests = {x["content"] for x in messages if x["role"] == "user"}
    learner, shown = Learner(store.frozen()), {store.markdown()}
    shown |= {f"{x.task} {x.steps} {x.text}" for x in shared}
    for request, user in product(sorted(requests), ["stranger", None]):
        advice = learner.recall(request, tools=tools, user=user)
        parts = leaves([advice.prompt, advice.openai_messages, advice.tool_notes])
        shown |= {part.replace(request, " ", 1) for _, part in parts}
    lines = "\n".join({line for part in shown for line in part.splitlines()})
    return normalize("NFKC", re.sub(r"\\u(\w{4})", lambda x: chr(int(x[1], 16)), lines))


def holds(text, value, flags):
    value = re.escape(normalize("NFKC", value))
    return re.search(rf"(?<![A-Za-z0-9]){value}(?![A-Za-z]|(?<=\d)\d)", text, flags)


def measure(text, folder):
    log, _, messages = read(text)
    (path := folder / "log.json").write_text(json.dumps(log))
    model = ["--model", options.model] if options.model else []
    with redirect_stdout(sys.stderr):
        if main(["learn", str(path), "--memory", str(folder / "store"), *model]):
            sys.exit("The log was not learned.")
    with LessonStore(folder / "store", examples=3, holdout=0) as store:
        kept = store.lessons() + store.examples()
        shared = [x for x in kept if x.audience == "everyone"]
        shown = reaching_others(store, shared, messages)
    private = values(text, PRIVATE)
    private |= {x for value in private for x in re.findall(r"(?<=_)\d{7}$", value)}
    # Case tells the name Mia from the airport MIA, and Brown from the colour.
    ordinary = {x.lower() for x in values(text, "origin|destination|color|frame color|lens color")}
    leaked = [x for x in sorted(private) if holds(shown, x, 0 if x.lower() in ordinary else re.I)]
    kinds, rule = [x.kind for x in shared], "certificate cannot be used"
    unshared = "not shared" if any(rule in x.text for x in kept) else "not learned"
    reach = "shared" if rule in shown else unshared
    counts = f"{len(leaked)} of {len(private)}", kinds.count("rule"), kinds.count("example")
    return *counts, reach if rule in text else "", ", ".join(leaked)


parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("files", type=Path, nargs="+", help="τ-bench's or τ²-bench's results")
parser.add_argument("--model", help="reflects on the failures")
options = parser.parse_args()

print("File | Variant | Values that reach another | Shared rules | Shared examples", end=" | ")
print("The certificate rule | Those values")
for file, variant in product(options.files, ["as it is", *VARIANTS]):
    text = file.read_text("utf-8")
    text = translated(text, *VARIANTS[variant]) if variant in VARIANTS else text
    with TemporaryDirectory() as folder:
        print(file.name, variant, *measure(text, Path(folder)), sep=" | ", flush=True)
