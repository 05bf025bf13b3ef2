"""Rules about a tool, from its errors and any later call that worked. No check is needed."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import partial

from langgraph_reflexion.core.attempts import TOOL, Mistake
from langgraph_reflexion.core.conversation import ToolCall, as_json, calls_in
from langgraph_reflexion.core.result import AttemptRecord
from langgraph_reflexion.core.text import after_first_sentence, stems
from langgraph_reflexion.memory.learning import faults
from langgraph_reflexion.memory.learning.complaints import Edit, possible_keys
from langgraph_reflexion.memory.learning.context import Learning, answered
from langgraph_reflexion.memory.learning.faults import error_of
from langgraph_reflexion.memory.learning.sources.rules import Wording, note_mistake
from langgraph_reflexion.memory.lesson import ON_CALLING

MOST_CALLS = 100
_UNKNOWN = stems("0 no such not found unknown invalid bad exist named")


def rules_from_tool_errors(learning: Learning) -> None:
    """Write rules from failed calls. The fix may come turns later, once the user has been asked."""
    trace = learning.trace
    earlier = answered([move for turn in trace["messages"] for move in turn.get("calls", ())])
    lines = learning.episode.lines
    own = [call for line in lines for call in line]
    if not any(call.failed for call in [*earlier, *own]):
        return
    # A run that has not answered may yet be resumed, and mend its error.
    unfinished = ["unfinished"] * any(attempt.get("unfinished") for attempt in trace["attempts"])
    if not learning.is_new("tools", *unfinished):
        return
    found: dict[Mistake, tuple[Wording, bool]] = {}
    fixes = (x for line in lines for x in _mended(learning, [*earlier, *line][-MOST_CALLS:]))
    for call, wording, mended in [
        *fixes,
        *(x for line in lines for x in _unheeded(learning, line)),
    ]:
        told = f"{trace['user']} {trace['messages'][:2]} {call}"
        # An earlier turn may have learned from its own calls already.
        if learning.records.mark_learned(told, "error") or call in own:
            found.setdefault(_mistake(learning, call), (wording, mended))
    for mistake, (wording, mended) in found.items():
        rule = learning.rule_for(mistake)
        if rule and mended and not (rule.edit or learning.holds_back) and rule.status == "trial":
            learning.change(rule, "a call has shown the fix", text=wording.text, edit=wording.fix)
        note_mistake(learning, mistake, partial(_due, wording, mended))


def tool_mistakes(learning: Learning, attempt: AttemptRecord) -> dict[str, set[str]]:
    """For each tool that was called, by its name as a check, the keys of its known errors."""
    found: dict[str, set[str]] = {}
    for call in calls_in(attempt["trajectory"])[:MOST_CALLS]:
        keys = found.setdefault(TOOL + call.tool, set())
        keys.update(learning.known_keys(TOOL + call.tool, _keys(call)) if call.failed else ())
    return found


def tools_that_failed(attempt: AttemptRecord) -> set[str]:
    return {call.tool for call in calls_in(attempt["trajectory"]) if call.failed}


def fixes_in(learning: Learning, calls: Sequence[ToolCall]) -> Iterator[tuple[ToolCall, Edit, str]]:
    """Each failed call whose fix teaches something, with that fix and its advice."""
    for place, call in enumerate(calls):
        worked = [x for x in calls[place:] if call.failed and x.tool == call.tool and not x.failed]
        later = max(worked, key=partial(_likeness, call), default=None)
        if later is None or faults.is_outage(call.result):
            continue
        between = calls[place : calls.index(later, place)]
        needed = (x.tool for x in between if x.tool != call.tool and x.tool in call.result)
        if fix := faults.general_fix(call, later, learning.values):
            yield call, fix.edit, fix.advice(call.result)
        elif first := next(needed, None):
            yield call, Edit("", first), f"It worked after {first}."


def _mended(
    learning: Learning, calls: Sequence[ToolCall]
) -> Iterator[tuple[ToolCall, Wording, bool]]:
    for call, edit, advice in fixes_in(learning, calls):
        text, error, _ = _explanation(learning, call, edit.old)
        yield call, Wording(f"{text} {advice}".strip(), error, edit), True


def _unheeded(
    learning: Learning, calls: Sequence[ToolCall]
) -> Iterator[tuple[ToolCall, Wording, bool]]:
    """Errors that say what to do, where the agent tried other values and none worked.

    A small model that overlooks a format in an error may heed it in the tool's description.
    """
    worked = {call.tool for call in calls if not call.failed}
    tries = defaultdict[tuple[str, str], list[ToolCall]](list)
    for call in (x for x in calls if x.tool not in worked and not faults.is_outage(x.result)):
        tries[call.tool, _without_values(call)].append(call)
    for first, *others in tries.values():
        varied = any(call.arguments != first.arguments for call in others)
        if varied and faults.prescribes(after_first_sentence(error_of(first))):
            text, error, _ = _explanation(learning, first)
            yield first, Wording(f"{text} {faults.stated_form(first)}".strip(), error), False


def _explanation(learning: Learning, call: ToolCall, names: str = "") -> Wording:
    """A rule's opening, from the error. Its first sentence mostly echoes the value, and may go."""
    error = faults.general_error(call, learning.values, names=names)
    advice = after_first_sentence(error)
    advice = advice if faults.prescribes(advice) or advice.count("<") < error.count("<") else error
    return Wording(ON_CALLING.format(call.tool) + advice, error)


def _due(wording: Wording, mended: bool, recurred: bool) -> Wording | None:
    """The wording, if the error was mended or has come back on another task."""
    return wording if mended or recurred else None


def _mistake(learning: Learning, call: ToolCall) -> Mistake:
    check, keys = TOOL + call.tool, _keys(call)
    return Mistake(check, [*learning.known_keys(check, keys), *keys][0])


def _keys(call: ToolCall) -> list[str]:
    return possible_keys(_without_values(call), "", as_json(call.arguments))


def _likeness(call: ToolCall, other: ToolCall) -> float:
    first, second = (as_json(x.arguments)[:500] for x in (call, other))
    return SequenceMatcher(None, first, second).ratio()


def _without_values(call: ToolCall) -> str:
    """The error without the values that it echoes, if it explains something such as a format.

    "No such table: orders" explains nothing, so there each name stays, as a fact of its own.
    """
    error = faults.SAMPLE.sub(" as in a sample", error_of(call))  # a call may have tried that one
    error = faults.without_echoes(call, error, "0")
    explains = len(stems(error) - _UNKNOWN) > 1 and not re.search(
        r"(?:column|field|table)\W+0", error
    )
    return error if explains else error_of(call)
