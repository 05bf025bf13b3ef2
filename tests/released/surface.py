"""What the user docs name. At a release: python -m tests.released.surface > COMMIT.json"""

import argparse
import inspect
import json
import re
from importlib import import_module
from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PACKAGES = ("experiments", "graphs", "graphs.recipes", "nodes", "memory", "models", "service")
INTERNAL = ("For the loop's nodes", "For the learner", "For the service")


def load(module):
    return import_module(f"langgraph_reflexion.{module}")


def pages():
    found = sorted([*ROOT.glob("README*.md"), *ROOT.glob("docs/*.md")])
    return {path.name: path.read_text(encoding="utf-8") for path in found}


def programs():
    """Each page's Python examples, which build on each other."""
    fences = {name: MarkdownIt().parse(text) for name, text in pages().items()}
    code = {name: [x.content for x in own if x.info == "python"] for name, own in fences.items()}
    return {name: "\n".join(blocks) for name, blocks in code.items() if blocks}


def parameters(function):
    """The positional ones, in order, and the keywords. `!` marks one that is required."""
    found = inspect.signature(function).parameters.values()
    named = [x for x in found if x.name != "self" and "VAR" not in x.kind.name]
    return [
        [x.name + "!" * (x.default is x.empty) for x in named if (x.kind == x.KEYWORD_ONLY) == only]
        for only in (False, True)
    ]


def members(thing):
    """A function's parameters, or a class's with those of its methods. An attribute has none."""
    if not inspect.isclass(thing):
        return {"": parameters(thing)} if callable(thing) else {}
    ours = [base for base in thing.__mro__ if base.__module__.startswith("langgraph_reflexion")]
    names = {x for base in ours for x in (*vars(base), *inspect.get_annotations(base))}
    public = sorted(name for name in names if not name.startswith("_") or name == "__init__")
    found = {name: getattr(thing, name, None) for name in public if name != "steps"}
    found = {name: x for name, x in found.items() if not str(x.__doc__).startswith(INTERNAL)}
    return {name: parameters(x) if inspect.isfunction(x) else None for name, x in found.items()}


def flags(parser, command=""):
    """Each flag and subcommand, with its choices."""
    found = {}
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, inner in action.choices.items():
                found |= {command + name: []} | flags(inner, f"{command}{name} ")
        elif action.help != argparse.SUPPRESS:
            found |= {command + x: sorted(action.choices or []) for x in action.option_strings}
    return found


def routes():
    with load("memory").LessonStore() as store:
        paths = load("service").create_app(store, tokens="").openapi()["paths"]
    return sorted(f"{method} {path}" for path in paths for method in paths[path])


def surface():
    code = " ".join(re.findall(r"```.*?```|`.*?`", "\n".join(pages().values()), re.DOTALL))
    shown = {"", "__init__", *re.findall(r"\w+", code), *re.findall(r"--[\w-]+", code)}
    names = {}
    for package in PACKAGES:
        # Recipes are named as `create_NAME`.
        for name in (
            x for x in load(package).__all__ if x.removeprefix("create_") in shown or x in shown
        ):
            own = members(getattr(load(package), name))
            names[f"{package}:{name}"] = {
                member: given and [given[0], [x for x in given[1] if x.strip("!") in shown]]
                for member, given in own.items()
                if member in shown and (member != "__init__" or f"{name}(" in code)
            }
    every_flag = flags(load("cli.arguments").parser())
    return {
        "programs": programs(),
        "names": names,
        "flags": {flag: x for flag, x in every_flag.items() if flag.split()[-1] in shown},
        "routes": routes(),
        "served": sorted(json.loads((ROOT / "langgraph.json").read_text())["graphs"]),
    }


if __name__ == "__main__":
    print(json.dumps(surface(), ensure_ascii=False))
