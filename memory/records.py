"""What a namespace stores. Each record is one line of an export, so its fields are the format."""

from collections import Counter
from collections.abc import Hashable
from dataclasses import MISSING, dataclass, field, fields
from functools import cache, lru_cache
from typing import Annotated, Any, Generic, NamedTuple, TypeVar, cast

from pydantic import ConfigDict, Field

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.lesson import Lesson

Count = Annotated[int, Field(ge=0, strict=True)]
Id = Annotated[str, Field(pattern=r"^\w+$")]


@dataclass(frozen=True, kw_only=True)
class Record:
    __pydantic_config__ = ConfigDict(extra="forbid")

    def plain(self) -> dict[str, Any]:
        """As JSON, without the fields that have their default."""
        defaults = _defaults(cast(Hashable, type(self)))
        return {name: value for name, value in vars(self).items() if value != defaults[name]}


@dataclass(frozen=True, kw_only=True)
class Counts(Record):
    """Kept apart for each store that did the counting, so that a load adds nothing twice."""

    tallies: dict[Id, dict[str, Count]] = field(default_factory=dict)

    @property
    def total(self) -> Counter[str]:
        total = Counter[str]()
        for counts in self.tallies.values():
            total.update(counts)
        return total


@dataclass(frozen=True, kw_only=True)
class StoredLesson(Counts, Lesson):
    """It counts `uses` and `helped`, and for its own task `own_uses` and `own_misses`."""

    about: list[tuple[str, str]] = field(default_factory=list)
    """A reflection's mistakes, as check and key, if every failure in it had a key."""


@dataclass(frozen=True, kw_only=True)
class History(Counts):
    """Of one mistake. It counts the first attempts that `failed` by it."""

    task: str | None = None  # where it was first made
    task_id: str | None = None
    house: bool = False  # whether it was made on an unlike task too
    generation: Count = 0  # how many of its rules were retired and replaced
    refusals: Count = 0  # how often the model had no rule to offer
    pause: Count = 0  # how many times it must recur before the model is asked again


@dataclass(frozen=True, kw_only=True)
class Links(Record):
    """The live lessons of a task, or the house rules, each with its priority."""

    links: dict[Id, Annotated[float, Field(ge=0)]] = field(default_factory=dict)

    @property
    def ids(self) -> list[str]:
        return sorted(self.links, key=self.links.__getitem__)[::-1]


R_co = TypeVar("R_co", bound=Record, covariant=True)


class Key(NamedTuple, Generic[R_co]):
    name: str
    kind: type[R_co]


KINDS: dict[str, type[Record]] = {
    "lesson": StoredLesson,
    "check": Counts,
    "mistake": History,
    "task": Links,
    "house": Links,
    "run": Record,
    "seen": Links,
    "remarks": Links,
    "growth": Counts,
}
HOUSE = Key("house", Links)
REMARKS = Key("remarks", Links)  # people's points, by when they were last made
GROWTH = Key("growth", Counts)  # how many `records` were ever created
SEEN_BUCKETS, SEEN_IN_EACH = 2**14, 64


def key_named(name: str) -> Key[Record]:
    return Key(name, KINDS[name.partition("/")[0]])


def lesson_key(id: str) -> Key[StoredLesson]:
    return Key(f"lesson/{id}", StoredLesson)


@lru_cache(256)
def check_key(check: str | None) -> Key[Counts]:
    """It counts the first attempts that a check `graded` and `failed`. `None` is every check."""
    return Key(f"check/{digest(check)}", Counts)


def mistake_key(check: str | None, mistake: str) -> Key[History]:
    return Key(f"mistake/{digest(check, mistake)}", History)


def task_key(task_id: str) -> Key[Links]:
    return Key(f"task/{digest(task_id)}", Links)


def run_key(run_id: str) -> Key[Record]:
    """Format 1 had a record for each run that was learned from."""
    return Key(f"run/{digest(run_id)}", Record)


def seen_key(run_id: str) -> Key[Links]:
    """The latest things learned from, of this run and of others. Sharing bounds their number."""
    return Key(f"seen/{digest(int(digest(run_id), 16) % SEEN_BUCKETS)}", Links)


def rule_id(check: str, mistake: str, history: History) -> str:
    """Derived from the mistake, so that a mistake has one live rule."""
    return digest(check, mistake, history.generation)


@cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {
        x.name: x.default if x.default_factory is MISSING else x.default_factory()
        for x in fields(kind)
    }
