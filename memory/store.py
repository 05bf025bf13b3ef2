"""`LessonStore`, the public face of memory."""

import copy
import os
import uuid
from collections.abc import Mapping, Sequence
from contextlib import closing
from os import PathLike
from pathlib import Path
from typing import Self

from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.errors import InputError, StoreError
from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.memory.chroma import transfer
from langgraph_reflexion.memory.chroma.connection import Location, Server, connect
from langgraph_reflexion.memory.chroma.database import Database
from langgraph_reflexion.memory.chroma.sheet import Sheet
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall import choose
from langgraph_reflexion.memory.similarity import Embedder
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings


class LessonStore:
    """Lessons in Chroma, each with a track record.

    Args:
        location: A folder, a Chroma server's URL, or `None` for a private store in this process.
        embeddings: Any LangChain `Embeddings`; by default a multilingual model on the CPU.
        namespace: Any name. Namespaces never see each other.
        k: How many lessons a task gets beside the house rules.
        min_similarity: The relevance floor. The default suits the default embeddings.
        token: A server's bearer token; by default `REFLEXION_CHROMA_TOKEN`.
        headers: Other headers for a server.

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
        min_similarity: float = 0.5,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> None:
        if type(k) is not int or k < 1:
            raise InputError(f"k is {k!r}. Use a whole number from 1.")
        if not isinstance(min_similarity, int | float) or not -1 <= min_similarity <= 1:
            raise InputError(f"min_similarity is {min_similarity!r}. Use a number from -1 to 1.")
        self.namespace, self.k = _text(namespace, "namespace"), k
        self.min_similarity = min_similarity
        self._database = _open(location, embeddings, token, headers)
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
        return self.keep(lesson)

    def recall(
        self,
        task: str,
        *,
        task_id: str | None = None,
        mistakes: Sequence[tuple[str, str]] = (),
        experiment: bool = False,
    ) -> list[Lesson]:
        """The house rules, and up to `k` lessons of this task and similar ones.

        The loop also passes the `mistakes` just made, as (check, key), and sets `experiment` on a
        first attempt, which lets a rule with an unclear record be left out for comparison.
        """
        return choose(
            self.sheet(),
            task,
            task_id or digest(task),
            k=self.k,
            floor=self.min_similarity,
            mistakes=mistakes,
            experiment=experiment,
        )

    def lessons(self) -> list[Lesson]:
        """Every lesson in the namespace, retired ones too, oldest first."""
        self._database.read([])
        return _all_lessons(self.sheet())

    def get(self, id: str) -> Lesson:
        """Raises `InputError` when the namespace has no such lesson."""
        if lesson := self.sheet().lesson(id) if str(id).isalnum() else None:
            return lesson
        raise InputError(f"No lesson {id!r} in the namespace {self.namespace!r}.")

    def edit(self, id: str, text: str) -> Lesson:
        """Reword a lesson. It becomes a person's lesson: proven, and never retired."""
        text = _text(text, "lesson").strip()
        return self.keep(self.get(id), text=text, author="person", status="proven")

    def delete(self, id: str) -> None:
        with self._database.connection.writing:
            self.sheet().delete(self.get(id))

    def export(self, path: str | PathLike[str]) -> int:
        """Write the namespace, track records included, as JSON Lines. Returns the lesson count."""
        self._database.read([])
        return transfer.export(self.sheet(), Path(path))

    def load(self, path: str | PathLike[str]) -> int:
        """Merge an export into this namespace. Returns the file's lesson count."""
        return transfer.load(self.sheet(), Path(path))

    def scoped(self, namespace: str) -> Self:
        """A view of another namespace. Views share one connection, and close together."""
        view = copy.copy(self)
        view.namespace = _text(namespace, "namespace")
        return view

    def namespaces(self) -> list[str]:
        """The namespaces that hold lessons."""
        self._database.read([])
        return _namespaces(self._database)

    def close(self) -> None:
        self._database.close()

    @staticmethod
    def reembed(
        location: Location,
        embeddings: Embeddings | None = None,
        *,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
    ) -> int:
        """Switch a whole store to other embeddings, and return its lesson count.

        Until it ends the store stays as it was, so it is safe to interrupt. Stop other writers.
        """
        with closing(_open(location, embeddings, token, headers)) as database:
            database.read_header()
            found = [_all_lessons(Sheet(database, name), False) for name in _namespaces(database)]
            database.reindex([[x for x in some if x.reach == "similar tasks"] for some in found])
            return sum(map(len, found))

    def sheet(self) -> Sheet:
        """For the loop's nodes; not part of the stable interface."""
        return Sheet(self._database, self.namespace)

    def keep(self, lesson: Lesson, **changes: object) -> Lesson:
        """For the loop's nodes; not part of the stable interface."""
        with self._database.connection.writing:
            sheet = self.sheet()
            sheet.save(lesson, **changes)
            sheet.commit()
        return self.get(lesson.id)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def _open(
    location: Location,
    embeddings: Embeddings | None,
    token: str | None,
    headers: Mapping[str, str] | None,
) -> Database:
    if embeddings is not None and not hasattr(embeddings, "embed_documents"):
        raise InputError(f"embeddings is {embeddings!r}. Use a LangChain Embeddings.")
    token = token or os.environ.get("REFLEXION_CHROMA_TOKEN")
    headers = {**({"Authorization": f"Bearer {token}"} if token else {}), **(headers or {})}
    return Database(connect(location, headers), Embedder(embeddings or MultilingualEmbeddings()))


def _all_lessons(sheet: Sheet, baselines: bool = True) -> list[Lesson]:
    ids = [row["id"] for row in sheet.fetch_all().values() if "text" in row]
    return sorted(sheet.lessons(ids, baselines=baselines), key=lambda lesson: lesson.created_at)


def _namespaces(database: Database) -> list[str]:
    return sorted({row["namespace"] for _, row in database.ledger.scan("type", "lesson")})


def _text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"The {what} is {value!r}. Use some text.")
    return value
