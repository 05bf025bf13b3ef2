"""What options name: the user's own, as `MODULE:NAME` or `FILE.py:NAME`, and the store."""

import inspect
import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache, partial
from importlib import import_module
from operator import attrgetter
from pathlib import Path
from typing import Any

from langgraph_reflexion.core.errors import InputError, describe
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.locations import is_server
from langgraph_reflexion.memory.proof.holdout import HOLDOUT
from langgraph_reflexion.models.names import load_embeddings, load_model
from langgraph_reflexion.models.wrappers import DeferredModel
from langgraph_reflexion.nodes.evaluators.grading import listed

EXAMPLES = 3


def load_object(flag: str, name: str) -> Any:
    """Import the object that a flag names."""
    module, _, attribute = name.rpartition(":")
    if not module or not attribute:
        raise InputError(f"{flag} is {name!r}. Use MODULE:NAME or FILE.py:NAME.")
    folders = [Path.cwd()]
    if module.endswith(".py"):
        if not (file := Path(module).expanduser().resolve()).is_file():
            raise InputError(f"{flag} {name}: there is no file {module}.")
        folders, module = [file.parent, *folders], file.stem
    sys.path[:0] = map(str, folders)
    try:
        return attrgetter(attribute)(import_module(module))
    except Exception as error:
        raise InputError(f"Cannot load {flag} {name}. {describe(error)}") from error


def agent_named(name: str) -> Any:
    """Load `--agent`. As in langgraph.json, a function with no arguments builds the agent."""
    agent = load_object("--agent", name)
    if not inspect.isfunction(agent) or inspect.signature(agent).parameters:
        return agent
    try:
        return agent()
    except Exception as error:
        raise InputError(f"--agent {name} failed to build. {describe(error)}") from error


def evaluators_named(names: Sequence[str]) -> list[Any]:
    """Load each `--evaluator`, which may be a list of evaluators."""
    return [one for name in names for one in listed(load_object("--evaluator", name))]


def model_when_needed(name: str) -> DeferredModel:
    """A model that loads at its first call, so that a run which makes none downloads nothing."""
    load = cache(partial(load_model, name))
    if not name.startswith("local"):
        load()  # a missing key is found now
    return DeferredModel(load, embedded=name.startswith("local"))


def exists(location: str) -> bool:
    return is_server(location) or Path(location).expanduser().exists()


def require(location: str) -> None:
    if not exists(location):
        raise InputError(f"There is no lesson store at {location}. Name one with --memory.")


def open_store(
    location: str | None, options: Namespace, examples: int = 0, holdout: float = HOLDOUT
) -> LessonStore:
    """`examples` and `holdout` apply where the options name none."""
    given = {name: value for name, value in vars(options).items() if value is not None}
    return LessonStore(
        location,
        ledger=given.get("ledger") if location else None,
        embeddings=load_embeddings(options.embeddings),
        namespace=options.namespace,
        k=given.get("k"),
        examples=given.get("examples", examples),
        holdout=given.get("holdout", holdout),
        control=given.get("control", 0.0),
        keep_runs=given.get("keep_runs", 0),
        approval=given.get("approval") or None,
        redact=load_object("--redact", given["redact"]) if "redact" in given else None,
    )


@contextmanager
def served_learner(options: Namespace) -> Iterator[Learner]:
    """Examples show one user's words to the next, so a service keeps them only when asked to."""
    with open_store(options.memory, options) as store:
        yield Learner(store.frozen() if options.frozen else store, options.model)
