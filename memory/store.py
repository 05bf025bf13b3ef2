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
from langgraph_reflexion.core.ids import digest, now, private_namespace
from langgraph_reflexion.memory import curation
from langgraph_reflexion.memory.chroma import restore, transfer, writing
from langgraph_reflexion.memory.chroma.database import Database, Location, connect
from langgraph_reflexion.memory.chroma.merging import Loaded, merge
from langgraph_reflexion.memory.chroma.server import Server
from langgraph_reflexion.memory.chroma.transaction import Transaction
from langgraph_reflexion.memory.holdout import HOLDOUT, hold_out
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.markdown import as_markdown, write_markdown
from langgraph_reflexion.memory.recall import choose_lessons, within_budget
from langgraph_reflexion.memory.records import Key, Record, lesson_key
from langgraph_reflexion.memory.redaction import Redact, checked, redacted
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
        holdout: The share of first attempts that go without one lesson, to measure its effect.
        approval: Whether what is learned waits, as `pending`, until a person approves it.
        redact: Is passed all text before it is stored or embedded, and returns what may be.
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
        holdout: float = HOLDOUT,
        approval: bool = False,
        redact: Redact | None = None,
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
        if type(holdout) not in (int, float) or not (holdout == 0 or 0.001 <= holdout <= 0.5):
            raise InputError(f"holdout is {holdout!r}. Use 0, or a share from 0.001 to 0.5.")
        self.namespace, self.k = _text(namespace, "namespace"), k
        self.min_similarity, self.examples_shown = min_similarity, examples
        self.budget, self.capacity, self.holdout = budget, capacity, holdout
        self.approval, self.redact, self.is_frozen = bool(approval), checked(redact), False
        embedder = _embedder(embeddings)
        self.embeddings = embedder.embeddings
        self.database = Database(connect(location, token, headers, tenant, database), embedder)
        try:
            self.database.read([])
        except StoreError as error:
            # A server that is down may come back, and runs go on without it until then.
            if not (isinstance(self.database.connection, Server) and error.__cause__):
                self.close()
                raise

    def add(self, text: str, *, task: str | None = None, trial: bool = False) -> Lesson:
        """Store a person's lesson for tasks like `task`; without one, a house rule.

        It is taken on their word. With `trial`, it is measured and judged like a learned one.
        """
        lesson = Lesson(
            id=digest(uuid.uuid4().hex),
            kind="rule",
            text=redacted(_text(text, "lesson").strip(), self.redact),
            status="trial" if trial else "proven",
            author="person",
            task=None if task is None else redacted(_text(task, "task"), self.redact),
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
        `experiment` lets one be left out. Only `Learner.recall` records that as evidence.
        """
        records, task_id = self.records(), task_id or digest(task)
        task = redacted(task, self.redact)
        chosen = choose_lessons(records, task, task_id, mistakes, self.k, self.min_similarity)
        chosen, _ = within_budget(chosen, {}, self.budget)
        run = {"task": task, "task_id": task_id, "run_id": str(uuid.uuid4())}
        holdout = hold_out(records, chosen, (), share=self.holdout * experiment, **run)
        return [lesson for lesson in chosen if not holdout or lesson.id != holdout["without"]]

    def lessons(self) -> list[Lesson]:
        """Every lesson in the namespace, retired ones too, oldest first."""
        return [lesson for lesson in self.records().all_lessons() if lesson.kind != "example"]

    def examples(self) -> list[Lesson]:
        """Every example in the namespace, oldest first: a `task`, with its answer as `text`."""
        return [lesson for lesson in self.records().all_lessons() if lesson.kind == "example"]

    def get(self, id: str) -> Lesson:
        """Raises `InputError` when the namespace has no such lesson."""
        if lesson := self.records().lesson(id) if re.fullmatch(r"[0-9a-f]{16}", str(id)) else None:
            return lesson
        raise InputError(f"No lesson {id!r} in the namespace {self.namespace!r}.")

    def edit(self, id: str, text: str) -> Lesson:
        """Reword a lesson. It becomes a person's lesson: proven, and never retired."""
        text = _text(text, "lesson").strip()
        lesson = self.get(id)
        changes = self.records()[lesson_key(id)].reworded(redacted(text, self.redact))
        return self._save(lesson, **changes)

    def approve(self, id: str) -> Lesson:
        """Put a pending or rejected lesson to use."""
        self.change(partial(curation.approve, lesson=self.get(id)))
        return self.get(id)

    def reject(self, id: str) -> Lesson:
        """Take a lesson out of use, and keep it from being learned again."""
        self.change(partial(curation.reject, lesson=self.get(id)))
        return self.get(id)

    def delete(self, id: str) -> None:
        """Remove a lesson and its task's text, from a folder's files too."""
        self._erase(partial(curation.delete, lessons=[self.get(id)]))

    def forget(self, *, user: str) -> int:
        """Delete all that came from a user's runs. Returns how many lessons and examples went."""
        forget = partial(curation.forget, user=_text(user, "user"))
        own = self.scoped(private_namespace(user, self.namespace))
        return own.change(forget) + self._erase(forget)

    def clear(self) -> None:
        """Delete all that the namespace holds, rejections too."""
        self._replace([])

    def export(self, path: str | PathLike[str]) -> int:
        """Write the namespace, track records included, as JSON Lines. Returns the lesson count.

        A file that ends in `.md` gets a section with the lessons in use instead.
        """
        if Path(path).suffix.lower() == ".md":
            return write_markdown(self.lessons(), Path(path))
        return transfer.export(self.records(), Path(path))

    def markdown(self) -> str:
        """The lessons in use, for a system prompt."""
        return as_markdown(self.lessons())

    def load(self, path: str | PathLike[str], *, replace: bool = False) -> Loaded:
        """Merge an export into this namespace, or `replace` all of the namespace with it."""
        rows = list(transfer.read(Path(path), self.namespace, self.redact))
        if not replace:
            return self.change(partial(merge, rows), [row.key for row in rows])
        self._replace([(row.key, row.record) for row in rows])
        return Loaded(sum(isinstance(row.record, Lesson) for row in rows))

    def frozen(self) -> Self:
        """A view that recalls everything, with no holdout, and learns and writes nothing."""
        view = copy.copy(self)
        view.is_frozen, view.holdout = True, 0
        return view

    def scoped(self, namespace: str) -> Self:
        """A view of another namespace. Views share one connection, and close together."""
        view = copy.copy(self)
        view.namespace = _text(namespace, "namespace")
        return view

    def namespaces(self) -> list[str]:
        """The namespaces that hold lessons."""
        self.database.read([])
        return self.database.namespaces()

    def close(self) -> None:
        self.database.close()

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

    def _erase(self, change: Callable[[Transaction], T]) -> T:
        outcome = self.change(change)
        self.change(restore.drop_staged)
        self.database.erase_deleted()
        return outcome

    def _replace(self, records: Sequence[tuple[Key[Record], Record]]) -> None:
        self._erase(partial(restore.stage, records))  # the next change finishes it

    def records(self, keys: Sequence[Key[Any]] = ()) -> Transaction:
        """For the learner; not part of the stable interface."""
        return writing.read(self.database, self.namespace, keys)

    def change(self, change: Callable[[Transaction], T], keys: Sequence[Key[Any]] = ()) -> T:
        """For the learner; not part of the stable interface."""
        if self.is_frozen:
            raise StoreError("This view is frozen. Change the store that it was made from.")
        return writing.write(self.database, self.namespace, change, keys)


def _embedder(embeddings: Embeddings | None) -> Embedder:
    if embeddings is not None and not hasattr(embeddings, "embed_documents"):
        raise InputError(f"embeddings is {embeddings!r}. Use a LangChain Embeddings.")
    return Embedder(embeddings or MultilingualEmbeddings())


def _text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"The {what} is {value!r}. Use some text.")
    return value
