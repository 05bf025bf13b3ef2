"""`Records`: every query on one namespace, for the length of one operation."""

import time
import uuid
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from langgraph_reflexion.core.attempts import Mistake
from langgraph_reflexion.core.ids import digest, now
from langgraph_reflexion.core.result import REVIEW
from langgraph_reflexion.core.text import words
from langgraph_reflexion.memory.evidence import Counted, Evidence
from langgraph_reflexion.memory.lesson import (
    REPORT,
    USE_COUNTS,
    Audience,
    Group,
    Kind,
    Lesson,
    Status,
    Stored,
    Trial,
)
from langgraph_reflexion.memory.storage.ledger import Sql
from langgraph_reflexion.memory.storage.schema import (
    CONTROL,
    DAYS,
    DRAWS,
    EVENTS,
    KEPT_FACTS,
    KEPT_RUNS,
    LESSONS,
    MARKS,
    MISTAKES,
    RUNS,
    SETTING_TYPES,
    SETTINGS,
    TASKS,
    Counts,
    Day,
    Draws,
    EventRow,
    Header,
    MarkKind,
    MarkRow,
    MistakeRow,
    Run,
    SettingRow,
    TaskLink,
    rule_id,
    searchable,
)
from langgraph_reflexion.memory.storage.shelves import PRIVATE, Shared, ShelfName
from langgraph_reflexion.memory.storage.similarity import Vector
from langgraph_reflexion.memory.storage.tables import (
    RowCache,
    Rows,
    Table,
    adapter_of,
    pages,
    placeholders,
)
from langgraph_reflexion.memory.storage.vectors import Vectors

S = TypeVar("S", bound=Stored)

RUNS_KEPT, MARKS_KEPT = 130_000, 1_000_000
PRUNE_EVERY = 4096  # rows, on average, since finding the oldest is slow
TASKS_OF_A_LESSON, FORMS_OF_A_POINT, ALIKE_TURNS = 100, 50, 50

_EVERYWHERE = ""  # in place of a space, for a mark that holds in all
_UNLINKED: dict[Table[Any], str] = {
    MISTAKES: 'task = NULL, task_id = NULL, "user" = NULL',
    RUNS: 'forgotten = TRUE, "user" = NULL, lessons = NULL, holdout = NULL, '
    "turn = NULL, reply = NULL",
}
_SETTING_NAMES = {kind: name for name, kind in SETTING_TYPES.items()}
_IN_USE = (
    "status IN ('candidate', 'trial', 'proven', 'approved') AND (expires IS NULL OR expires > ?)"
)
_HEARD = "AND (audience = 'everyone' OR COALESCE(\"user\", '') = ?)"
_BY_NEED = "ORDER BY priority DESC, needed_at DESC"
_STATUS = "CASE WHEN expires <= ? AND status <> 'rejected' THEN 'retired' ELSE status END"
_GROUP = (
    f"CASE {_STATUS} WHEN 'pending' THEN 'pending' WHEN 'rejected' THEN 'unused' "
    "WHEN 'retired' THEN (CASE WHEN harmful THEN 'harmful' ELSE 'unused' END) ELSE 'used' END"
)
# Retired lessons go first, then untried ones, and last the proven, approved and house rules.
_LEAST_USEFUL = """
    AND (status IN ('retired', 'pending') OR expires <= ? OR author <> 'person' OR kind <> 'rule'
        OR audience <> 'everyone')
    ORDER BY CASE
        WHEN status = 'retired' OR (expires <= ? AND status <> 'rejected') THEN 0
        WHEN status = 'pending' OR (status = 'candidate' AND NOT house) THEN 1
        WHEN (status = 'trial' AND NOT house) OR audience <> 'everyone' THEN 2
        ELSE 3
    END, audience = 'everyone', helped + copies, created_at
"""


@dataclass(frozen=True)
class Filter:
    """Which lessons a search finds. The text may stand in any part that can reach a prompt."""

    text: str = ""
    status: Status | None = None
    kind: Kind | None = None
    group: Group | None = None
    audience: Audience | None = None
    disputed: bool = False

    def as_sql(self) -> list[Any]:
        """The conditions, followed by their parameters."""
        conditions: dict[str, list[Any]] = {
            "AND replace(searchable, ?, '') <> searchable": [searchable(self.text)],
            f"AND {_STATUS} = ?": [now(), self.status],
            "AND kind = ?": [self.kind],
            "AND audience = ?": [self.audience],
            "AND (dispute IS NOT NULL) = ?": [self.disputed],
            f"AND {_GROUP} = ?": [now(), self.group],
        }
        given = {sql: values for sql, values in conditions.items() if values[-1]}
        return [" ".join(given), *(value for values in given.values() for value in values)]


class Records(Rows):
    """Anyone may read. Changes are made inside `Database.write`, which commits them.

    Attributes:
        user: Whose run it serves. What is found for a prompt is what they may hear.
        created: The lessons and the mistakes that this operation has added, by table.
        needed: The ids of the lessons that it has found to be needed again.
        discarded: Set it to undo this operation's changes.
    """

    def __init__(
        self, sql: Sql, namespace: str, header: Header, vectors: Vectors, seen: RowCache
    ) -> None:
        super().__init__(sql, digest(namespace), seen)
        self.namespace, self.vectors, self.embedder = namespace, vectors, vectors.embedder
        self.created: dict[Table[Any], list[str]] = {LESSONS: [], MISTAKES: []}
        self.needed: list[str] = []
        self.user: str | None = None
        self.discarded = False
        self._source, self._deleted_versions = header.writer, dict[str, int]()

    # Reading lessons

    def lesson(self, id: str) -> Lesson | None:
        """One lesson, without its baseline and evidence. `measured` adds those."""
        stored = self.get(LESSONS, id)
        return stored and _as_of_now(stored)

    def lessons(self, ids: Iterable[str]) -> list[Lesson]:
        """Those that exist, in the order of the ids."""
        return list(map(_as_of_now, self.get_all(LESSONS, ids)))

    def search(
        self, wanted: Filter, limit: int | None = None, offset: int = 0, *, newest: bool = False
    ) -> list[Lesson]:
        """A page of the matching lessons and examples, the oldest first unless `newest`."""
        where, *values = wanted.as_sql()
        order = "created_at DESC, id DESC" if newest else "created_at, id"
        page = [min(number, 2**62) for number in (2**62 if limit is None else limit, offset)]
        return self._lessons(f"{where} ORDER BY {order} LIMIT ? OFFSET ?", *values, *page)

    def all_lessons(self) -> list[Lesson]:
        """Every lesson and example with its evidence, the oldest first."""
        return self.measured(self.search(Filter()))

    def count_matching(self, wanted: Filter) -> int:
        return self.total(LESSONS, *wanted.as_sql())

    def house_rules(self, limit: int) -> list[Lesson]:
        """Those in use: people's first, and then the most recently needed."""
        return self._heard(f"AND house AND {_IN_USE} {_BY_NEED} LIMIT ?", now(), limit)

    def tool_rules(self, tools: Collection[str], limit: int) -> list[Lesson]:
        """The rules in use about these tools, in the order of `house_rules`."""
        where = f"AND tool IS NOT NULL AND tool IN ({placeholders(tools)}) AND {_IN_USE}"
        return self._heard(f"{where} {_BY_NEED} LIMIT ?", *tools, now(), limit) if tools else []

    def tools_with_rules(self) -> list[str]:
        query = "SELECT DISTINCT tool FROM reflexion_lessons WHERE space = ? AND tool IS NOT NULL"
        return sorted(tool for (tool,) in self.sql.run(query, [self.space]))

    def guarding(self, tool: str) -> list[Lesson]:
        """All lessons in use that have a guard for this tool, the oldest first."""
        return self._heard(
            f"AND tool = ? AND guard IS NOT NULL AND {_IN_USE} ORDER BY created_at", tool, now()
        )

    def proposing_guards(self, tools: Collection[str], limit: int) -> list[Lesson]:
        """Every user's lessons whose guard for one of these tools waits for its backtest."""
        where = f"AND tool IN ({placeholders(tools)}) AND proposed_guard IS NOT NULL AND {_IN_USE}"
        return self._lessons(f"{where} {_BY_NEED} LIMIT ?", *tools, now(), limit) if tools else []

    def task_lessons(self, task_id: str, limit: int | None = None) -> list[Lesson]:
        """Those that a task taught or needed: people's first, and then the latest."""
        heard = f"SELECT 1 FROM reflexion_lessons AS x WHERE x.space = ? AND id = lesson {_HEARD}"
        where = f"AND task = ? AND EXISTS ({heard})"
        links = self.select(TASKS, where, digest(task_id), self.space, self.user or "")
        found = self.lessons(x.lesson for x in sorted(links, key=lambda link: -link.at))
        live = (x for x in found if x.status not in ("retired", "rejected"))
        return sorted(live, key=lambda lesson: lesson.priority < 1)[:limit]

    def nearest(self, kind: Shared, task: str, count: int) -> dict[str, Vector]:
        """The closest that are shared, and the user's own closest, each with its task's vector."""
        own = self.vectors.nearest_of_user(PRIVATE[kind], self.user, task, count)
        return self.vectors.nearest(kind, task, count) | own

    def texts(self, ids: Collection[str]) -> dict[str, str]:
        """The words of these lessons, without the cost of reading them whole."""
        where = f"space = ? AND id IN ({placeholders(ids)})"
        query = f"SELECT id, text FROM reflexion_lessons WHERE {where}"
        return dict(map(tuple, self.sql.run(query, [self.space, *ids]))) if ids else {}

    def reports(self, limit: int) -> list[Lesson]:
        """The agents' own reports that the user hears, the latest first."""
        where = "AND \"check\" = ? AND failure IS NULL AND status <> 'retired'"
        return self._heard(f"{where} ORDER BY created_at DESC LIMIT ?", REPORT, limit)

    def examples_near(self, task: str, count: int) -> list[Lesson]:
        """The closest shared examples, and the closest private ones, whoever's they are."""
        shelves: tuple[ShelfName, ...] = ("examples", PRIVATE["examples"])
        return self.lessons(id for x in shelves for id in self.vectors.nearest(x, task, count))

    def count_examples(self) -> int:
        """Those in use, whoever hears them."""
        return self.vectors.size("examples") + self.vectors.size(PRIVATE["examples"])

    def on_point(self, id: str) -> list[Lesson]:
        """The lesson with this id and the private forms of it, of all users, the latest first."""
        others = self._lessons(
            "AND point = ? ORDER BY created_at DESC LIMIT ?", id, FORMS_OF_A_POINT
        )
        return list(dict.fromkeys([*self.lessons([id, digest(id, self.user)]), *others]))

    def rule(self, mistake: Mistake) -> Lesson | None:
        """The mistake's current rule: the shared one, or else the user's own."""
        forms = self.on_point(rule_id(mistake, self.mistake(mistake)))
        heard = (x for x in forms if x.is_heard_by(self.user) and not x.refusal)
        return min(heard, key=lambda x: (x.status == "retired", x.audience), default=None)

    def remarks(self, limit: int) -> list[Lesson]:
        """Every user's feedback, the most recently said first."""
        return self._lessons(
            "AND remarked_at IS NOT NULL AND status <> 'retired' ORDER BY remarked_at DESC LIMIT ?",
            limit,
        )

    def episode_lessons(self, limit: int) -> list[Lesson]:
        """A model's reflections on every user's failed episodes, the latest first."""
        return self._lessons(
            "AND kind = 'reflection' AND \"check\" IS NULL AND failure IS NULL "
            "AND status NOT IN ('retired', 'candidate') ORDER BY created_at DESC LIMIT ?",
            limit,
        )

    def cases(self) -> list[Lesson]:
        """The examples that have joined the casebook, the earliest first."""
        return self._heard("AND cased_at IS NOT NULL ORDER BY cased_at")

    def retired_as_stale(self, name: str) -> list[Lesson]:
        return self._lessons("AND stale = ? AND status = 'retired'", name)

    def least_useful(self, limit: int) -> list[Lesson]:
        """The lessons to forget first. A person's rule in use is never among them."""
        new = self.created[LESSONS]
        ranked = self._lessons(f"{_LEAST_USEFUL} LIMIT ?", now(), now(), limit + len(new))
        return [lesson for lesson in ranked if lesson.id not in new][:limit]

    def measured(self, lessons: Sequence[Lesson]) -> list[Lesson]:
        """The lessons with their baselines and their evidence."""
        keys = {x: _baseline_keys(x) for x in lessons}
        wanted = (key for pair in keys.values() for key in pair)
        counts = {row.digest: row for row in self.get_all(MISTAKES, wanted)}
        found = self.evidence({x.id: x.trial for x in lessons if x.kind != "example"})

        def measure(lesson: Lesson) -> Lesson:
            check, mistake = map(counts.get, keys[lesson])
            graded, failed = check.graded if check else 0, mistake.failed if mistake else 0
            # First attempts that had it, its own task's included, are no baseline.
            without = max(0, graded - lesson.uses - lesson.own_uses)
            misses = max(0, failed - (lesson.uses - lesson.helped) - lesson.own_misses)
            evidence = found.get(lesson.id, Evidence())
            return replace(
                lesson,
                baseline_uses=without,
                baseline_passed=max(0, without - misses),
                evidence=evidence if evidence.by_chance else None,
            )

        return list(map(measure, lessons))

    def history(self, id: str) -> list[EventRow]:
        return self.select(EVENTS, "AND lesson = ? ORDER BY at, what", id)

    # Changing lessons

    def add(self, lesson: Lesson) -> Lesson:
        """Store a new lesson. One that replaces another under the same id is its next version."""
        version, priority = self._deleted_versions.get(lesson.id, 0) + 1, lesson.author == "person"
        lesson = replace(lesson, version=version, priority=int(priority), needed_at=time.time())
        self.store([lesson])
        self.created[LESSONS].append(lesson.id)
        return lesson

    def store(self, lessons: Sequence[Lesson]) -> None:
        """Write lessons as they are, each with the link to its own task."""
        self.put(LESSONS, *lessons)
        self.put(TASKS, *own_task_links(lessons), overwrite=False)
        self.vectors.touched.update(lesson.id for lesson in lessons)

    def save(self, lesson: Lesson, **changes: Any) -> Lesson:
        """Change a lesson as stored now. A new text, status or audience makes a new version."""
        if not (old := self.get(LESSONS, lesson.id)):
            return replace(lesson, **changes)
        if all(getattr(old, name) == value for name, value in changes.items()):
            return _as_of_now(old)
        new = replace(old, **changes)
        if any(
            getattr(new, x) != getattr(old, x) for x in ("text", "status", "expires", "audience")
        ):
            new = replace(new, version=old.version + 1)
            if new.author == "person" or old.reach == "nothing":
                priority = 1 if new.author == "person" else new.priority
                new = replace(new, priority=priority, needed_at=time.time())
        if new.user != old.user:  # forgetting the earlier user would no longer find their words
            self.update(EVENTS, "before = NULL", "lesson = ?", [new.id])
        self.store([new])
        return _as_of_now(new)

    def need(self, lesson: Lesson, task_id: str, *, first: bool = False) -> None:
        """Note that a task needed the lesson. With `first`, it ranks as a person's lesson does."""
        self.needed.append(lesson.id)
        self.save(lesson, priority=int(first or lesson.author == "person"), needed_at=time.time())
        if not lesson.house and self.get(LESSONS, lesson.id) is not None:
            self.put(TASKS, TaskLink(lesson=lesson.id, task=digest(task_id), at=time.time()))
            others = "lesson = ? AND task <> ?", lesson.id, digest(lesson.task_id)
            self.keep_newest(TASKS, TASKS_OF_A_LESSON, *others)

    def delete(self, ids: Collection[str]) -> None:
        """Remove lessons with their history, their evidence and their vectors."""
        self._deleted_versions |= {x.id: x.version for x in self.get_all(LESSONS, ids)}
        for page in pages(ids):
            self.remove(LESSONS, f"id IN ({placeholders(page)})", *page)
            self.remove(DRAWS, f"subject IN ({placeholders(page)})", *page)
        self.vectors.touched.update(ids)

    def note(self, id: str, what: str, by: str | None = None, **decision: Any) -> None:
        """Add to a lesson's history. Of an event that keeps repeating, the first and last stay."""
        if not self.get(LESSONS, id):
            return
        latest = self.select(EVENTS, "AND lesson = ? ORDER BY at DESC LIMIT 2", id)
        if not decision and [(x.what, x.by) for x in latest] == [(what, by)] * 2:
            self.remove(EVENTS, "lesson = ? AND at = ?", id, latest[0].at)
        at = now(after=latest[0].at) if latest else now()
        self.put(EVENTS, EventRow(lesson=id, at=at, what=what, by=by, **decision))

    def count_uses(self, steps: Mapping[str, Mapping[str, int]]) -> None:
        """By lesson, add to the counts of its `TrackRecord`."""
        rows = ([*(int(own.get(x, 0)) for x in USE_COUNTS), id] for id, own in steps.items())
        known = self.get_all(LESSONS, steps)
        self.update(LESSONS, ", ".join(f"{x} = {x} + ?" for x in USE_COUNTS), "id = ?", *rows)
        for lesson in known:
            sums: dict[str, Any] = {x: getattr(lesson, x) + n for x, n in steps[lesson.id].items()}
            self._seen.setdefault(LESSONS, {})[lesson.id,] = replace(lesson, **sums)

    # Mistakes, runs and counts

    def mistake(self, mistake: Mistake) -> MistakeRow:
        return self.get(MISTAKES, digest(*mistake)) or MistakeRow(digest=digest(*mistake))

    def knows(self, mistake: Mistake) -> bool:
        return self.get(MISTAKES, digest(*mistake)) is not None

    def save_mistake(self, mistake: Mistake, **changes: Any) -> None:
        if not self.knows(mistake):
            self.created[MISTAKES].append(digest(*mistake))
        self.put(MISTAKES, replace(self.mistake(mistake), **changes))

    def count_checks(self, failed: Mapping[str | None, bool]) -> None:
        """Count one graded attempt for each check. `None` stands for all checks together."""
        rows = (MistakeRow(digest=digest(x), graded=1, failed=int(failed[x])) for x in failed)
        self.increase(MISTAKES, ("graded", "failed"), *rows)

    def count_mistakes(self) -> int:
        return self.total(MISTAKES, "AND graded = 0")

    def forget_rare_mistakes(self, count: int) -> None:
        """Delete the rows of the rarest mistakes. Their rules stay."""
        new = self.created[MISTAKES]
        rarest = self.select(
            MISTAKES, "AND graded = 0 ORDER BY house, failed LIMIT ?", count + len(new)
        )
        for page in pages([x.digest for x in rarest if x.digest not in new][:count]):
            self.remove(MISTAKES, f"digest IN ({placeholders(page)})", *page)

    def run(self, run_id: str) -> Run | None:
        return self.get(RUNS, digest(run_id))

    def save_run(self, run_id: str, **changes: Any) -> Run:
        return self.change_run(
            self.run(run_id) or Run(run=digest(run_id), at=time.time()), **changes
        )

    def change_run(self, run: Run, **changes: Any) -> Run:
        known, run = self.get(RUNS, run.run), replace(run, **changes)
        if run != known:
            self.put(RUNS, run)
        if not known and int(run.run, 16) % PRUNE_EVERY == 0:
            self.keep_newest(RUNS, RUNS_KEPT)
        return run

    def runs_of_turn(self, turn: str) -> list[Run]:
        """The latest runs that served a turn with this digest, the latest first."""
        return self.select(RUNS, "AND turn = ? ORDER BY at DESC LIMIT ?", turn, ALIKE_TURNS)

    def count_learned(self) -> int:
        """The lessons and examples that runs have taught, and that are or were in use."""
        return self.total(LESSONS, "AND run_id IS NOT NULL AND status <> 'pending'")

    def runs_between(self, start: float, end: float) -> list[Run]:
        return self.select(RUNS, "AND at >= ? AND at < ?", start, end)

    def evidence(self, trials: Mapping[str, Trial]) -> dict[str, Evidence]:
        """For each subject, the sum of the draws in its trial."""
        draws = defaultdict[str, list[Draws]](list)
        for row in self.among(DRAWS, "subject", trials):
            draws[row.subject].append(row)
        return {subject: evidence_in(draws[subject], trial) for subject, trial in trials.items()}

    def days_since(self, day: str) -> list[Day]:
        return self.select(DAYS, "AND day >= ?", day)

    def control_since(self, day: str) -> list[Draws]:
        return self.select(DRAWS, "AND subject = ? AND day >= ?", CONTROL, day)

    def count(self, table: Table[Any], rows: Sequence[Counts]) -> None:
        """Add the rows' counts to this store's own, in `DRAWS` or `DAYS`."""
        own = (replace(row, source=self._source, revision=1) for row in rows)
        if rows:
            self.increase(table, [x for x in table.fields if x not in table.key], *own)

    # Marks and settings

    def marked_at(self, kind: MarkKind, *what: object) -> float | None:
        """When this was marked, if it was."""
        row = self.get(MARKS, kind, digest(*what))
        return row.at if row else None

    def mark(self, kind: MarkKind, *what: object) -> None:
        self.put(MARKS, _mark_row(kind, *what))

    def mark_learned(self, *what: object) -> bool:
        """Mark a part of a run as learned from. Returns whether that is the first time."""
        row = _mark_row("learned", *what)
        statement = f"{MARKS.insert} NOTHING RETURNING 1"
        is_new = bool(self.sql.run(statement, [self.space, *MARKS.values_of(row)]))
        self._seen.pop(MARKS, None)
        if is_new and int(row.mark, 16) % PRUNE_EVERY == 0:
            self.keep_newest(MARKS, MARKS_KEPT, "kind = 'learned'")
        return is_new

    def is_barred(self, lesson: Lesson) -> bool:
        """Whether a person has rejected these words, or a rule for this mistake."""
        return any(self.get(MARKS, "rejected", mark) for mark in _rejection_marks(lesson))

    def set_barred(self, lesson: Lesson, barred: bool) -> None:
        for mark in _rejection_marks(lesson):
            if barred:
                self.put(MARKS, MarkRow(kind="rejected", mark=mark))
            else:
                self.remove(MARKS, "kind = 'rejected' AND mark = ?", mark)

    def setting(self, kind: type[S]) -> S:
        self.get_all(SETTINGS, SETTING_TYPES)  # an operation that needs one needs several
        row = self.get(SETTINGS, _SETTING_NAMES[kind])
        return adapter_of(kind).validate_python(row.value) if row else kind()

    def set(self, kind: type[Stored], **changes: Any) -> None:
        if (new := replace(old := self.setting(kind), **changes)) != old:
            value = adapter_of(kind).dump_python(new)
            self.put(SETTINGS, SettingRow(name=_SETTING_NAMES[kind], value=value))

    # Erasing

    def erase(self, lessons: Sequence[Lesson]) -> None:
        """Delete lessons, and the runs and records that quote their tasks, and ask for a scrub."""
        self.delete([lesson.id for lesson in lessons])
        for run in self.among(KEPT_FACTS, "id", (x.run_id for x in lessons if x.run_id)):
            self.remove(KEPT_RUNS, "chat = ?", run.chat)
        tasks = {x.search_text for x in lessons if x.task}
        mistakes = {digest(x.check, x.mistake) for x in lessons if x.mistake}
        quoting = [*self.among(MISTAKES, "task", tasks), *self.get_all(MISTAKES, mistakes)]
        self.put(MISTAKES, *(replace(x, task=None, task_id=None, user=None) for x in quoting))
        self.mark("erasure", uuid.uuid4().hex)

    def forget(self, user: str) -> int:
        """Erase all that came from a user's runs, and return how many lessons that was."""
        self.erase(theirs := self.select(LESSONS, 'AND "user" = ?', user))
        for table, unlinked in _UNLINKED.items():
            self.update(table, unlinked, '"user" = ?', [user])
        self.remove(KEPT_RUNS, '"user" = ?', user)
        self.mark("forgotten", user)
        return len(theirs)

    def forget_everywhere(self, user: str) -> None:
        """Unlink a user in every namespace, also in those that hold no lesson of theirs."""
        for table, unlinked in _UNLINKED.items():
            self.sql.run(f'UPDATE {table.sql_name} SET {unlinked} WHERE "user" = ?', [user])
        self.sql.run('DELETE FROM reflexion_kept WHERE "user" = ?', [user])
        self._seen.clear()
        Rows(self.sql, _EVERYWHERE).put(MARKS, _mark_row("forgotten", user))

    def forgotten_since(self, user: str | None, moment: float) -> bool:
        """Whether the user was forgotten at that time or later."""
        if not user:
            return False
        marks = (
            x.get(MARKS, "forgotten", digest(user)) for x in (self, Rows(self.sql, _EVERYWHERE))
        )
        return any(mark and mark.at >= moment for mark in marks)

    def clear(self) -> None:
        """Erase the namespace, except its kept runs, its approval and who was forgotten."""
        ids = self.sql.run("SELECT id FROM reflexion_lessons WHERE space = ?", [self.space])
        self.vectors.touched.update(id for (id,) in ids)
        for table in (LESSONS, MISTAKES, RUNS, DRAWS, DAYS):
            self.remove(table)
        self.remove(MARKS, "kind IN ('learned', 'rejected')")
        self.remove(SETTINGS, "name <> 'approval'")
        self.mark("erasure", uuid.uuid4().hex)

    def _heard(self, rest: str, *parameters: Any) -> list[Lesson]:
        return self._lessons(f"{_HEARD} {rest}", self.user or "", *parameters)

    def _lessons(self, rest: str, *parameters: Any) -> list[Lesson]:
        return list(map(_as_of_now, self.select(LESSONS, rest, *parameters)))


def own_task_links(lessons: Iterable[Lesson]) -> list[TaskLink]:
    return [
        TaskLink(lesson=x.id, task=digest(x.task_id), at=x.needed_at)
        for x in lessons
        if x.task_id and x.kind != "example"
    ]


def evidence_in(draws: Iterable[Draws], trial: Trial) -> Evidence:
    """The sum of the draws that count in a trial."""
    sums = defaultdict[float, Counter[str]](Counter)
    for row in draws:
        if row.trial == trial.number and not (row.by_tool and trial.graded):
            sums[row.chance].update({name: getattr(row, name) for name in Counted._fields})
            if row.by_tool:  # these runs are also counted as ungraded
                sums[row.chance]["shown_ungraded"] -= row.shown_passed + row.shown_failed
                sums[row.chance]["withheld_ungraded"] -= row.withheld_passed + row.withheld_failed
    return Evidence(tuple((x, Counted(**+sums[x])) for x in sorted(sums) if +sums[x]))


def _mark_row(kind: MarkKind, *what: object) -> MarkRow:
    return MarkRow(kind=kind, mark=digest(*what), at=time.time())


def _as_of_now(lesson: Lesson) -> Lesson:
    """An expiry writes nothing, so that a frozen store heeds it too."""
    expired = lesson.expires and lesson.expires <= now() and lesson.status != "rejected"
    return replace(lesson, status="retired") if expired else lesson


def _baseline_keys(lesson: Lesson) -> tuple[str, str]:
    """The rows that count a lesson's chances to fail, and its failures."""
    check = digest(lesson.check)
    return check, digest(lesson.check, lesson.mistake) if lesson.mistake else check


def _rejection_marks(lesson: Lesson) -> list[str]:
    said = words((lesson.check == REVIEW and lesson.failure) or lesson.text) or [lesson.text]
    of_words = digest(said, lesson.search_text if lesson.kind == "example" else None)
    return [of_words, lesson.point or lesson.id] if lesson.mistake else [of_words]
