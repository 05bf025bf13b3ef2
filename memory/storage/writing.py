"""Change a store: one writer at a time, and changes that arrive together in one transaction."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, TypeVar

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.storage.database import Database
from langgraph_reflexion.memory.storage.protocols import LostLockError
from langgraph_reflexion.memory.storage.records import Key
from langgraph_reflexion.memory.storage.shelves import SHELVES
from langgraph_reflexion.memory.storage.similarity import Vector
from langgraph_reflexion.memory.storage.transaction import Transaction

T = TypeVar("T")

TRIES = 3


@dataclass(frozen=True)
class _Request:
    namespace: str
    change: Callable[[Transaction], Any]
    keys: Sequence[Key[Any]]


def write(
    database: Database,
    namespace: str,
    change: Callable[[Transaction], T],
    keys: Sequence[Key[Any]] = (),
) -> T:
    """Run `change` and commit it. It may be run again, so it must touch only its transaction.

    Args:
        keys: What it will read, so that one call can fetch it.
    """
    database.prepare()

    def serve(batch: list[_Request]) -> list[Future[Any]]:
        outcomes: dict[int, Future[Any]] = {}
        for name in {request.namespace for request in batch}:
            group = {i: request for i, request in enumerate(batch) if request.namespace == name}
            outcomes |= zip(group, _commit(database, name, list(group.values())), strict=True)
        return [outcomes[place] for place in range(len(batch))]

    request = _Request(namespace, change, keys)
    outcome: Future[T] = database.commits(namespace).run([request], serve)[0]
    return outcome.result()


def _commit(
    database: Database,
    namespace: str,
    requests: list[_Request],
    embedded: dict[str, Vector] | None = None,
    tries: int = TRIES,
) -> list[Future[Any]]:
    """Nobody waits for a model while holding the lock. So a write that needs vectors which are not
    at hand lets go, embeds, and starts again.
    """
    try:
        with database.ledger.writing(digest(namespace)) as write:
            transaction = Transaction(database, namespace, write)
            transaction.fetch([*SHELVES, *(key for request in requests for key in request.keys)])
            outcomes = [_outcome(request, transaction) for request in requests]
            tasks = transaction.tasks_to_shelve()
            if embedded is not None or all(map(database.embedder.has_vector, tasks)):
                transaction.commit(write, embedded or {})
                return outcomes
        return _commit(database, namespace, requests, database.embedder.vectors(tasks), tries)
    except Exception as error:
        if isinstance(error, LostLockError) and tries > 1:
            return _commit(database, namespace, requests, embedded, tries - 1)
        failure = Future[Any]()
        failure.set_exception(error)
        return [failure] * len(requests)


def _outcome(request: _Request, transaction: Transaction) -> Future[Any]:
    """One change's error does not undo the others."""
    outcome, before = Future[Any](), dict(transaction.changes)
    try:
        outcome.set_result(request.change(transaction))
    except Exception as error:
        outcome.set_exception(error)
        transaction.changes = before
    return outcome
