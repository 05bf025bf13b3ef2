"""`LessonStore`, the public face of memory."""

import copy
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import UTC, datetime
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Self, TypeVar, get_args

from langchain_core.embeddings import Embeddings

from langgraph_reflexion.core.errors import InputError, ReflexionError, StoreError, describe
from langgraph_reflexion.core.ids import digest, now, private_namespace
from langgraph_reflexion.memory.curation import decisions
from langgraph_reflexion.memory.curation.exports import (
    Loaded,
    export,
    merge,
    read_export,
    roll_back,
)
from langgraph_reflexion.memory.curation.markdown import as_markdown, write_markdown
from langgraph_reflexion.memory.guards.expressions import checked_guard
from langgraph_reflexion.memory.lesson import Audience, Event, Kind, Lesson, Status
from langgraph_reflexion.memory.locations import Location, ServerAndLedger, connect
from langgraph_reflexion.memory.migrations.chroma import move
from langgraph_reflexion.memory.privacy.redaction import Redact, checked_redact, redacted
from langgraph_reflexion.memory.privacy.sharing import as_heard_by
from langgraph_reflexion.memory.proof.holdout import HOLDOUT
from langgraph_reflexion.memory.proof.outcomes import Summary, summary
from langgraph_reflexion.memory.recall.budget import check_fits, within_budget
from langgraph_reflexion.memory.recall.lessons import CLOSEST, choose_lessons
from langgraph_reflexion.memory.relations import conflicts
from langgraph_reflexion.memory.storage import notices
from langgraph_reflexion.memory.storage.database import Database
from langgraph_reflexion.memory.storage.records import Filter, Records
from langgraph_reflexion.memory.storage.schema import KEPT_RUNS, Approval
from langgraph_reflexion.memory.storage.similarity import Embedder
from langgraph_reflexion.models.embeddings import MultilingualEmbeddings

T = TypeVar("T")


class LessonStore:
    """Lessons, each with a track record, kept in a SQL ledger and recalled from Chroma.

    Args:
        location: A folder, a Chroma server's URL, or `None` for a store that goes when it closes.
        ledger: Beside a Chroma server, a Postgres URL or `sqlite:///FILE`; by default
            `REFLEXION_LEDGER`.
        embeddings: Any LangChain `Embeddings`; by default a multilingual model on the CPU.
        namespace: Any name. Namespaces never see each other.
        k: The most lessons that a task gets beside the house rules. By default, as many as are
            related and fit the `budget`; while all shared ones fit, all.
        examples: How many solved examples a prompt gets. With 0, none are kept.
        holdout: The share of first attempts that go without one lesson, to measure its effect.
        control: The share of runs that get no learned advice, to measure memory as a whole.
        approval: Whether what is learned waits, as `pending`, until a person approves it. The
            namespace records this, and with `None` it is as last recorded.
        redact: Is passed all text before it is stored or embedded, and returns what may be.
            Secrets are removed with or without it.
        budget: The most tokens that lessons and examples together add to a prompt.
        capacity: The most lessons and examples that a namespace keeps.
        keep_runs: The days for which each run that is learned from is kept whole, for a reviewer.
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
        k: int | None = None,
        examples: int = 0,
        holdout: float = HOLDOUT,
        control: float = 0.0,
        approval: bool | None = None,
        redact: Redact | None = None,
        budget: int = 1500,
        capacity: int = 10_000,
        keep_runs: float = 0,
        min_similarity: float = 0.5,
        token: str | None = None,
        headers: Mapping[str, str] | None = None,
        tenant: str | None = None,
        database: str | None = None,
    ) -> None:
        for name, size in (
            ("k", 1 if k is None else k),
            ("budget", budget),
            ("capacity", capacity),
        ):
            _check_number(name, size, least=1)
        _check_number("examples", examples, least=0)
        if type(keep_runs) not in (int, float) or not 0 <= keep_runs <= 36_500:
            raise InputError(f"keep_runs is {keep_runs!r}. Use a number of days from 0 to 36,500.")
        if not isinstance(min_similarity, int | float) or not -1 <= min_similarity <= 1:
            raise InputError(f"min_similarity is {min_similarity!r}. Use a number from -1 to 1.")
        for name, share in (("holdout", holdout), ("control", control)):
            if type(share) not in (int, float) or not (share == 0 or 0.001 <= share <= 0.5):
                raise InputError(f"{name} is {share!r}. Use 0, or a share from 0.001 to 0.5.")
        self.namespace, self.k = _text(namespace, "namespace"), k
        self.min_similarity, self.examples_shown = min_similarity, examples
        self.budget, self.capacity, self.holdout = budget, capacity, holdout
        self.redact, self.is_frozen, self.control = checked_redact(redact), False, control
        self.keep_runs = keep_runs
        self._approval: bool | None = None
        embedder = _embedder(embeddings)
        self.embeddings = embedder.embeddings
        backend = connect(location, ledger, token, headers, tenant, database)
        self.database = Database(backend, embedder)
        try:
            self.approval = approval
        except BaseException as error:
            # A server that is down may come back, and runs go on without it until then.
            if not (
                isinstance(backend, ServerAndLedger)
                and isinstance(error, StoreError)
                and error.__cause__
            ):
                self.close()
                raise

    @property
    def approval(self) -> bool:
        """Whether what is learned waits for a person. Setting it records that for the namespace."""
        return self.needs_approval(self.records())

    @approval.setter
    def approval(self, wanted: bool | None) -> None:
        self._approval = None if wanted is None else bool(wanted)
        if self._approval not in (self.records().setting(Approval).required, None):
            self.change(lambda records: records.set(Approval, required=self._approval))

    def add(
        self,
        text: str,
        *,
        task: str | None = None,
        tool: str | None = None,
        guard: str | None = None,
        trial: bool = False,
        expires: datetime | None = None,
        by: str | None = None,
    ) -> Lesson:
        """Store a person's lesson for tasks like `task`, or for a `tool`; else a house rule.

        It is taken on their word. With `trial`, it is measured and judged like a learned one.
        When it `expires`, it is retired. A call of the tool is refused unless its `guard` holds:
        an expression in CEL, of `args`, `results` and `now`.
        """
        if guard is not None and tool is None:
            raise InputError("A guard needs its tool. Name that too.")
        if guard is not None and redacted(checked_guard(guard), self.redact) != guard:
            raise InputError("The guard holds a secret, or text that redact changes. Leave it out.")
        ending = None if expires is None else _moment(expires, "expires")
        lesson = Lesson(
            id=digest(uuid.uuid4().hex),
            kind="rule",
            text=(text := self._checked_text(text, "rule")),
            status="trial" if trial else "approved",
            author="person",
            task=None if task is None else redacted(_text(task, "task"), self.redact),
            task_id=None if task is None else digest(task),
            tool=None if tool is None else _text(tool, "tool"),
            guard=guard,
            filed_under=text if tool and task is None else None,
            house=task is None and tool is None,
            namespace=self.namespace,
            created_at=now(),
            expires=ending.isoformat(timespec="microseconds") if ending else None,
        )
        by = _name(by)
        self.change(lambda records: records.note(records.add(lesson).id, "added", by))
        return self.get(lesson.id)

    def recall(
        self,
        task: str,
        *,
        task_id: str | None = None,
        mistakes: Sequence[tuple[str, str]] = (),
        user: str | None = None,
    ) -> list[Lesson]:
        """The house rules, and the `k` closest lessons, by default three. It counts nothing.

        For a retry, pass the `mistakes` just made, as (check, key). A `user` gets their own too.
        """
        records, task_id = self.records(user), task_id or digest(task)
        task = redacted(task, self.redact)
        chosen = choose_lessons(
            records, task, task_id, mistakes, self.k or CLOSEST, self.min_similarity, self.budget
        )
        fitting = records.measured(list(within_budget(chosen, {}, self.budget)[0]))
        return [as_heard_by(lesson, user) for lesson in fitting]

    def lessons(self) -> list[Lesson]:
        """Every lesson in the namespace, retired ones too, oldest first."""
        return [lesson for lesson in self.search(limit=None) if lesson.kind != "example"]

    def examples(self) -> list[Lesson]:
        """Every example in the namespace, oldest first: a `task`, with its answer as `text`."""
        return self.search(kind="example", limit=None)

    def search(
        self,
        text: str = "",
        *,
        status: Status | None = None,
        kind: Kind | None = None,
        audience: Audience | None = None,
        limit: int | None = 50,
        offset: int = 0,
    ) -> list[Lesson]:
        """The lessons and examples that put this text in a prompt, in any case, oldest first."""
        if not isinstance(text, str):
            raise InputError(f"The text is {text!r}. Use some text.")
        for name, value, choices in (
            ("status", status, Status),
            ("kind", kind, Kind),
            ("audience", audience, Audience),
        ):
            if value is not None and value not in get_args(choices):
                raise InputError(f"{name} is {value!r}. Use one of {', '.join(get_args(choices))}.")
        _check_number("limit", 0 if limit is None else limit, least=0)
        _check_number("offset", offset, least=0)
        records = self.records()
        return records.measured(
            records.search(Filter(text, status, kind, audience=audience), limit, offset)
        )

    def get(self, id: str) -> Lesson:
        """Raises `InputError` when the namespace has no such lesson."""
        return (records := self.records()).measured([decisions.seen(records, id)])[0]

    def history(self, id: str) -> list[Event]:
        """What has happened to a lesson, oldest first."""
        records = self.records()
        rows = records.history(decisions.seen(records, id).id)
        return [Event(x.at, x.what, x.by, (x.before or {}).get("text")) for x in rows]

    def edit(
        self,
        id: str,
        text: str,
        *,
        trial: bool = False,
        by: str | None = None,
        version: int | None = None,
    ) -> Lesson:
        """Reword a lesson, for the same audience. It is taken on a person's word, or on `trial`.

        Given the `version` that you saw, a lesson that has changed since raises `StaleLessonError`.
        The same holds for `approve` and `reject`.
        """
        text = self._checked_text(text, self.get(id).kind)
        return self._decide(partial(decisions.edit, text=text, trial=bool(trial)), id, by, version)

    def approve(self, id: str, *, by: str | None = None, version: int | None = None) -> Lesson:
        """Put a lesson to use for everyone: one that is pending, rejected, retired or private."""
        return self._decide(decisions.approve, id, by, version)

    def reject(self, id: str, *, by: str | None = None, version: int | None = None) -> Lesson:
        """Take a lesson out of use, and keep it from being learned again."""
        return self._decide(decisions.reject, id, by, version)

    def retire(self, *, mentioning: str, by: str | None = None) -> list[Lesson]:
        """Take out of use all that `search` finds for this text, and return it."""
        wanted, by = Filter(_text(mentioning, "text to look for")), _name(by)

        def change(records: Records) -> list[Lesson]:
            live = [x for x in records.search(wanted) if x.status not in ("retired", "rejected")]
            for lesson in live:
                decisions.retire(records, lesson, by)
            return records.measured(records.lessons(lesson.id for lesson in live))

        return self.change(change)

    def conflicts(self) -> list[tuple[Lesson, Lesson]]:
        """Pairs of lessons in use or pending that may conflict, each with the older first."""
        return conflicts(self.records())

    def summary(self, since: datetime | None = None) -> Summary:
        """The runs, what memory cost, and with a `control`, its effect as a whole."""
        return summary(self.records(), None if since is None else _moment(since, "since"))

    def delete(self, id: str) -> None:
        """Remove a lesson, with its task's text, vector and run, from a folder's files too."""
        self.change(lambda records: records.erase([decisions.seen(records, id)]))
        self.database.scrub()

    def forget(self, *, user: str, namespaces: Sequence[str] | None = None) -> int:
        """Delete all that came from a user's runs. Returns how many lessons and examples went.

        It covers the whole store, unless given `namespaces`. No later `load` brings it back.
        """
        user = _text(user, "user")
        if isinstance(namespaces, str):
            raise InputError(f"namespaces is {namespaces!r}. Use a list of names.")
        if namespaces is None:
            self.change(lambda records: records.forget_everywhere(user))
            names = [self.namespace, *self.database.namespaces(of_user=user)]
        else:
            names = [x for name in namespaces for x in (private_namespace(user, name), name)]
        views = map(self.scoped, dict.fromkeys(names))
        count = sum(view.change(lambda records: records.forget(user)) for view in views)
        self.database.scrub()
        return count

    def clear(self) -> None:
        """Delete all that the namespace holds, rejections too. Its `approval` stays."""

        def change(records: Records) -> None:
            records.clear()
            records.remove(KEPT_RUNS)

        self.change(change)
        self.database.scrub()

    def export(self, path: str | PathLike[str]) -> int:
        """Write the namespace, track records included, as JSON Lines. Returns the lesson count.

        A file that ends in `.md` gets a section with the lessons in use instead, and one named
        `SKILL.md` becomes a skill of the approved and proven ones.
        """
        if Path(path).suffix.lower() == ".md":
            return write_markdown(self.lessons(), Path(path))
        return export(self.database, self.namespace, Path(path))

    def markdown(self) -> str:
        """The lessons in use, for a system prompt."""
        return as_markdown(self.lessons())

    def load(
        self, path: str | PathLike[str], *, replace: bool = False, by: str | None = None
    ) -> Loaded:
        """Merge an export into this namespace, or `replace` all of the namespace with it."""
        snapshot, by = read_export(Path(path), self.namespace, self.redact), _name(by)
        for lesson in (x for x in snapshot.lessons() if x.id in snapshot.edited):
            check_fits(lesson.text, lesson.kind, self.budget)
        apply = roll_back if replace else merge
        loaded = self.change(lambda records: apply(records, snapshot, by))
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
        """The namespaces that hold lessons or kept runs."""
        return self.database.namespaces()

    def warm_up(self) -> None:
        """Download and load the default embedding now, so that no request waits for it.

        If that fails, it warns, and the first use tries again.
        """
        redacted("The rules for secrets are compiled on first use.", None)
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
            return opened.reembed()

    def move_to_ledger(self) -> int:
        """Move what an earlier release kept on the Chroma server into this store's empty ledger.

        Returns the lesson count. Stop other writers first. If it is interrupted, call it again.
        """
        self._check_unfrozen()
        if not isinstance(backend := self.database.backend, ServerAndLedger):
            raise InputError("Lessons move from a Chroma server to a ledger. Name both of them.")
        return move(backend.server, self.database)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    # For the learner and the service. These are not part of the stable interface.

    def records(self, user: str | None = None) -> Records:
        records = self.database.read(self.namespace)
        records.user = user
        return records

    def change(self, change: Callable[[Records], T]) -> T:
        self._check_unfrozen()

        def recording_approval(records: Records) -> T:
            if self._approval and records.setting(Approval).required is None:  # a `scoped` view
                records.set(Approval, required=True)
            return change(records)

        return self.database.write(self.namespace, recording_approval)

    def needs_approval(self, records: Records) -> bool:
        if self._approval is None:
            return bool(records.setting(Approval).required)
        return self._approval

    def _checked_text(self, text: str, kind: Kind) -> str:
        return check_fits(redacted(_text(text, "lesson").strip(), self.redact), kind, self.budget)

    def _decide(
        self, decide: Callable[..., None], id: str, by: str | None, version: int | None
    ) -> Lesson:
        by = _name(by)
        _check_number("version", 1 if version is None else version, least=1)
        self.change(lambda records: decide(records, decisions.seen(records, id, version), by))
        return self.get(id)

    def _check_unfrozen(self) -> None:
        if self.is_frozen:
            raise StoreError("This view is frozen. Change the store that it was made from.")


def _check_number(argument: str, value: object, *, least: int) -> None:
    if type(value) is not int or value < least:
        raise InputError(f"{argument} is {value!r}. Use a whole number from {least}.")


def _moment(value: object, argument: str) -> datetime:
    """The time in UTC. One with no time zone is in local time, as everywhere in Python."""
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
