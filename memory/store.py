"""`LessonStore`, the public face of memory."""

import copy
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from os import PathLike
from pathlib import Path
from typing import Any, Self, TypeVar

from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.errors import InputError, ReflexionError, StoreError, describe
from langgraph_reflexion.core.ids import digest, is_digest, now, private_namespace
from langgraph_reflexion.memory.lesson import Kind, Lesson, Status
from langgraph_reflexion.memory.proof.holdout import HOLDOUT, hold_out
from langgraph_reflexion.memory.proof.summary import Summary, summary
from langgraph_reflexion.memory.recall import choose_lessons, within_budget
from langgraph_reflexion.memory.recall.budget import check_fits
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.memory.review import decisions, erasure, export
from langgraph_reflexion.memory.review.conflicts import conflicts
from langgraph_reflexion.memory.review.history import Event, history
from langgraph_reflexion.memory.review.loading import Loaded, merge, roll_back
from langgraph_reflexion.memory.review.markdown import as_markdown, write_markdown
from langgraph_reflexion.memory.review.search import search
from langgraph_reflexion.memory.storage import switching, writing
from langgraph_reflexion.memory.storage.database import Database
from langgraph_reflexion.memory.storage.locations import Location, connect
from langgraph_reflexion.memory.storage.notices import notices
from langgraph_reflexion.memory.storage.records import SETTINGS, Key
from langgraph_reflexion.memory.storage.redaction import Redact, checked, redacted
from langgraph_reflexion.memory.storage.similarity import Embedder
from langgraph_reflexion.memory.storage.transaction import Transaction
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings

T = TypeVar("T")


class LessonStore:
    """Lessons, each with a track record, kept in a SQL ledger and recalled from Chroma.

    Args:
        location: A folder, a Chroma server's URL, or `None` for a store that goes when it closes.
        ledger: Beside a Chroma server, a Postgres URL; by default `REFLEXION_LEDGER`.
        embeddings: Any LangChain `Embeddings`; by default a multilingual model on the CPU.
        namespace: Any name. Namespaces never see each other.
        k: How many lessons a task gets beside the house rules.
        examples: How many solved examples a prompt gets. With 0, none are kept.
        holdout: The share of first attempts that go without one lesson, to measure its effect.
        control: The share of runs that get no learned advice, to measure memory as a whole.
        approval: Whether what is learned waits, as `pending`, until a person approves it. The
            namespace records this, and with `None` it is as last recorded.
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
        ledger: str | None = None,
        embeddings: Embeddings | None = None,
        namespace: str = "default",
        k: int = 3,
        examples: int = 0,
        holdout: float = HOLDOUT,
        control: float = 0.0,
        approval: bool | None = None,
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
        for name, share in (("holdout", holdout), ("control", control)):
            if type(share) not in (int, float) or not (share == 0 or 0.001 <= share <= 0.5):
                raise InputError(f"{name} is {share!r}. Use 0, or a share from 0.001 to 0.5.")
        self.namespace, self.k = _text(namespace, "namespace"), k
        self.min_similarity, self.examples_shown = min_similarity, examples
        self.budget, self.capacity, self.holdout = budget, capacity, holdout
        self.redact, self.is_frozen, self.control = checked(redact), False, control
        self._approval: bool | None = None
        embedder = _embedder(embeddings)
        self.embeddings = embedder.embeddings
        backend = connect(location, ledger, token, headers, tenant, database)
        self.database = Database(backend, embedder)
        try:
            self.approval = approval
        except BaseException as error:
            # A server that is down may come back, and runs go on without it until then.
            if not (backend.is_remote and isinstance(error, StoreError) and error.__cause__):
                self.close()
                raise

    @property
    def approval(self) -> bool:
        """Whether what is learned waits for a person. Setting it records that for the namespace."""
        return self.needs_approval(self.records())

    @approval.setter
    def approval(self, wanted: bool | None) -> None:
        self._approval = None if wanted is None else bool(wanted)
        if self._approval not in (self.records([SETTINGS])[SETTINGS].approval, None):
            self.change(lambda records: records.update(SETTINGS, approval=self._approval))

    def add(
        self,
        text: str,
        *,
        task: str | None = None,
        trial: bool = False,
        expires: datetime | None = None,
        by: str | None = None,
    ) -> Lesson:
        """Store a person's lesson for tasks like `task`; without one, a house rule.

        It is taken on their word. With `trial`, it is measured and judged like a learned one.
        When it `expires`, it is retired.
        """
        ending = None if expires is None else _moment(expires, "expires")
        lesson = Lesson(
            id=digest(uuid.uuid4().hex),
            kind="rule",
            text=self._checked_text(text, "rule"),
            status="trial" if trial else "proven",
            author="person",
            task=None if task is None else redacted(_text(task, "task"), self.redact),
            task_id=None if task is None else digest(task),
            house=task is None,
            namespace=self.namespace,
            created_at=now(),
            expires=ending.isoformat(timespec="microseconds") if ending else None,
        )
        by = _name(by)
        self.change(lambda records: decisions.add(records, lesson, by))
        return self.get(lesson.id)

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
        holdout = hold_out(records, chosen, (), Thread(()), share=self.holdout * experiment, **run)
        return [lesson for lesson in chosen if not holdout or lesson.id != holdout["without"]]

    def lessons(self) -> list[Lesson]:
        """Every lesson in the namespace, retired ones too, oldest first."""
        return [lesson for lesson in self.records().all_lessons() if lesson.kind != "example"]

    def examples(self) -> list[Lesson]:
        """Every example in the namespace, oldest first: a `task`, with its answer as `text`."""
        return [lesson for lesson in self.records().all_lessons() if lesson.kind == "example"]

    def search(
        self,
        text: str = "",
        *,
        status: Status | None = None,
        kind: Kind | None = None,
        limit: int | None = 50,
        offset: int = 0,
    ) -> list[Lesson]:
        """The lessons and examples that put this text in a prompt, in any case, oldest first."""
        return search(self.records(), text, status, kind, limit, offset)

    def get(self, id: str) -> Lesson:
        """Raises `InputError` when the namespace has no such lesson."""
        return _lesson(self.records(), id)

    def history(self, id: str) -> list[Event]:
        """What has happened to a lesson, oldest first."""
        return history(records := self.records(), _lesson(records, id))

    def edit(self, id: str, text: str, *, trial: bool = False, by: str | None = None) -> Lesson:
        """Reword a lesson. It becomes a person's lesson: taken on their word, or on `trial`."""
        return self._decide(decisions.edit, id, by, self.checked_edit(id, text), trial)

    def approve(self, id: str, *, by: str | None = None) -> Lesson:
        """Put a pending, rejected or retired lesson to use."""
        return self._decide(decisions.approve, id, by)

    def reject(self, id: str, *, by: str | None = None) -> Lesson:
        """Take a lesson out of use, and keep it from being learned again."""
        return self._decide(decisions.reject, id, by)

    def retire(self, *, mentioning: str, by: str | None = None) -> list[Lesson]:
        """Take out of use all that `search` finds for this text, and return it."""
        text, by = _text(mentioning, "text to look for"), _name(by)
        return self.change(
            lambda records: decisions.retire(
                records, search(records, text, None, None, None, 0), by
            )
        )

    def conflicts(self) -> list[tuple[Lesson, Lesson]]:
        """Pairs of lessons in use or pending that may conflict, each with the older first."""
        return conflicts(self.records())

    def summary(self, since: datetime | None = None) -> Summary:
        """The runs, what memory cost, and with a `control`, its effect as a whole."""
        return summary(self.records(), None if since is None else _moment(since, "since"))

    def delete(self, id: str) -> None:
        """Remove a lesson, with its task's text and vector, from a folder's files too."""
        self.change(lambda records: erasure.delete(records, [_lesson(records, id)]))
        self.database.scrub()

    def forget(self, *, user: str) -> int:
        """Delete all that came from a user's runs. Returns how many lessons and examples went."""
        views = self.scoped(private_namespace(_text(user, "user"), self.namespace)), self
        count = sum(view.change(lambda records: erasure.forget(records, user)) for view in views)
        self.database.scrub()
        return count

    def clear(self) -> None:
        """Delete all that the namespace holds, rejections too. Its `approval` stays."""
        self.change(erasure.clear)
        self.database.scrub()

    def export(self, path: str | PathLike[str]) -> int:
        """Write the namespace, track records included, as JSON Lines. Returns the lesson count.

        A file that ends in `.md` gets a section with the lessons in use instead.
        """
        if Path(path).suffix.lower() == ".md":
            return write_markdown(self.lessons(), Path(path))
        return export.export(self.records(), Path(path))

    def markdown(self) -> str:
        """The lessons in use, for a system prompt."""
        return as_markdown(self.lessons())

    def load(
        self, path: str | PathLike[str], *, replace: bool = False, by: str | None = None
    ) -> Loaded:
        """Merge an export into this namespace, or `replace` all of the namespace with it."""
        rows, by = export.read(Path(path), self.namespace, self.redact), _name(by)
        for row in rows:
            if row.edited and isinstance(row.record, Lesson) and row.record.kind != "example":
                check_fits(row.record.text, self.budget)
        loaded = self.change(lambda records: (roll_back if replace else merge)(records, rows, by))
        if replace:
            self.database.scrub_or_warn()  # an error would say that the rollback had failed
        return loaded

    def frozen(self) -> Self:
        """A view that recalls everything, with no holdout, and learns and writes nothing."""
        view = copy.copy(self)
        view.is_frozen, view.holdout, view.control = True, 0, 0
        return view

    def scoped(self, namespace: str) -> Self:
        """A view of another namespace. Views share one connection, and close together."""
        view = copy.copy(self)
        view.namespace = _text(namespace, "namespace")
        return view

    def namespaces(self) -> list[str]:
        """The namespaces that hold lessons."""
        return self.database.namespaces()

    def warm_up(self) -> None:
        """Download and load the default embedding now, so that no request waits for it.

        If that fails, it warns, and the first use tries again.
        """
        try:
            if load := self.database.embedder.pending_load:
                load()
        except (ReflexionError, OSError) as error:
            notices.warning("The embedding model could not be loaded. %s", describe(error))

    def close(self) -> None:
        self.database.close()

    @staticmethod
    def reembed(
        location: Location,
        embeddings: Embeddings | None = None,
        *,
        ledger: str | None = None,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        tenant: str | None = None,
        database: str | None = None,
    ) -> int:
        """Switch a whole store to other embeddings, and return its lesson count.

        Until it ends the store stays as it was, so it is safe to interrupt. Stop other writers.
        """
        embedder = _embedder(embeddings)
        backend = connect(location, ledger, token, headers, tenant, database)
        with closing(Database(backend, embedder, reembedding=True)) as opened:
            return switching.reembed(opened)

    def move_to_ledger(self) -> int:
        """Move all that the Chroma server holds by itself into this store's empty ledger.

        Returns the lesson count. Stop other writers first. If it is interrupted, call it again.
        """
        self._check_unfrozen()
        return switching.move_to_ledger(self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def records(self, keys: Sequence[Key[Any]] = ()) -> Transaction:
        """For the learner; not part of the stable interface."""
        records = Transaction(self.database, self.namespace)
        records.fetch(keys)
        return records

    def change(self, change: Callable[[Transaction], T], keys: Sequence[Key[Any]] = ()) -> T:
        """For the learner; not part of the stable interface."""
        self._check_unfrozen()

        def recording_approval(records: Transaction) -> T:
            if self._approval and records[SETTINGS].approval is None:  # as in a `scoped` view
                records.update(SETTINGS, approval=True)
            return change(records)

        return writing.write(self.database, self.namespace, recording_approval, [SETTINGS, *keys])

    def checked_edit(self, id: str, text: str) -> str:
        """For the service; not part of the stable interface."""
        return self._checked_text(text, self.get(id).kind)

    def needs_approval(self, records: Transaction) -> bool:
        """For the learner; not part of the stable interface."""
        return bool(records[SETTINGS].approval) if self._approval is None else self._approval

    def _checked_text(self, text: str, kind: Kind) -> str:
        text = redacted(_text(text, "lesson").strip(), self.redact)
        return text if kind == "example" else check_fits(text, self.budget)

    def _decide(self, decide: Callable[..., None], id: str, by: str | None, *more: Any) -> Lesson:
        """The lesson is read under the lock, since another process may have just changed it."""
        by = _name(by)
        self.change(lambda records: decide(records, _lesson(records, id), by, *more))
        return self.get(id)

    def _check_unfrozen(self) -> None:
        if self.is_frozen:
            raise StoreError("This view is frozen. Change the store that it was made from.")


def _lesson(records: Transaction, id: str) -> Lesson:
    if lesson := records.lesson(id) if is_digest(str(id)) else None:
        return lesson
    raise InputError(f"No lesson {id!r} in the namespace {records.namespace!r}.")


def _moment(value: object, argument: str) -> datetime:
    """One with no time zone is in local time, as everywhere in Python."""
    if not isinstance(value, datetime):
        raise InputError(f"{argument} is {value!r}. Use a datetime.")
    try:
        return value.astimezone(UTC)
    except (OverflowError, ValueError):
        raise InputError(f"{argument} is {value}, which is out of range.") from None


def _name(by: object) -> str | None:
    return None if by is None else _text(by, "name in by=")


def _embedder(embeddings: Embeddings | None) -> Embedder:
    if embeddings is not None and not hasattr(embeddings, "embed_documents"):
        raise InputError(f"embeddings is {embeddings!r}. Use a LangChain Embeddings.")
    return Embedder(embeddings or MultilingualEmbeddings())


def _text(value: object, what: str) -> str:
    if not isinstance(value, str) or not value.strip():
        raise InputError(f"The {what} is {value!r}. Use some text.")
    return value
