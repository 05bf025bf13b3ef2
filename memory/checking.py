"""Check a call before it runs. A person's guard refuses it. A learned one sends it back once."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage

from langgraph_reflexion.core.conversation import ToolCall, as_messages, calls_in, trajectory
from langgraph_reflexion.core.conversation.messages import NOT_CALLED, marks_on
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.prompting import advice_lines, inert, paragraphs, section
from langgraph_reflexion.core.text import clip, plain
from langgraph_reflexion.memory.guards.expressions import Moment, UnevaluatedError
from langgraph_reflexion.memory.learning.context import answered
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.privacy.redaction import redacted
from langgraph_reflexion.memory.privacy.sharing import as_heard_by
from langgraph_reflexion.memory.proof.chats import earlier_runs
from langgraph_reflexion.memory.proof.holdout import is_tested
from langgraph_reflexion.memory.recall.budget import within_budget
from langgraph_reflexion.memory.recall.lessons import CLOSEST, MOST_STANDING
from langgraph_reflexion.memory.recall.situation import at_a_call, lessons_at_hand
from langgraph_reflexion.memory.recall.thread import Thread
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import CONTROL
from langgraph_reflexion.memory.store import LessonStore

TRIES_COMPARED = 20  # the tool's latest calls, among which a learned guard may have had its turn


@dataclass(frozen=True)
class Check:
    """What `Learner.check` returns. It is true if the call may run.

    Attributes:
        lessons: Those that stop the call.
        errors: By id, why a person's guard could not be evaluated.
    """

    lessons: Sequence[Lesson] = ()
    errors: Mapping[str, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.ok

    @property
    def ok(self) -> bool:
        return not self.lessons

    @property
    def message(self) -> str:
        """What to give the model in place of the tool's result."""
        if self.ok:
            return ""
        lines = advice_lines([lesson.prompt_text for lesson in self.lessons])
        if not any(lesson.forbids for lesson in self.lessons):
            again = "If the call is right all the same, make it again."
            return paragraphs(section(f"{NOT_CALLED} yet. First check this:", lines), again)
        errors = inert("; ".join(dict.fromkeys(self.errors.values())))
        unchecked = errors and f"It could not be checked: {errors}. Look up what it needs first."
        # The rule stands last, and a model that is not warned lowers an amount until it passes.
        heading = f"{NOT_CALLED}. Do not change a value only to get past the rule. Do what it says:"
        return paragraphs(section(heading, lines), unchecked)


def check_call(
    memory: LessonStore,
    messages: Sequence[BaseMessage],
    call: ToolCall,
    *,
    user: str | None,
    run_id: str | None,
    weighed: Collection[str] | None,
) -> tuple[Check, list[Lesson]]:
    """The check, and the lessons whose guards forbid, for use while the store is down.

    Args:
        weighed: For an irreversible tool, the ids of the lessons that it was sent back with.
    """
    records = memory.records(user)
    if user is None and run_id and (run := records.run(run_id)):
        records.user = run.user
    guarded = records.guarding(call.tool)
    others: list[Lesson] = []
    if weighed is not None:
        at_hand = _at_hand(memory, records, call)
        others = [
            *records.tool_rules([call.tool], MOST_STANDING),
            *(x for x in at_hand if not x.tool),
        ]
        others = [x for x in others if not x.guard and x.id not in weighed]
    forbidding = [lesson for lesson in guarded if lesson.forbids]
    if not guarded and not others:
        return Check(), []
    withheld = _withheld(records, messages, run_id, [*guarded, *others])
    if not (found := refusal([x for x in forbidding if x not in withheld], messages, call)).ok:
        return found, forbidding
    learned = [x for x in guarded if not x.forbids and x not in withheld]
    due = [*_newly_broken(learned, messages, call), *(x for x in others if x not in withheld)]
    fitting, _ = within_budget(dict.fromkeys(due, ""), {}, memory.budget)
    return Check([as_heard_by(lesson, records.user) for lesson in fitting]), forbidding


def lessons_for_an_error(
    memory: LessonStore, thread: Thread, call: ToolCall, user: str | None
) -> list[Lesson]:
    """The lessons that fit a failed call, and that its chat has not had."""
    records, messages = memory.records(user), thread.messages
    had = {
        id
        for mark in thread.marks.values()
        for id in (*mark.get("lessons", ()), *mark.get("later", ()))
    }
    new = [x for x in _at_hand(memory, records, call) if x.id not in had]
    withheld = _withheld(records, messages, None, new)
    due = dict.fromkeys((x for x in new if x not in withheld), "")
    return list(within_budget(due, {}, memory.budget)[0])


def _at_hand(memory: LessonStore, records: Records, call: ToolCall) -> list[Lesson]:
    situation = [redacted(at_a_call(call), memory.redact)]
    return lessons_at_hand(records, situation, memory.min_similarity, memory.k or CLOSEST)


def refusal(forbidding: Sequence[Lesson], messages: Sequence[BaseMessage], call: ToolCall) -> Check:
    """The check by people's guards. One that cannot be evaluated refuses the call."""
    moment, broken, errors = Moment(call, answered(trajectory(messages))), [], {}
    for lesson in forbidding:
        try:
            if moment.holds(lesson.guard or ""):
                continue
        except UnevaluatedError as error:
            errors[lesson.id] = str(error)
        broken.append(lesson)
    return Check(broken, errors)


def as_call(given: Any) -> ToolCall:
    """A call in LangChain's, OpenAI's or Anthropic's layout, or a `ToolCall`."""
    if isinstance(given, ToolCall):
        return replace(given, arguments=plain(given.arguments))
    fields = given.model_dump() if hasattr(given, "model_dump") else given
    if isinstance(fields, Mapping) and isinstance(own := fields.get("function") or fields, Mapping):
        arguments: Any = next((own[x] for x in ("args", "arguments", "input") if x in own), {})
        asked = {
            "id": "",
            "type": "function",
            "function": {"name": own.get("name"), "arguments": arguments},
        }
        if isinstance(own.get("name"), str) and own["name"]:
            for call in calls_in(
                trajectory(as_messages([{"role": "assistant", "tool_calls": [asked]}]))
            ):
                return call
    raise InputError(f'call is {clip(repr(given), 80)}. Use {{"name": ..., "args": {{...}}}}.')


def _withheld(
    records: Records, messages: Sequence[BaseMessage], run_id: str | None, lessons: Sequence[Lesson]
) -> set[Lesson]:
    """The lessons that this chat's draws go without. Their guards are withheld with them."""
    if not (lessons := [x for x in lessons if x.run_id or is_tested(x)]):
        return set()
    marks = [mark for message in messages for mark in marks_on(message).values()]
    names = {mark["without"] for mark in marks if "without" in mark}
    if not marks:
        names = Thread(messages, earlier=earlier_runs(records, messages, run_id)).withheld
    return {x for x in lessons if x.id in names or (CONTROL in names and x.run_id)}


def _newly_broken(
    lessons: Sequence[Lesson], messages: Sequence[BaseMessage], call: ToolCall
) -> list[Lesson]:
    """Those whose guard this call breaks, and no call did whose result the model has seen."""
    now = Moment(call, answered(trajectory(messages)) if lessons else ())
    broken = [lesson for lesson in lessons if now.breaks(lesson.guard or "")]
    for earlier in _earlier_tries(messages, call.tool) if broken else ():
        broken = [lesson for lesson in broken if not earlier.breaks(lesson.guard or "")]
    return broken


def _earlier_tries(messages: Sequence[BaseMessage], tool: str) -> Iterator[Moment]:
    """The tool's calls in each reply whose calls have all had a result."""
    results = {x.tool_call_id: n for n, x in enumerate(messages) if isinstance(x, ToolMessage)}
    tries = [
        (place, call)
        for place, reply in enumerate(messages)
        if isinstance(reply, AIMessage)
        and all(results.get(x["id"] or "", 0) > place for x in reply.tool_calls)
        for call in calls_in(trajectory([reply]))
        if call.tool == tool
    ]
    for place, call in tries[-TRIES_COMPARED:]:
        yield Moment(call, answered(trajectory(messages[:place])))
