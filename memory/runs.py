"""`KeptRun`: one run as a reviewer reads it, and the signs of mistakes in it."""

from dataclasses import dataclass, field
from typing import Any, Literal

from langgraph_reflexion.core.conversation import ToolCall
from langgraph_reflexion.memory.lesson import Stored

SignKind = Literal["tool error", "failed check", "complaint", "call", "reflection"]


@dataclass(frozen=True, kw_only=True)
class Step(Stored):
    """One thing that was said, called or graded.

    Attributes:
        text: The words, a call's result, or a check's feedback.
        name: The tool or the check.
        attempt: Its attempt's number, in a run that had several.
        mistakes: A check's complaints, by their keys.
        guards: The ids of the lessons whose guards sent a call back.
    """

    kind: Literal["system", "user", "agent", "call", "check", "feedback", "correction"]
    text: str = ""
    name: str = ""
    arguments: dict[str, Any] | None = None
    status: Literal["passed", "failed", "sent back", "unanswered"] | None = None
    attempt: int | None = None
    mistakes: dict[str, str] = field(default_factory=dict)
    guards: tuple[str, ...] = ()

    @property
    def call(self) -> ToolCall | None:
        """The call, if a tool ran."""
        if self.arguments is None or self.status not in ("passed", "failed"):
            return None
        return ToolCall(self.name, self.arguments, self.text, self.status == "failed")


@dataclass(frozen=True, kw_only=True)
class Sign(Stored):
    """Something in a run that is a mistake if it recurs.

    Attributes:
        name: The tool, the check, or a reflection's id.
        text: What its repeats have in common: a template, a mistake's key, an argument.
        quote: Its own words.
    """

    kind: SignKind
    name: str = ""
    text: str = ""
    quote: str = ""


@dataclass(frozen=True, kw_only=True)
class RunFacts(Stored):
    """What counting mistakes needs to know of a run, or of all the runs of one conversation.

    Attributes:
        chat: The id of its conversation's first run.
        at: When it happened, if that is known.
        recalled, withheld, taught: Ids of lessons, so that none outlives its erasure here.
    """

    id: str
    chat: str
    at: float | None = None
    user: str | None = None
    passed: bool | None = None
    request: str = ""
    signs: tuple[Sign, ...] = ()
    recalled: tuple[str, ...] = ()
    withheld: tuple[str, ...] = ()
    taught: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class KeptRun(RunFacts):
    """A stored run. Its `steps` are those that no earlier run of its conversation holds.

    Attributes:
        number: Its place in its conversation.
        ending: A digest by which the next turn finds it, until one has.
    """

    namespace: str
    expires: float
    number: int = 0
    ending: str | None = None
    steps: tuple[Step, ...] = ()
