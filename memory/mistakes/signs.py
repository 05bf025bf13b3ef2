"""From a conversation to its steps, and from those to the signs of mistakes."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import lru_cache

from langgraph_reflexion.core.conversation import ToolCall, as_json, calls_in, leaves
from langgraph_reflexion.core.result import BY_PERSON, AttemptRecord, Move
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.core.trace import Turn
from langgraph_reflexion.memory.learning.fixes import error_of
from langgraph_reflexion.memory.mistakes.templates import template
from langgraph_reflexion.memory.privacy.values import LABEL_WORDS
from langgraph_reflexion.memory.runs import Sign, Step

QUOTE_CHARACTERS = 300
LONGEST_CHOICE = 30  # characters
MOST_SIGNS = 200  # of each kind, in a run


def steps_of_turns(turns: Sequence[Turn]) -> Iterator[Step]:
    """A user's turn holds the calls that served it, each with what the agent said before it."""
    thoughts = set[str]()
    for turn in turns:
        if turn["role"] == "human":
            yield Step(kind="user", text=turn["text"])
            yield from _steps_of_moves(moves := turn.get("calls", ()))
            thoughts = {move["thought"].strip() for move in moves}
        elif turn["role"] != "tool" and turn["text"].strip() not in {"", *thoughts}:
            yield Step(kind="agent" if turn["role"] == "ai" else "system", text=turn["text"])


def steps_of_attempts(attempts: Sequence[AttemptRecord]) -> Iterator[Step]:
    for attempt in attempts:
        steps = list(_steps_of_moves(attempt["trajectory"]))
        steps += [Step(kind="agent", text=attempt["answer"])] if attempt["answer"] else []
        steps += [
            Step(
                kind="feedback" if score["details"] == BY_PERSON else "check",
                name=score["name"],
                text=score["feedback"],
                status="passed" if score["passed"] else "failed",
                mistakes=score["mistakes"],
            )
            for score in attempt["scores"]
            if score["status"] == "graded"
        ]
        yield from (replace(x, attempt=attempt["number"]) if attempts[1:] else x for x in steps)


def steps_of_feedback(passed: bool | None, said: str, correction: str | None) -> Iterator[Step]:
    if said:
        yield Step(kind="feedback", text=said, status="passed" if passed else "failed")
    if correction:
        yield Step(kind="correction", text=correction)


def _steps_of_moves(moves: Sequence[Move]) -> Iterator[Step]:
    for move in moves:
        if move["thought"].strip():
            yield Step(kind="agent", text=move["thought"])
        name, arguments = move.get("tool", move["action"]), move.get("arguments")
        step = Step(kind="call", name=name, arguments=arguments, text=move["observation"])
        if move.get("status") == "unanswered":
            yield replace(step, status="sent back" if move.get("sent_back") else "unanswered")
        else:
            failed = move.get("status") == "error" or any(x.failed for x in calls_in([move]))
            yield replace(step, status="failed" if failed else "passed")


def signs_in(steps: Sequence[Step]) -> tuple[Sign, ...]:
    """Each sign once."""
    found = dict.fromkeys(sign for step in steps for sign in _signs(step))
    calls, others = ([x for x in found if (x.kind == "call") is side] for side in (True, False))
    return (*others[:MOST_SIGNS], *calls[:MOST_SIGNS])


def complaint(said: str) -> Sign:
    quote = headline(said, QUOTE_CHARACTERS)
    return Sign(kind="complaint", text=template(quote), quote=quote)


def _signs(step: Step) -> Iterator[Sign]:
    if call := step.call:
        yield _of_a_call(call.tool, "")
        yield from (_of_a_call(call.tool, choice) for choice in _choices(call))
    if step.status != "failed":
        return
    if step.kind == "call":
        error = _ends_of(call or ToolCall(step.name, {}, step.text, failed=True))
        given = [str(value) for _, value in leaves(step.arguments or {})]
        yield Sign(kind="tool error", name=step.name, text=template(error, given), quote=error)
    elif step.kind == "feedback" and step.text:
        yield complaint(step.text)
    elif step.kind == "check":
        for key, said in (step.mistakes or {"": step.text}).items():
            quote = headline(said, QUOTE_CHARACTERS)
            yield Sign(
                kind="failed check", name=step.name, text=key or template(quote), quote=quote
            )


@lru_cache(4096)
def _of_a_call(tool: str, choice: str) -> Sign:
    """Most runs have the same few, so they share the objects."""
    return Sign(kind="call", name=tool, text=choice)


def _choices(call: ToolCall) -> Iterator[str]:
    """The arguments that are switches or labels. Any other value is one run's own."""
    for path, value in leaves(call.arguments):
        is_short = isinstance(value, str) and 0 < len(value) <= LONGEST_CHOICE
        is_label = is_short and len(value.split()) <= LABEL_WORDS
        if isinstance(value, bool) or (is_label and not any(map(str.isdigit, value))):
            yield f"{path[-1]}={as_json(value)}"


def _ends_of(call: ToolCall) -> str:
    """An error's message. Of a program's long output, the first and the last line say most."""
    result = call.result.strip()
    if result.count("\n") > 2 and not result.startswith(("{", "[")):
        call = replace(call, result=result.partition("\n")[0] + "\n" + result.rpartition("\n")[2])
    lines = [headline(line, QUOTE_CHARACTERS) for line in error_of(call).splitlines() if line]
    return " · ".join(lines if len(lines) < 4 else [*lines[:2], lines[-1]])
