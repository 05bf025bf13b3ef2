"""`LessonStore`, the public face of memory."""

import copy
import re
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.errors import InputError, StoreError
from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.memory.chroma import transfer, writing
from langgraph_reflexion.memory.chroma.database import Database, Location, connect
from langgraph_reflexion.memory.chroma.server import Server
from langgraph_reflexion.memory.chroma.transaction import Transaction
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall import choose_lessons, to_withhold, within_budget
from langgraph_reflexion.memory.records import Key
from langgraph_reflexion.memory.similarity import Embedder
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings

T = TypeVar("T")


class LessonStore:
    """Lessons in Chroma, each with a track record.

    Args:
        location: A folder, a Chroma server's URL, or `None` for a store that goes when it closes.
        embeddings: Any LangChain `Embeddings`; by default a multilingual model on the CPU.
        namespace: Any name. Namespaces never see each other.
        k: How many lessons a task gets beside the house rules.
        examples: How many solved examples a prompt gets. With 0, none are kept.
        budget: The most tokens that lessons and examples together add to a prompt.
        capacity: The most lessons and examples that a namespace keeps.
        min_similarity: The relevance floor. The default suits the default embeddings.
        token: A server's bearer token; by default `REFLEXION_CHROMA_TOKEN`.
        headers: Other headers for a server.
        tenant: On a server; by default `REFLEXION_CHROMA_TENANT`, or else Chroma's default.
        database: The same, with `REFLEXION_CHROMA_DATABASE`.

    Example:
        >>> with LessonStore() as store:
        ...     _ = store.add("Give amounts in euros.")
        ...     [lesson.text for lesson in store.recall("What does shipping cost?")]
        ['Give amounts in euros.']
    """

    def __init__(
        self,
        location: Location = None,
        *,
        embeddings: Embeddings | None = None,
        namespace: str = "default",
        k: int = 3,
        examples: int = 0,
        budget: int = 1500,
        capacity: int = 10_000,
        min_similarity: float = 0.5,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        tenant: str | None = None,
        database: str | None = None,
    ) -> None:
        sizes = {"k": k, "examples": examples, "budget": budget, "capacity": capacity}
        for name, size in sizes.items():
            least = 0 if name == "examples" else 1
            if type(size) is not int or size < least:
                raise InputError(f"{name} is {size!r}. Use a whole number from {least}.")
        if not isinstance(min_similarity, int | float) or not -1 <= min_similarity <= 1:
            raise InputError(f"min_similarity is {min_similarity!r}. Use a number from -1 to 1.")
        self.namespace, self.k = _text(namespace, "namespace"), k
        self.min_similarity, self.examples_shown = min_similarity, examples
        self.budget, self.capacity = budget, capacity
        embedder = _embedder(embeddings)
        self.embeddings = embedder.embeddings
        self._database = Database(connect(location, token, headers, tenant, database), embedder)
        try:
            self._database.read([])
        except StoreError as error:
            # A server that is down may come back, and runs go on without it until then.
            if not (isinstance(self._database.connection, Server) and error.__cause__):
                self.close()
                raise

    def add(self, text: str, *, task: str | None = None) -> Lesson:
        """Store a person's lesson for tasks like `task`; without one, a house rule."""
        lesson = Lesson(
            id=digest(uuid.uuid4().hex),
            kind="rule",
            text=_text(text, "lesson").strip(),
            status="proven",
            author="person",
            task=None if task is None else _text(task, "task"),
            task_id=None if task is None else digest(task),
            house=task is None,
            namespace=self.namespace,
            created_at=now(),
        )
        return self._save(lesson)

    def recall(
        self,
        task: str,
        *,
        task_id: str | None = None,
        mistakes: Sequence[tuple[str, str]] = (),
        experiment: bool = False,
    ) -> list[Lesson]:
        """The house rules, and up to `k` lessons of this task and similar ones.

        For a retry, pass the `mistakes` just made, as (check, key). On a first attempt,
        `experiment` lets a rule with an unclear record be left out for comparison.
        """
        records, task_id = self.records(), task_id or digest(task)
        chosen = choose_lessons(records, task, task_id, mistakes, self.k, self.min_similarity)
        chosen, _ = within_budget(chosen, {}, self.budget)
        withheld = to_withhold(records, chosen, task_id) if experiment else []
        return [lesson for lesson in chosen if lesson not in withheld]

    def lessons(self) -> list[Lesson]:
        """Every lesson in the namespace, retired ones too, oldest first."""
        self._database.read([])
        return [lesson for lesson in self.records().all_lessons() if lesson.kind != "example"]

    def examples(self) -> list[Lesson]:
        """Every example in the namespace, oldest first: a `task`, with its answer as `text`."""
        self._database.read([])
        return [lesson for lesson in self.records().all_lessons() if lesson.kind == "example"]

    def get(self, id: str) -> Lesson:
        """Raises `InputError` when the namespace has no such lesson."""
        if lesson := self.records().lesson(id) if re.fullmatch(r"[0-9a-f]{16}", str(id)) else None:
            return lesson
        raise InputError(f"No lesson {id!r} in the namespace {self.namespace!r}.")

    def edit(self, id: str, text: str) -> Lesson:
        """Reword a lesson. It becomes a person's lesson: proven, and never retired."""
        text = _text(text, "lesson").strip()
        return self._save(self.get(id), text=text, author="person", status="proven")

    def delete(self, id: str) -> None:
        lesson = self.get(id)
        self.change(lambda transaction: transaction.delete(lesson))

    def export(self, path: str | PathLike[str]) -> int:
        """Write the namespace, track records included, as JSON Lines. Returns the lesson count."""
        self._database.read([])
        return transfer.export(self.records(), Path(path))

    def load(self, path: str | PathLike[str]) -> int:
        """Merge an export into this namespace. Returns the file's lesson count."""
        records = list(transfer.read(Path(path), self.namespace))
        return self.change(partial(transfer.merge, records), [key for key, _ in records])

    def scoped(self, namespace: str) -> Self:
        """A view of another namespace. Views share one connection, and close together."""
        view = copy.copy(self)
        view.namespace = _text(namespace, "namespace")
        return view

    def namespaces(self) -> list[str]:
        """The namespaces that hold lessons."""
        self._database.read([])
        return self._database.namespaces()

    def close(self) -> None:
        self._database.close()

    @staticmethod
    def reembed(
        location: Location,
        embeddings: Embeddings | None = None,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        tenant: str | None = None,
        database: str | None = None,
    ) -> int:
        """Switch a whole store to other embeddings, and return its lesson count.

        Until it ends the store stays as it was, so it is safe to interrupt. Stop other writers.
        """
        embedder = _embedder(embeddings)
        connection = connect(location, token, headers, tenant, database)
        with closing(Database(connection, embedder, reembedding=True)) as opened:
            return writing.reembed(opened)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _save(self, lesson: Lesson, **changes: object) -> Lesson:
        self.change(lambda transaction: transaction.save(lesson, **changes))
        return self.get(lesson.id)

    def records(self) -> Transaction:
        """For the learner; not part of the stable interface."""
        return Transaction(self._database, self.namespace)

    def change(self, change: Callable[[Transaction], T], keys: Sequence[Key[Any]] = ()) -> T:
        """For the learner; not part of the stable interface."""
        return writing.write(self._database, self.namespace, change, keys)


def _embedder(embeddings: Embeddings | None) -> Embedder:
    if embeddings is not None and not hasattr(embeddings, "embed_documents"):
        raise InputError(f"embeddings is {embeddings!r}. Use a LangChain Embeddings.")
    return Embedder(embeddings or MultilingualEmbeddings())


def _text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"The {what} is {value!r}. Use some text.")
    return value
