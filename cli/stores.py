"""Open a store as the command's options say."""

from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from langgraph_reflexion.cli.objects import load_object
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.memory import Learner, LessonStore
from langgraph_reflexion.memory.locations import is_server
from langgraph_reflexion.memory.proof.holdout import HOLDOUT
from langgraph_reflexion.models.names import load_embeddings

EXAMPLES = 3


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
        examples=given.get("examples", examples),
        holdout=given.get("holdout", holdout),
        control=given.get("control", 0.0),
        approval=given.get("approval") or None,
        redact=load_object("--redact", given["redact"]) if "redact" in given else None,
    )


@contextmanager
def served_learner(options: Namespace) -> Iterator[Learner]:
    """Examples show one user's words to the next, so a service keeps them only when asked to."""
    with open_store(options.memory, options) as store:
        yield Learner(store.frozen() if options.frozen else store, options.model)
