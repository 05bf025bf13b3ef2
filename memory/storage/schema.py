"""The stored format: the tables, and the type of each one's rows.

A `space` is the digest of a namespace. A column that holds a list or a record holds it as JSON.
"""

import json
import uuid
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from functools import lru_cache
from typing import Annotated, Any, Literal

from pydantic import Field
from typing_extensions import TypedDict

from langgraph_reflexion.core.attempts import Mistake
from langgraph_reflexion.core.conversation import ToolCall
from langgraph_reflexion.core.errors import StoreError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import Holdout
from langgraph_reflexion.core.text import one_line
from langgraph_reflexion.memory.lesson import Amount, Audience, Count, Lesson, Status, Stored, Trial
from langgraph_reflexion.memory.runs import KeptRun, RunFacts
from langgraph_reflexion.memory.storage.ledger import Sql
from langgraph_reflexion.memory.storage.tables import Table

FORMAT = 4
GROUP, CONTROL = "examples", "memory"  # what a draw can withhold, besides one lesson

SCHEMA = """
-- Its one row is the header. Every release looks here, and refuses a format that is newer.
CREATE TABLE IF NOT EXISTS reflexion_records (
    id TEXT PRIMARY KEY, space TEXT NOT NULL, kind TEXT NOT NULL, json TEXT NOT NULL
);

CREATE TABLE reflexion_lessons (
    space TEXT, id TEXT, namespace TEXT NOT NULL, version BIGINT NOT NULL,
    kind TEXT NOT NULL, status TEXT NOT NULL, author TEXT NOT NULL, house BOOLEAN NOT NULL,
    created_at TEXT NOT NULL, expires TEXT,
    -- Who hears it, and where it came from
    audience TEXT NOT NULL,
    task_id TEXT, run_id TEXT, "user" TEXT, "check" TEXT, tool TEXT, mistake TEXT, about TEXT,
    -- How it stands to others, and why it is out of use
    copies BIGINT NOT NULL, repeated_at TEXT, point TEXT, overrides TEXT,
    compatible TEXT, answers TEXT,
    stale TEXT, refusal TEXT, dispute TEXT, was_on_trial BOOLEAN NOT NULL,
    -- Its track record
    uses BIGINT NOT NULL, helped BIGINT NOT NULL, own_uses BIGINT NOT NULL,
    own_misses BIGINT NOT NULL, prompts BIGINT NOT NULL, tokens BIGINT NOT NULL, trial TEXT,
    priority BIGINT NOT NULL, needed_at DOUBLE PRECISION NOT NULL, cased_at DOUBLE PRECISION,
    -- Derived from the others, to filter by
    harmful BOOLEAN NOT NULL, remarked_at TEXT,
    -- What it says. SQLite reaches a column more slowly behind a long one, so these stand last
    text TEXT NOT NULL, task TEXT, failure TEXT, edit TEXT, steps TEXT, calls TEXT,
    own_values TEXT, own_terms TEXT, filed_under TEXT, stand_ins TEXT,
    guard TEXT, proposed_guard TEXT, searchable TEXT NOT NULL,
    PRIMARY KEY (space, id)
);
CREATE INDEX reflexion_lessons_by_age ON reflexion_lessons (space, created_at, id);
CREATE INDEX reflexion_house_rules ON reflexion_lessons (space, priority, needed_at) WHERE house;
CREATE INDEX reflexion_tool_rules ON reflexion_lessons (space, priority, needed_at)
    WHERE tool IS NOT NULL;
CREATE INDEX reflexion_remarks ON reflexion_lessons (space, remarked_at)
    WHERE remarked_at IS NOT NULL;
CREATE INDEX reflexion_lessons_by_user ON reflexion_lessons (space, "user", created_at)
    WHERE audience <> 'everyone';
CREATE INDEX reflexion_points ON reflexion_lessons (space, point) WHERE point IS NOT NULL;
CREATE INDEX reflexion_casebook ON reflexion_lessons (space, cased_at) WHERE cased_at IS NOT NULL;

CREATE TABLE reflexion_tasks (
    space TEXT, lesson TEXT, task TEXT, at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (space, lesson, task),
    FOREIGN KEY (space, lesson) REFERENCES reflexion_lessons ON DELETE CASCADE
);
CREATE INDEX reflexion_tasks_by_task ON reflexion_tasks (space, task, lesson, at);

CREATE TABLE reflexion_events (
    space TEXT, lesson TEXT, at TEXT, what TEXT, "by" TEXT, version BIGINT, before TEXT,
    PRIMARY KEY (space, lesson, at, what),
    FOREIGN KEY (space, lesson) REFERENCES reflexion_lessons ON DELETE CASCADE
);

CREATE TABLE reflexion_mistakes (
    space TEXT, digest TEXT, graded BIGINT NOT NULL, failed BIGINT NOT NULL,
    task TEXT, task_id TEXT, "user" TEXT, house BOOLEAN NOT NULL,
    generation BIGINT NOT NULL, refusals BIGINT NOT NULL, pause BIGINT NOT NULL,
    PRIMARY KEY (space, digest)
);

CREATE TABLE reflexion_runs (
    space TEXT, run TEXT, at DOUBLE PRECISION NOT NULL, "user" TEXT, forgotten BOOLEAN NOT NULL,
    task_id TEXT, lessons TEXT, examples TEXT, tokens BIGINT NOT NULL,
    nanodollars BIGINT, holdout TEXT, trials TEXT, outcome TEXT, grade BOOLEAN,
    turn TEXT, reply TEXT, earlier TEXT,
    PRIMARY KEY (space, run)
);
CREATE INDEX reflexion_runs_by_age ON reflexion_runs (space, at);
CREATE INDEX reflexion_runs_by_turn ON reflexion_runs (space, turn, at) WHERE turn IS NOT NULL;

CREATE TABLE reflexion_kept (
    space TEXT, id TEXT, namespace TEXT NOT NULL, chat TEXT NOT NULL, number BIGINT NOT NULL,
    at DOUBLE PRECISION NOT NULL, expires DOUBLE PRECISION NOT NULL, "user" TEXT, passed BOOLEAN,
    ending TEXT, recalled TEXT, withheld TEXT, taught TEXT, request TEXT NOT NULL, signs TEXT,
    steps TEXT,
    PRIMARY KEY (space, id)
);
CREATE INDEX reflexion_kept_by_expiry ON reflexion_kept (space, expires);
CREATE INDEX reflexion_kept_by_chat ON reflexion_kept (space, chat);
CREATE INDEX reflexion_kept_by_ending ON reflexion_kept (space, ending) WHERE ending IS NOT NULL;

CREATE TABLE reflexion_draws (
    space TEXT, subject TEXT, trial BIGINT, day TEXT, chance DOUBLE PRECISION, by_tool BOOLEAN,
    source TEXT, revision BIGINT NOT NULL,
    shown_passed BIGINT NOT NULL, shown_failed BIGINT NOT NULL,
    withheld_passed BIGINT NOT NULL, withheld_failed BIGINT NOT NULL,
    shown_ungraded BIGINT NOT NULL, withheld_ungraded BIGINT NOT NULL,
    shown_silent BIGINT NOT NULL, withheld_silent BIGINT NOT NULL,
    PRIMARY KEY (space, subject, trial, day, chance, by_tool, source)
);

CREATE TABLE reflexion_days (
    space TEXT, day TEXT, source TEXT, revision BIGINT NOT NULL,
    runs BIGINT NOT NULL, graded BIGINT NOT NULL, passed BIGINT NOT NULL,
    advice_tokens BIGINT NOT NULL, model_calls BIGINT NOT NULL, learning_tokens BIGINT NOT NULL,
    priced_tokens BIGINT NOT NULL, nanodollars BIGINT NOT NULL,
    PRIMARY KEY (space, day, source)
);

CREATE TABLE reflexion_marks (
    kind TEXT, space TEXT, mark TEXT, at DOUBLE PRECISION NOT NULL,
    PRIMARY KEY (kind, space, mark)
);

CREATE TABLE reflexion_settings (
    space TEXT, name TEXT, value TEXT NOT NULL,
    PRIMARY KEY (space, name)
);

CREATE TABLE reflexion_shelves (
    space TEXT, name TEXT, size BIGINT NOT NULL, version BIGINT NOT NULL, large BOOLEAN NOT NULL,
    PRIMARY KEY (space, name)
);

-- Each change to a shelf. The vector is NULL if the lesson has left, or has a later one.
CREATE TABLE reflexion_shelf_changes (
    space TEXT, shelf TEXT, version BIGINT, lesson TEXT NOT NULL, task TEXT, vector BYTEA,
    PRIMARY KEY (space, shelf, version)
);
CREATE INDEX reflexion_shelved ON reflexion_shelf_changes (space, lesson, shelf, task)
    WHERE vector IS NOT NULL;
CREATE INDEX reflexion_unshelved ON reflexion_shelf_changes (space, shelf, version)
    WHERE vector IS NULL;

CREATE TABLE reflexion_statements (
    space TEXT, lesson TEXT, statement TEXT NOT NULL, vector BYTEA NOT NULL,
    PRIMARY KEY (space, lesson),
    FOREIGN KEY (space, lesson) REFERENCES reflexion_lessons ON DELETE CASCADE
)
"""

Key = Annotated[str, Field(max_length=200)]
Net = Annotated[int, Field(gt=-(2**53), lt=2**53, strict=True)]
Outcome = Literal["open", "unfinished", "answered", "passed", "failed"]


@dataclass(frozen=True, kw_only=True)
class Header:
    """How to read the rest of a store."""

    embeddings: str
    writer: str = field(default_factory=lambda: uuid.uuid4().hex[:12])  # this store's own id
    format: int = FORMAT
    generation: int = 1  # of the index, which is rebuilt when this rises
    upgrading: bool = False  # while the files of an earlier format have yet to be removed
    moved: bool = False  # in Chroma, once its lessons are in a SQL ledger

    @staticmethod
    @lru_cache(64)
    def parse(text: str) -> "Header":
        found = json.loads(text)
        return Header(**{x.name: found[x.name] for x in fields(Header) if x.name in found})

    @staticmethod
    def read(sql: Sql) -> "Header | None":
        rows = sql.run("SELECT json FROM reflexion_records WHERE id = 'header'")
        return Header.parse(rows[0][0]) if rows else None

    def write(self, sql: Sql) -> None:
        sql.run(
            "INSERT INTO reflexion_records VALUES ('header', '', 'header', ?) "
            "ON CONFLICT (id) DO UPDATE SET json = excluded.json",
            [json.dumps(asdict(self))],
        )

    def check(self, label: str, embeddings: str | None) -> None:
        """Raise unless this code, with the embedding model of that name, can read the store."""
        if self.format > FORMAT:
            raise StoreError(
                f"{label} has format {self.format}, and this release reads up to {FORMAT}. "
                "Upgrade langgraph-reflexion."
            )
        if embeddings not in (None, self.embeddings):
            raise StoreError(
                f"{label} was embedded with {self.embeddings}, not {embeddings}. Open it with that "
                "model, or switch with `reflexion lessons reembed` or "
                "LessonStore.reembed(location, embeddings)."
            )


@dataclass(frozen=True, kw_only=True)
class TaskLink(Stored):
    """A task that taught a lesson or needed it again, by the digest of its id."""

    lesson: Key
    task: Key
    at: Amount = 0


class Decided(TypedDict, total=False):
    """The fields of a lesson that a person's decision can change."""

    text: str
    status: Status
    author: Literal["model", "person"]
    expires: str | None
    stale: str | None
    was_on_trial: bool
    trial: Trial
    refusal: str | None
    dispute: str | None
    compatible: tuple[str, ...]
    # Those that sharing it changes:
    audience: Audience
    task: str | None
    steps: str | None
    calls: tuple[ToolCall, ...]
    own_values: tuple[str, ...]
    own_terms: tuple[str, ...]
    filed_under: str | None
    stand_ins: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class EventRow(Stored):
    """An entry in a lesson's history.

    A person's decision has the `version` that it made, and the fields as they were `before` it.
    """

    lesson: Key
    at: Key
    what: str
    by: str | None = None
    version: Count | None = None
    before: Decided | None = None


@dataclass(frozen=True, kw_only=True)
class MistakeRow(Stored):
    """One mistake, by the digest of its check and key. Or a whole check, by that of its name.

    Attributes:
        graded: The first attempts that a check has graded.
        failed: The first attempts that failed in this way.
        task, task_id, user: Where the mistake was first made.
        house: Whether it was made on an unlike task too.
        generation: How many of its rules were retired and replaced.
        refusals: How often the model had no rule to offer.
        pause: How many times it must recur before the model is asked again.
    """

    digest: Key
    graded: Count = 0
    failed: Count = 0
    task: str | None = None
    task_id: str | None = None
    user: str | None = None
    house: bool = False
    generation: Count = 0
    refusals: Count = 0
    pause: Count = 0


@dataclass(frozen=True, kw_only=True)
class Run(Stored):
    """A run that may yet get a grade or feedback, by the digest of its id.

    Attributes:
        at: When it was first counted, or until then, first stored.
        forgotten: Whether its user was forgotten, so that late feedback stores nothing.
        task_id, lessons, examples: As they were at its recall, for a `learn` that has only its id.
        tokens, nanodollars: The size of its advice, and its price if the model's is known.
        trials: For each subject of its holdout, the number of the trial that it counts in.
        outcome: How it counts in those trials, which includes the later turns of its chat.
        grade: Whether its own first attempt passed.
        turn, reply: Digests of its request and its answer, by which the next turn finds it.
        earlier: The earlier runs of its chat that drew, or showed something new.
    """

    run: Key
    at: Amount = 0
    user: str | None = None
    forgotten: bool = False
    task_id: str | None = None
    lessons: tuple[str, ...] = ()
    examples: tuple[str, ...] = ()
    tokens: Count = 0
    nanodollars: Count | None = None
    holdout: Holdout | None = None
    trials: dict[str, Count] | None = None
    outcome: Outcome | None = None
    grade: bool | None = None
    turn: Key | None = None
    reply: Key | None = None
    earlier: tuple[Key, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Counts(Stored):
    """Counts that each store keeps in a row of its own, so that a load adds none twice.

    A late grade moves a run from one count to another, so the `revision` tells which copy is newer.
    """

    source: Key = ""
    revision: Count = 0


@dataclass(frozen=True, kw_only=True)
class Draws(Counts):
    """The outcomes of the draws that gave a subject the same chance of being shown.

    Attributes:
        subject: A lesson's id, `GROUP` or `CONTROL`.
        day: Only for `CONTROL`, which is summed over any range of days.
        by_tool: Whether a pass means only that the lesson's tool gave no error.
    """

    subject: Key
    trial: Count = 0
    day: Key = ""
    chance: Annotated[float, Field(gt=0, lt=1)]
    by_tool: bool = False
    shown_passed: Net = 0
    shown_failed: Net = 0
    withheld_passed: Net = 0
    withheld_failed: Net = 0
    shown_ungraded: Net = 0
    withheld_ungraded: Net = 0
    shown_silent: Net = 0
    withheld_silent: Net = 0


@dataclass(frozen=True, kw_only=True)
class Day(Counts):
    """The runs of one day in UTC, and what memory cost."""

    day: Key
    runs: Net = 0
    graded: Net = 0
    passed: Net = 0
    advice_tokens: Net = 0
    model_calls: Net = 0
    learning_tokens: Net = 0
    priced_tokens: Net = 0
    nanodollars: Net = 0


MarkKind = Literal["learned", "rejected", "forgotten", "erasure"]


@dataclass(frozen=True, kw_only=True)
class MarkRow(Stored):
    """A digest that outlasts what it stands for.

    That is a part of a run that was `learned`, a lesson that was `rejected`, a user who was
    `forgotten`, or an `erasure` whose traces have yet to be removed.
    """

    kind: MarkKind
    mark: Key
    at: Amount = 0


@dataclass(frozen=True, kw_only=True)
class SettingRow(Stored):
    """One of `SETTING_TYPES`: a small value of the whole namespace."""

    name: Key
    value: dict[str, Any]


@dataclass(frozen=True, kw_only=True)
class Approval(Stored):
    """Whether new lessons wait for a person. `None` is not yet chosen."""

    required: bool | None = None


@dataclass(frozen=True, kw_only=True)
class ExamplesTrial(Stored):
    """The track record of the examples, which are measured as a group."""

    trial: Trial = field(default_factory=Trial)
    withdrawn_at: Count = 0  # how many examples there were, while they are withdrawn
    prompts: Count = 0
    tokens: Count = 0


@dataclass(frozen=True, kw_only=True)
class Curve(Stored):
    """The learning curve: the passes in each `width` of graded first attempts."""

    attempts: Count = 0
    width: Annotated[int, Field(ge=1)] = 1
    passes: tuple[Count, ...] = ()
    has_advised: bool = False  # whether any of those attempts had advice


@dataclass(frozen=True, kw_only=True)
class Growth(Stored):
    """How many lessons and mistakes were ever stored. It times the sweeps for capacity."""

    rows: Count = 0


@dataclass(frozen=True, kw_only=True)
class Retries(Stored):
    """For each retry strategy, fading sums of its runs, their passes and their cost."""

    strategies: dict[str, tuple[Amount, Amount, Amount]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class SelectorScores(Stored):
    """For each selector, a fading sum of its scores on this many `answers`."""

    answers: Count = 0
    scores: dict[str, Annotated[float, Field(allow_inf_nan=False)]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Votes(Stored):
    """By run, the margin of memory's latest votes on a label, and whether each was right."""

    outcomes: dict[str, tuple[Amount, bool]] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Suspects(Stored):
    """By the digest of a name, how many runs in a row it has failed."""

    failures: dict[str, Count] = field(default_factory=dict)


SETTING_TYPES: dict[str, type[Stored]] = {
    "approval": Approval,
    "examples": ExamplesTrial,
    "curve": Curve,
    "growth": Growth,
    "retries": Retries,
    "selectors": SelectorScores,
    "votes": Votes,
    "suspects": Suspects,
}


def searchable(*texts: str | None) -> str:
    """The texts in lower case and with plain spacing, one to a line."""
    return "\n".join(one_line(text).casefold() for text in texts if text)


def rule_id(mistake: Mistake, row: MistakeRow) -> str:
    """The id of a mistake's current rule. Deriving it keeps a mistake to one live rule."""
    return digest(*mistake, row.generation)


def day_of(moment: float) -> str:
    return datetime.fromtimestamp(moment, UTC).date().isoformat()


def _remarked_at(lesson: Lesson) -> str | None:
    was_feedback = lesson.is_a_persons_word and (lesson.run_id or lesson.repeated_at)
    return lesson.said_at if was_feedback else None


LESSONS = Table(
    "lessons",
    Lesson,
    ["id"],
    unstored=["baseline_uses", "baseline_passed", "evidence"],
    derived={
        "harmful": lambda x: x.trial.harmful,
        "remarked_at": _remarked_at,
        "searchable": lambda x: searchable(x.text, x.task, x.steps, x.failure),
    },
)
TASKS = Table("tasks", TaskLink, ["lesson", "task"])
EVENTS = Table("events", EventRow, ["lesson", "at", "what"])
MISTAKES = Table("mistakes", MistakeRow, ["digest"])
RUNS = Table("runs", Run, ["run"])
KEPT_RUNS = Table("kept", KeptRun, ["id"])
KEPT_FACTS = Table("kept", RunFacts, ["id"])  # to read them without their steps
DRAWS = Table("draws", Draws, ["subject", "trial", "day", "chance", "by_tool", "source"])
DAYS = Table("days", Day, ["day", "source"])
MARKS = Table("marks", MarkRow, ["kind", "mark"])
SETTINGS = Table("settings", SettingRow, ["name"])


def create_tables(sql: Sql) -> None:
    for statement in SCHEMA.split(";"):
        sql.run(statement)
