"""`Advice`: what memory has for one attempt."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import full_text, last_request
from langgraph_reflexion.core.conversation.writing import (
    Item,
    as_openais,
    as_sent,
    takes_turns,
    with_advice,
)
from langgraph_reflexion.core.prompting import paragraphs
from langgraph_reflexion.core.result import Holdout, Recalled, RecalledExample, RecalledLesson, Vote
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.prompt import Addition, as_recalled, shown_turns, tool_notes
from langgraph_reflexion.memory.recall.thread import Thread


@dataclass(frozen=True, kw_only=True)
class Advice:
    """What `Learner.recall` returns. Give it back to `learn`, which then credits its lessons.

    Attributes:
        conversation: As it was read.
        given: The same, as the caller passed it.
        examples: Solved tasks, the best last.
        casebook: Corrections that stand ahead of those, the same for every task.
        vote: Memory's view of the task's label, where it was given labels.
        withheld: The lesson, or all the examples, left out this once to measure the effect.
        holdout: The draw that decided that, if there was one.
        turn, earlier: Digests of its request and of its chat's earlier runs, for the chat's draws.
        reasons: Why each of all those was chosen or left out, by id.
    """

    run_id: str
    task: str
    task_id: str
    user: str | None = None
    recalled_at: float = field(default_factory=time.time, repr=False, compare=False)
    conversation: Sequence[BaseMessage]
    given: Sequence[Any] = field(default=(), repr=False)
    lessons: Sequence[Lesson] = ()
    examples: Sequence[Lesson] = ()
    casebook: Sequence[Lesson] = ()
    vote: Vote | None = None
    withheld: Sequence[Lesson] = ()
    holdout: Holdout | None = None
    turn: str | None = field(default=None, repr=False)
    earlier: tuple[str, ...] = field(default=(), repr=False)
    reasons: Mapping[str, str]

    @property
    def messages(self) -> list[BaseMessage]:
        """The conversation with the advice in it."""
        return self.added_to(self.conversation)

    def added_to(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        """The advice added to a conversation that has gone on since, as with tool calls."""
        thread = Thread(messages)
        return thread.prompt(self.run_id, self._addition(thread)).messages

    @property
    def prompt(self) -> str:
        """The user's last message with the advice in it, as one text for any client."""
        own = self._addition(Thread(self.conversation), as_text=True)
        request = self.conversation[last_request(self.conversation)]
        return paragraphs(own["before"], full_text(request), own["after"])

    @property
    def tool_notes(self) -> dict[str, str]:
        """By tool, what to add to its description. A model heeds a format best there."""
        return tool_notes(self.lessons)

    @property
    def openai_messages(self) -> list[dict[str, Any]]:
        """The conversation with the advice, as OpenAI's dicts. One given as such is untouched."""
        return self._written_into(as_openais(self.given or self.conversation))

    def added_to_dicts(self, messages: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
        """The dicts that `recall` was given, in any layout, untouched but for the advice."""
        return self._written_into(as_sent(messages))

    def record(self) -> Recalled:
        """The advice as an attempt records it."""
        record: Recalled = {"lessons": [self._recalled(lesson) for lesson in self.lessons]}
        if self.examples:
            cases: list[RecalledExample] = [{**as_recalled(x), "case": True} for x in self.casebook]
            record["examples"] = [*cases, *map(as_recalled, self.examples)]
        if self.vote:
            record["vote"] = self.vote
        if self.withheld:
            record["withheld"] = [lesson.id for lesson in self.withheld]
        return {**record, "holdout": self.holdout} if self.holdout else record

    def _written_into(self, items: Sequence[Item]) -> list[dict[str, Any]]:
        own = self._addition(Thread(self.conversation), as_text=not takes_turns(items))
        return with_advice(items, own["opening"], own["before"], own["after"])

    def _addition(self, thread: Thread, *, as_text: bool = False) -> Addition:
        cases, examples = shown_turns(self.record())
        return thread.addition(
            [x.prompt_text for x in self.lessons], examples, cases, as_text=as_text
        )

    def _recalled(self, lesson: Lesson) -> RecalledLesson:
        """A lesson as a result records it. That may go to another user, so it omits the task."""
        return {
            "id": lesson.id,
            "kind": lesson.kind,
            "status": lesson.status,
            "text": lesson.prompt_text,
            "why": self.reasons.get(lesson.id, ""),
            "from_run": lesson.run_id,
        }
