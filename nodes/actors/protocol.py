"""The protocol that every kind of actor is adapted to, and the two plainest actors."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol, cast, runtime_checkable

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage

from langgraph_reflexion.core import prompting
from langgraph_reflexion.core.conversation import as_json
from langgraph_reflexion.core.conversation.answers import check_ending, is_cut_off
from langgraph_reflexion.core.errors import EmptyReplyError, InputError
from langgraph_reflexion.core.prompting import framed, joined
from langgraph_reflexion.core.result import AttemptRecord, Move, Vote
from langgraph_reflexion.core.steps import Stepped, Steps, call
from langgraph_reflexion.memory.recall.prompt import Addition, advice_section
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.models.asking import reply_to, text_of
from langgraph_reflexion.models.meter import origin, warn
from langgraph_reflexion.models.wrappers import Model, sampling
from langgraph_reflexion.nodes.retrying import prompts

LOOP = "loop"  # the owner's name in the marks that the loop puts on replies


@dataclass(frozen=True)
class Draft:
    """What an actor made: its answer, the steps on the way, and JSON for evaluators.

    Attributes:
        messages: Those that led up to the answer, for `output_mode="full_history"`.
        state: The agent's own state keys, for evaluators and the caller.
    """

    answer: str
    trajectory: Sequence[Move] = ()
    artifacts: Mapping[str, Any] = field(default_factory=dict)
    messages: Sequence[BaseMessage] = ()
    state: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Brief:
    """What an actor is given.

    Attributes:
        data: The run's `task_data`.
        lessons: The text of each recalled lesson.
        examples: Similar tasks, each with its right answer.
        casebook: Further examples, which are the same for every task.
        vote: Memory's view of the label, for an actor that has `labels`.
        attempts: This run's earlier attempts, as in the result.
        previous: The attempt to improve on; `None` at first, and for a fresh start.
        reflections: What a fresh start is told of the failures before it.
        candidate: Its place among the attempts that are made at once, from 0.
        state: A wrapped agent's own state keys, as the run began.
        added_before: What memory added to the chat's earlier turns, which `prompt` sends again.
    """

    task: str
    messages: Sequence[BaseMessage]
    data: Mapping[str, Any] = field(default_factory=dict)
    instructions: str | None = None
    lessons: Sequence[str] = ()
    examples: Sequence[tuple[str, str]] = ()
    casebook: Sequence[tuple[str, str]] = ()
    vote: Vote | None = None
    attempts: Sequence[AttemptRecord] = ()
    previous: AttemptRecord | None = None
    reflections: Sequence[str] = ()
    candidate: int = 0
    run_id: str = ""
    state: Mapping[str, Any] = field(default_factory=dict)
    added_before: Mapping[str, Addition] = field(default_factory=dict)

    def prompt(
        self, *, opening: str = "", closing: str = "", system: bool = True
    ) -> list[BaseMessage]:
        """The loop's own prompt. What a retry leaves unchanged comes first, for prompt caches.

        Args:
            opening: Text to put before the task, such as documents.
            closing: Text to end on, such as the reply's format.
            system: `False` moves system text into the first user turn, for an agent that has a
                system message of its own.
        """
        turns = [m for m in self.messages if not isinstance(m, SystemMessage)]
        if not isinstance(turns[-1], HumanMessage):
            turns.append(HumanMessage(self.task))
        turns[-1] = framed(opening, turns[-1], "")
        thread = Thread(turns, LOOP, self.added_before)
        turns = thread.prompt(self.run_id, addition_for(self, thread)).messages
        turns[-1] = framed("", turns[-1], closing)
        systems = [m for m in self.messages if isinstance(m, SystemMessage)]
        instructions = joined(self.instructions or "", *(m.content for m in systems))
        if not system:
            first = next(i for i, turn in enumerate(turns) if isinstance(turn, HumanMessage))
            turns[first] = framed(instructions, turns[first], "")
        elif instructions:
            options = {key: value for m in systems for key, value in m.additional_kwargs.items()}
            turns.insert(0, SystemMessage(instructions, additional_kwargs=options))
        return turns

    def notes(self) -> str:
        """The lessons and the short-term memory as one text, for an actor with its own prompt."""
        heading = "Your last attempt failed:"
        hindsight = self.previous and prompts.hindsight(self.previous, self.attempts, heading)
        return prompting.paragraphs(
            advice_section(self.lessons), hindsight, prompts.notes(self.reflections)
        )

    @property
    def resampling(self) -> bool:
        """Whether the same prompt may have been answered before, so that sampling should be on."""
        return self.candidate > 0 or (bool(self.attempts) and self.previous is None)


def addition_for(brief: Brief, thread: Thread) -> Addition:
    """What to add to the user's turn: the advice, and what earlier attempts have shown."""
    addition = thread.addition(brief.lessons, brief.examples, brief.casebook)
    if previous := brief.previous:
        answer = prompts.excerpt(previous) or "(no answer)"
        return {**addition, "retry": [answer, prompts.retry(previous, brief.attempts)]}
    done = prompts.already_done(brief.attempts)  # a fresh start must not repeat them either
    notes = prompts.notes(brief.reflections)
    return {**addition, "after": prompting.paragraphs(addition["after"], done, notes)}


@runtime_checkable
class Actor(Protocol):
    """Anything with `act`, sync or async."""

    def act(self, brief: Brief, /) -> Draft | Awaitable[Draft]: ...


class BuiltInActor(Stepped[Brief, Draft]):
    """An actor written once, as `steps`, for both `invoke` and `ainvoke`."""

    def act(self, brief: Brief, /) -> Draft:
        return self(brief)


class ModelActor(BuiltInActor):
    """Asks a chat model. The `reminder` ends the prompt of each repair."""

    def __init__(self, model: Model, reminder: str = "") -> None:
        self.model, self._reminder = model, reminder

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        prompt = brief.prompt(closing=self._reminder if brief.previous else "")
        reply = yield from reply_to(model_for(brief, self.model), prompt)
        if getattr(reply, "tool_calls", None) and not reply.text:
            raise InputError("The model called a tool. To run tools, pass an agent as the actor.")
        if not isinstance(reply, str | BaseMessage | Draft | None):  # a parser made it
            return Draft(as_json(reply), state={"structured_response": reply})
        return as_draft(reply, brief)


class FunctionActor(BuiltInActor):
    """Calls a function with the prompt's messages."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        return as_draft((yield from call(self.function, brief.prompt())), brief)


def model_for(brief: Brief, model: Model) -> Model:
    """The model, with sampling on if this attempt must differ from an earlier one."""
    return sampling(model) if brief.resampling else model


def as_draft(reply: Any, brief: Brief) -> Draft:
    """The draft for a reply. Raises if the reply was refused or is empty."""
    if not isinstance(reply, str | BaseMessage):
        return cast(Draft, reply)  # the `actor` node refuses anything but a Draft
    cut_off = check_reply(reply, brief)
    if not (answer := text_of(reply)).strip():
        cause = ": it reached the token limit before any answer" if cut_off else ""
        raise EmptyReplyError(f"The reply was empty{cause}.")
    return Draft(answer)


def check_reply(reply: BaseMessage | str, brief: Brief) -> bool:
    """Raise if the reply was refused. Warn, and return `True`, if it was cut off."""
    check_ending(message := origin(reply))
    if cut_off := is_cut_off(message):
        number = len(brief.attempts) + brief.candidate + 1
        warn(f"Attempt {number} was cut off at the model's token limit.")
    return cut_off
