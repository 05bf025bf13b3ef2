"""Change a store: one writer at a time, and changes that arrive together in one transaction."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.chroma.database import Database
from langgraph_reflexion.memory.chroma.index import Index
from langgraph_reflexion.memory.chroma.restore import RESTORING, finish
from langgraph_reflexion.memory.chroma.transaction import EXAMPLES, LESSONS, Transaction, shelf_of
from langgraph_reflexion.memory.chroma.turn import LapsedError
from langgraph_reflexion.memory.records import Key

T = TypeVar("T")

TRIES = 3


@dataclass(frozen=True)
class _Request:
    namespace: str
    change: Callable[[Transaction], Any]
    keys: Sequence[Key[Any]]


def read(database: Database, namespace: str, keys: Sequence[Key[Any]]) -> Transaction:
    """The records, with these at hand, once any restore under way is finished."""
    transaction = Transaction(database, namespace)
    transaction.fetch([RESTORING, *keys])
    if transaction.get(RESTORING):
        write(database, namespace, lambda _: None)
        return read(database, namespace, keys)
    return transaction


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
    if not database.header:  # so that an upgrade does not begin in the middle of a turn
        database.read([])

    def serve(batch: list[_Request]) -> list[Future[Any]]:
        outcomes: dict[int, Future[Any]] = {}
        for name in {request.namespace for request in batch}:
            group = {i: request for i, request in enumerate(batch) if request.namespace == name}
            outcomes |= zip(group, _commit(database, name, list(group.values())), strict=True)
        return [outcomes[place] for place in range(len(batch))]

    outcome: Future[T] = database.commits.run([_Request(namespace, change, keys)], serve)[0]
    return outcome.result()


def _commit(
    database: Database, namespace: str, requests: list[_Request], tries: int = TRIES
) -> list[Future[Any]]:
    outcomes = [Future[Any]() for _ in requests]
    try:
        with database.connection.turn(digest(namespace)):
            transaction = Transaction(database, namespace)
            wanted = (key for request in requests for key in request.keys)
            transaction.fetch([RESTORING, LESSONS, EXAMPLES, *wanted])
            for request, outcome in zip(requests, outcomes, strict=True):
                if transaction.get(RESTORING):
                    transaction = _restored(transaction)
                before = dict(transaction.changes)
                try:
                    outcome.set_result(request.change(transaction))
                except Exception as error:  # one change's error does not undo the others
                    outcome.set_exception(error)
                    transaction.changes = before
            transaction.commit()
    except Exception as error:
        if isinstance(error, LapsedError) and tries > 1:
            return _commit(database, namespace, requests, tries - 1)
        failure = Future[Any]()
        failure.set_exception(error)
        return [failure] * len(requests)
    return outcomes


def _restored(transaction: Transaction) -> Transaction:
    transaction.commit()
    finish(restoring := Transaction(transaction.database, transaction.namespace))
    restoring.commit()
    return Transaction(transaction.database, transaction.namespace)


def reembed(database: Database) -> int:
    """Build a new index beside the old one, then switch in one write. Returns the lesson count."""
    database.read([])
    header, old, total = database.header, database.index, 0
    assert header
    new, embedder = Index(database.connection, header.generation + 1), database.embedder
    old.drop_other_generations()  # an interrupted try may have left another model's vectors
    for namespace in database.namespaces():
        transaction = Transaction(database, namespace)
        lessons = transaction.all_lessons()
        total += len(lessons)
        for key in (LESSONS, EXAMPLES):
            for page in database.connection.pages([x for x in lessons if shelf_of(x) == key]):
                vectors = {x.id: embedder.embed(x.task or "").vector for x in page}
                new.add(transaction[key], vectors)
    replace(header, generation=new.generation, embeddings=embedder.name).save(database.ledger)
    new.drop_other_generations()
    return total
