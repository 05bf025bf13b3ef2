"""Replace all of a namespace's records, in more writes than one transaction can hold.

The new records are staged first. One row then says that a restore is under way, and whoever sees
that row finishes it before reading anything else. So a kill leaves the old records or the new.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from langgraph_reflexion.memory.chroma.transaction import Transaction
from langgraph_reflexion.memory.records import Key, Record, StoredLesson, key_named

IN_EACH = 25


@dataclass(frozen=True, kw_only=True)
class Staged(Record):
    records: dict[str, dict[str, Any]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Restoring(Record):
    staged: int = 0


RESTORING = Key("restoring", Restoring)


def stage(records: Sequence[tuple[Key[Record], Record]], transaction: Transaction) -> None:
    for record in (record for _, record in records if isinstance(record, StoredLesson)):
        if record.reach == "similar tasks":  # so that a failure here changes nothing
            transaction.embed(record.task or "")
    drop_staged(transaction)
    groups = [records[start : start + IN_EACH] for start in range(0, len(records), IN_EACH)]
    for number, group in enumerate(groups):
        transaction.put(_key(number), Staged(records={key.name: x.plain() for key, x in group}))
    transaction.put(RESTORING, Restoring(staged=len(groups)))  # changes are written in this order


def finish(transaction: Transaction) -> None:
    staged = [_key(number) for number in range(transaction[RESTORING].staged)]
    transaction.fetch(staged)
    new = {
        key_named(name): key_named(name).kind(**fields)
        for key in staged
        for name, fields in transaction[key].records.items()
    }
    transaction.fetch(keys := [*transaction.keys(), *new])
    for key in keys:
        transaction.put(key, new.get(key))
    transaction.put(RESTORING, None)  # rows are removed last, and in this order
    drop_staged(transaction)


def drop_staged(transaction: Transaction) -> None:
    """Also what a kill left before its restore had begun."""
    for name in transaction.names():
        if name.startswith("staged/"):
            transaction.put(Key(name, Staged), None)


def _key(number: int) -> Key[Staged]:
    return Key(f"staged/{number}", Staged)
