"""`Lesson`: one thing that memory knows, with its origin and its track record.

Fields with `repr=False` are for memory's own use. Lessons that differ only in them are equal.
"""

from dataclasses import asdict, dataclass, field, fields
from typing import Annotated, Any, Literal, NamedTuple

from pydantic import ConfigDict, Field

from langgraph_reflexion.core.conversation.calls import ToolCall
from langgraph_reflexion.core.prompting import LINE_CHARACTERS, advice_line, inert
from langgraph_reflexion.core.result import REVIEW
from langgraph_reflexion.core.text import clip, headline, one_line
from langgraph_reflexion.memory.evidence import Effect, Evidence

Kind = Literal["reflection", "rule", "example"]
Status = Literal["candidate", "trial", "proven", "approved", "retired", "pending", "rejected"]
Audience = Literal["everyone", "its user"]
Reach = Literal["nothing", "same task", "similar tasks", "every task"]
Group = Literal["pending", "harmful", "used", "unused"]
Ending = Literal["lapsed", "harmful", "edited", "stale", "guarded"]
Count = Annotated[int, Field(ge=0, lt=2**53, strict=True)]
Amount = Annotated[float, Field(ge=0, lt=1e11)]

REPORT = "report"  # in place of a check, for what an agent says that it has learned
USE_COUNTS = ("uses", "helped", "own_uses", "own_misses", "prompts", "tokens")  # of a TrackRecord
ON_CALLING = "When you call {}: "  # opens a rule about a tool
PEOPLE_FOR_A_REMARK = 3


@dataclass(frozen=True, kw_only=True)
class Stored:
    """The base of what a store keeps. An export with an unknown field is refused."""

    __pydantic_config__ = ConfigDict(extra="forbid")


@dataclass(frozen=True, kw_only=True)
class Trial(Stored):
    """The state of the experiment on a lesson, or on the examples as a group.

    Attributes:
        number: How many trials ended before this one.
        proof: While it is proven, how many attempts without it the proof took.
        before_round: The evidence as it stood when the current round began.
        after: Why the trial before this one ended.
        graded: For a rule about a tool, whether grades have replaced the tool's errors as evidence.
    """

    number: Count = 0
    proof: Count = 0
    before_round: Evidence = field(default_factory=Evidence)
    harmful: bool = False
    graded: bool = False
    after: Ending | None = None

    def restarted(self, after: Ending) -> "Trial":
        return Trial(number=self.number + 1, graded=self.graded, after=after)


@dataclass(frozen=True, kw_only=True)
class TrackRecord(Stored):
    """The fields of a lesson that runs change.

    Attributes:
        uses: Graded first attempts of other tasks that had it in their prompt.
        helped: Those of `uses` in which its failure did not occur.
        own_uses, own_misses: The uses on its own task or in a retry, and those with its failure.
        prompts, tokens: The first attempts that had it, reported or not, and what it cost them.
        priority, needed_at: The order in which house rules and rules about tools get a place.
        cased_at: When an example joined the casebook.
    """

    uses: Count = 0
    helped: Count = 0
    own_uses: Count = field(default=0, repr=False, compare=False)
    own_misses: Count = field(default=0, repr=False, compare=False)
    prompts: Count = field(default=0, repr=False, compare=False)
    tokens: Count = field(default=0, repr=False, compare=False)
    trial: Trial = field(default=Trial(), repr=False, compare=False)
    priority: Annotated[int, Field(ge=-1, le=1)] = field(default=0, repr=False, compare=False)
    needed_at: Amount = field(default=0, repr=False, compare=False)
    cased_at: Amount | None = field(default=None, repr=False, compare=False)


@dataclass(frozen=True, kw_only=True)
class Lesson(TrackRecord):
    """A reflection, a rule or an example.

    Attributes:
        text: What it says. An example's is the right answer to its task.
        version: Rises whenever its text or status changes. A decision can name the one it saw.
        task: The task that it came from; `None` for a person's house rule.
        user: Whose run it came from, where the caller said so.
        audience: Who hears it. `how_to_share` says what would make that wider.
        refusal: Why a model's lesson was not put to use, and waits for a reviewer.
        dispute: Why an agent says that it is wrong, until a reviewer has decided.
        check: The name of the score that failed; `None` for a person's lesson.
        tool: The tool that a rule is about.
        guard: A condition in CEL that must hold before its `tool` runs.
        proposed_guard: A model's guard that no backtest has borne out yet. It is not checked.
        mistake: The key of the mistake that a rule is about.
        failure: What that check said.
        edit: The old and the new text of the edit that mended the failure.
        steps: What came between an example's task and its answer, as a prompt shows it.
        calls: The tool calls in those steps, with stand-ins for the run's values once it is shared.
        copies: How often other people made the same point.
        repeated_at: When its words were last said again.
        point: Shared by the wordings of one point, of which a prompt gets two.
        overrides: The id of an older lesson that a model found it to contradict.
        expires: When it is retired, in ISO 8601 and UTC.
        house: Whether it is a house rule, which reaches every task in the namespace.
        baseline_uses: The namespace's graded first attempts without it.
        baseline_passed: Those of `baseline_uses` in which its failure did not occur.
        evidence: What the random holdout has counted. Uses and baselines are not random.
        about: A reflection's mistakes, as check and key, if every failure in it had a key.
        stale: A digest of the name or form whose failure retired it.
        own_values, own_terms: While it is private, the values of its run's tools that it holds,
            and all its terms that came from that run. Sharing it masks them.
        filed_under: The text by which a shared example is found, where `task` has been masked.
        stand_ins: The made-up values in a procedure, which no call may copy.
        answers: The id of the recurring mistake that a reviewer wrote it for.
        compatible: Digests of the statements that a reviewer found to be right beside it.
        was_on_trial: Whether a person's lesson was being measured when it was taken out of use.
    """

    id: str
    kind: Kind
    text: str
    status: Status
    namespace: str
    created_at: str
    version: Count = field(default=1, compare=False)
    author: Literal["model", "person"] = "model"
    task: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    user: str | None = None
    audience: Audience = "everyone"
    refusal: str | None = None
    dispute: str | None = None
    check: str | None = None
    tool: str | None = None
    guard: str | None = None
    proposed_guard: str | None = None
    mistake: str | None = None
    failure: str | None = None
    house: bool = False
    edit: tuple[str, str] | None = None
    steps: str | None = None
    calls: tuple[ToolCall, ...] = ()
    copies: Count = 0
    repeated_at: str | None = None
    point: str | None = None
    overrides: str | None = None
    expires: str | None = None
    baseline_uses: int = 0
    baseline_passed: int = 0
    evidence: Evidence | None = None
    about: tuple[tuple[str, str], ...] = field(default=(), repr=False, compare=False)
    stale: str | None = field(default=None, repr=False, compare=False)
    own_values: tuple[str, ...] = field(default=(), repr=False, compare=False)
    own_terms: tuple[str, ...] = field(default=(), repr=False, compare=False)
    filed_under: str | None = field(default=None, repr=False, compare=False)
    stand_ins: tuple[str, ...] = field(default=(), repr=False, compare=False)
    answers: str | None = field(default=None, repr=False, compare=False)
    compatible: tuple[str, ...] = field(default=(), repr=False, compare=False)
    was_on_trial: bool = field(default=False, repr=False, compare=False)

    def __hash__(self) -> int:
        return hash(self.id)

    @property
    def fix(self) -> str | None:
        """Its `edit`, as `old -> new`."""
        return self.edit and " -> ".join(self.edit)

    def is_heard_by(self, user: str | None) -> bool:
        return self.audience == "everyone" or self.user == user

    @property
    def how_to_share(self) -> str | None:
        """What would make it reach everyone, in words; `None` if it does."""
        if self.audience == "everyone":
            return None
        if self.check == REPORT:
            other = ", or it is proven"
        elif self.is_a_persons_word:
            other = f", or {PEOPLE_FOR_A_REMARK} users make the same point"
        elif self.author == "model" and (self.kind != "example" or self.calls):
            other = ", or a second user's run agrees"
        else:
            other = ""
        return f"It reaches everyone once a reviewer approves it{other}."

    @property
    def search_text(self) -> str:
        """The task by which it is found."""
        return self.filed_under or self.task or ""

    @property
    def shown_text(self) -> str:
        """All of it that can stand in a prompt."""
        parts = (self.task, self.steps, self.text) if self.kind == "example" else (self.text,)
        return "\n".join(filter(None, parts))

    @property
    def is_a_persons_word(self) -> bool:
        """Whether it is a person's remark, or a rule that a person wrote."""
        return self.check == REVIEW or (self.author, self.kind) == ("person", "rule")

    @property
    def is_unverified(self) -> bool:
        """Whether it rests only on an agent's own report."""
        return self.check == REPORT and self.audience != "everyone"

    @property
    def forbids(self) -> bool:
        """Whether its guard refuses a call. A learned one only sends it back, edited or not."""
        return bool(self.guard) and self.run_id is None

    @property
    def addressed_text(self) -> str:
        """Its text, which names its tool if it has one."""
        is_bare = self.tool and self.tool not in self.text
        return ON_CALLING.format(self.tool) + self.text if is_bare else self.text

    @property
    def is_procedure(self) -> bool:
        """Whether it is an example in which tools were called."""
        return bool(self.calls)

    @property
    def statement(self) -> str:
        """The person's own words if it is a remark, and otherwise its text."""
        is_remark = self.check == REVIEW and self.author == "model"
        return (is_remark and self.failure) or self.text

    @property
    def prompt_text(self) -> str:
        """Its text as an agent gets it. A lesson is one line, and cut unless a person wrote it."""
        if self.kind == "example":
            return inert(self.text)
        line = "Unverified, from an agent: " * self.is_unverified + advice_line(self.addressed_text)
        written = self.author == "person" and self.status != "candidate"  # which is a correction
        return line if written else clip(line, LINE_CHARACTERS)

    @property
    def said_at(self) -> str:
        return self.repeated_at or self.created_at

    @property
    def effect(self) -> Effect | None:
        """The gain at the first attempt with its interval, once it has been withheld."""
        return self.evidence.effect if self.evidence else None

    @property
    def status_in_use(self) -> Status:
        """The status that it gets once it no longer waits for approval."""
        if self.author == "model":
            return "trial"
        return "candidate" if self.kind == "reflection" and not self.failure else "approved"

    @property
    def origin(self) -> str:
        """Where it came from, in words."""
        if self.run_id is None:
            return f"written by a person on {self.created_at[:10]}"
        if self.kind == "example":
            cause = "a correction" if self.author == "person" else "an answer that passed"
        elif self.check == REPORT and not self.failure:
            cause = "an agent's own report"
        elif self.check in (None, REVIEW):
            cause = "a person's feedback" if self.failure else "a run"
        else:
            cause = f"a failure in {self.check}"
        user = f", by user {self.user}" if self.user else ""
        task = headline(self.task or "", 100)
        return f"from {cause} on {self.created_at[:10]}{user}, on the task: {task}"

    @property
    def reach(self) -> Reach:
        """The tasks that it is recalled for."""
        if self.status in ("retired", "pending", "rejected"):
            return "nothing"
        if self.house:
            return "every task"
        return "same task" if self.status == "candidate" else "similar tasks"

    @property
    def group(self) -> Group:
        """Where a reviewer finds it. A harmful lesson is retired, and waits for their decision."""
        if self.status in ("retired", "rejected"):
            return "harmful" if self.trial.harmful and self.status == "retired" else "unused"
        return "pending" if self.status == "pending" else "used"

    def as_dict(self) -> dict[str, Any]:
        """Its public fields, for JSON."""
        values = asdict(self)
        return {x.name: values[x.name] for x in fields(self) if x.repr} | {"fix": self.fix}


class Event(NamedTuple):
    """An entry in a lesson's history.

    Attributes:
        at: The time, in ISO 8601 and UTC, as `Lesson.created_at` has it.
        what: Such as `approved`, or `retired: runs go worse with it`.
        by: Who did it, if a person did and gave a name.
        replaced: The words that an edit replaced.
    """

    at: str
    what: str
    by: str | None = None
    replaced: str | None = None


def call_line(call: ToolCall) -> str:
    """One call of a procedure in words."""
    return one_line(
        f"You called {call.action}" + (f" and got {call.result}" if call.result else "")
    )


def same_words(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()
