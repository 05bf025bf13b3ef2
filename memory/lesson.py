"""A lesson, as users see it."""

import re
from dataclasses import dataclass
from typing import Literal

from langgraph_reflexion.core.prompting import LINE_CHARACTERS, advice_line, inert
from langgraph_reflexion.core.result import REVIEW
from langgraph_reflexion.core.text import clip, headline
from langgraph_reflexion.memory.evidence import Effect, Evidence

Kind = Literal["reflection", "rule", "example"]
Status = Literal["candidate", "trial", "proven", "retired", "pending", "rejected"]
Reach = Literal["nothing", "same task", "similar tasks", "every task"]

CALLED = "You called"  # opens each step of a procedure
GOT = "and got"  # follows a call, before the values that later calls took from its result
PLACEHOLDER = re.compile(r"<(?:name|email|id|number|text)(?:_[a-z])?>")  # for a value of a run
DATE = "YYYY-MM-DD"
AMONG_OTHERS = ", among others"  # follows those values, where the run picked them from more
REPORT = "report"  # in place of a check, for what an agent says that it has learned
ON_CALLING = "When you call {}: "  # opens a rule about a tool


@dataclass(frozen=True, kw_only=True)
class Lesson:
    """A reflection, a rule or an example, with its origin and its track record.

    Attributes:
        text: What it says. An example's is the right answer to its task.
        task: The task that it came from; `None` for a person's house rule.
        user: Whose run it came from, where the caller said so.
        check: The name of the score that failed; `None` for a person's lesson.
        mistake: The key of the mistake that a rule is about.
        failure: What that check said.
        fix: The edit that mended the failure, as `old -> new`.
        steps: What came between an example's task and its answer: turns and tool calls, in brief.
        copies: How often other people made the same point.
        repeated_at: When its words were last said again.
        point: Shared by the wordings of one point, of which a prompt gets two.
        overrides: The id of an older lesson that a model found it to contradict.
        expires: When it is retired, in ISO 8601 and UTC.
        house: Whether it is a house rule, which reaches every task in the namespace.
        uses: Graded first attempts of other tasks that had it in their prompt.
        helped: Those of `uses` in which its failure did not occur.
        baseline_uses: The namespace's graded first attempts without it.
        baseline_passed: Those of `baseline_uses` in which its failure did not occur.
        evidence: What the random holdout has counted. The four counts above are not random.
    """

    id: str
    kind: Kind
    text: str
    status: Status
    namespace: str
    created_at: str
    author: Literal["model", "person"] = "model"
    task: str | None = None
    task_id: str | None = None
    run_id: str | None = None
    user: str | None = None
    check: str | None = None
    mistake: str | None = None
    failure: str | None = None
    house: bool = False
    uses: int = 0
    helped: int = 0
    baseline_uses: int = 0
    baseline_passed: int = 0
    fix: str | None = None
    steps: str | None = None
    copies: int = 0
    evidence: Evidence | None = None
    repeated_at: str | None = None
    point: str | None = None
    overrides: str | None = None
    expires: str | None = None

    @property
    def is_a_persons_word(self) -> bool:
        """A remark, or a rule that a person wrote."""
        return self.check == REVIEW or (self.author, self.kind) == ("person", "rule")

    @property
    def is_procedure(self) -> bool:
        """An example that tools served."""
        return CALLED in (self.steps or "")

    @property
    def statement(self) -> str:
        """Its text; of a remark, the person's own words."""
        is_remark = self.check == REVIEW and self.author == "model"
        return (is_remark and self.failure) or self.text

    @property
    def prompt_text(self) -> str:
        """Its text as an agent gets it. A lesson is one line, and cut unless a person wrote it."""
        if self.kind == "example":
            return inert(self.text)
        line = advice_line(self.text)
        written = self.author == "person" and self.status != "candidate"  # which is a correction
        return line if written else clip(line, LINE_CHARACTERS)

    @property
    def said_at(self) -> str:
        return self.repeated_at or self.created_at

    @property
    def effect(self) -> Effect | None:
        """The gain in first-attempt pass rate with its interval, once it has been withheld."""
        return self.evidence.effect if self.evidence else None

    @property
    def status_in_use(self) -> Status:
        """What it starts with once it no longer waits for approval."""
        if self.author == "model":
            return "trial"
        return "candidate" if self.kind == "reflection" and not self.failure else "proven"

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


def same_words(one: str, other: str) -> bool:
    return one.casefold().split() == other.casefold().split()
