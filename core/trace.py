"""`Trace`: a run as plain JSON. It is all that memory learns from, whoever made the run."""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypeVar

from langchain_core.messages import AIMessage, BaseMessage
from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from langgraph_reflexion.core.conversation import (
    answer_in,
    closing_place,
    exchange,
    own_words,
    request_of,
    request_places,
    run_id_of,
    task_id_of,
    trajectory,
)
from langgraph_reflexion.core.conversation.messages import marks_on, media_in, model_of, run_mark
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import (
    AttemptRecord,
    Move,
    Result,
    RetryStrategy,
    checks_only_form,
)

T = TypeVar("T")


class Turn(TypedDict):
    role: str
    text: str
    calls: NotRequired[list[Move]]  # that served this turn of the user's


class Trace(TypedDict):
    """A run, and the last word on its answer.

    Attributes:
        task: The user's request. In a chat, that may be earlier than their last turn.
        messages: The conversation up to the task, as text.
        attempts: As in the loop's result: each with its tool calls, its scores, and what memory
            showed and withheld.
        passed: `None` when nobody graded the answer.
        feedback: What a person said of the answer.
        reflection: What a reflector made of that feedback.
        correction: The right answer, from a person.
        report: What the agent itself says that it has learned.
        form_only: Whether it passed only checks of its form, and so may be wrong.
        strategy: How it retried, if the strategy `auto` chose that.
        request_id: The `run_id` that the middleware gave these messages, if it saw them.
        content_id: A digest of the messages, where they came with no `run_id` and this stands in.
        no_retry: Whether a failure could not be retried, so that no fix will ever be seen.
        closing: How many of the last `messages` are only pleasantries, as its answer then is.
        earlier_draws: The chat's earlier runs that drew a holdout.
        overruled: Whether a person has failed or replaced an answer, whatever its evaluators said.
        by: Who on the team gave the feedback or the correction, which then reach everyone.
        at: For a run from a log, when it happened, in seconds since the epoch.
        next_message: What the user said after the answer, if the conversation ends with that.
        has_media: Whether the request came with an image, a sound or a file.
        trust: For words sent to a server. `anonymous`: nothing authenticated their `user`.
            `shared`: that user is authenticated, and shares the namespace with others.
    """

    version: Literal[1]
    run_id: str
    task: str
    task_id: str
    user: str | None
    messages: list[Turn]
    attempts: list[AttemptRecord]
    answer: str | None
    passed: bool | None
    feedback: str
    reflection: str | None
    correction: str | None
    report: NotRequired[str]
    form_only: NotRequired[bool]
    strategy: NotRequired[RetryStrategy]
    request_id: NotRequired[str | None]
    content_id: NotRequired[str]
    no_retry: NotRequired[bool]
    closing: NotRequired[int]
    earlier_draws: NotRequired[list[str]]
    overruled: NotRequired[bool]
    by: NotRequired[str]
    at: NotRequired[float]
    next_message: NotRequired[str]
    has_media: NotRequired[bool]
    trust: NotRequired[Literal["anonymous", "shared"]]


def trace_of_result(result: Result, messages: Sequence[BaseMessage] = ()) -> Trace:
    graded = result["stop_reason"] != "error"
    best = [attempt for attempt in result["attempts"] if attempt["number"] == result["best"]]
    form_only = result["stop_reason"] == "passed" and all(map(checks_only_form, best))
    trace: Trace = {
        "version": 1,
        "run_id": result["run_id"],
        "task": result.get("request", result["task"]),
        "task_id": result["task_id"],
        "user": result.get("user"),
        "messages": turns_of(messages) or [{"role": "human", "text": result["task"]}],
        "attempts": result["attempts"],
        "answer": result["answer"],
        "passed": result["passed"] if graded else None,
        "feedback": "",
        "reflection": None,
        "correction": None,
        "form_only": form_only,
    }
    is_replaced = result["stop_reason"] == "approved" and any(
        x["answer"] != result["answer"] for x in best
    )
    if is_replaced or result["stop_reason"] == "rejected":
        trace["overruled"] = True
    if "strategy" in result:
        trace["strategy"] = result["strategy"]
    return _in_its_chat(trace, messages, [AIMessage(result["answer"] or "")])


def trace_of_messages(messages: Sequence[BaseMessage]) -> Trace:
    """What follows the user's last message is the one attempt, as yet ungraded."""
    if messages and messages[-1].type == "human" and closing_place(messages) < len(messages):
        messages = messages[:-1] or messages  # nobody answered the user's goodbye
    return trace_of_exchange(*exchange(messages))


def trace_of_exchange(asked: Sequence[BaseMessage], added: Sequence[BaseMessage]) -> Trace:
    if not any(isinstance(message, AIMessage) for message in added):
        raise InputError("The conversation has no reply to learn from. Add the model's answer.")
    (answer, whole), mark = answer_in(added), run_mark(added)
    attempt: AttemptRecord = {
        "number": 1,
        "answer": answer,
        "passed": False,
        "score": None,
        "reflection": None,
        "lessons": [],
        "artifacts": {},
        "usage": {"calls": 0, "input_tokens": 0, "output_tokens": 0},
        "trajectory": trajectory(added),
        "scores": [],
    }
    if not whole:
        attempt["unfinished"] = True
    if model := next(filter(None, map(model_of, reversed(added))), None):
        attempt["model"] = model
    content_id = digest(task_id_of([*asked, *added]), attempt["trajectory"])
    trace: Trace = {
        "version": 1,
        "run_id": content_id,
        "content_id": content_id,
        "task": request_of(asked),
        "task_id": mark["task_id"] if mark else task_id_of(asked),
        "user": None,
        "messages": turns_of(asked),
        "attempts": [attempt],
        "answer": answer,
        "passed": None,
        "feedback": "",
        "reflection": None,
        "correction": None,
        "request_id": mark["run"] if mark else run_id_of(asked),
    }
    return _in_its_chat(trace, asked, added)


def trace_of_a_raise(messages: Sequence[BaseMessage], run_id: str) -> Trace:
    """A run that broke off before it had an answer."""
    return {**trace_of_exchange(messages, [AIMessage("")]), "run_id": run_id, "request_id": None}


def _in_its_chat(trace: Trace, asked: Sequence[BaseMessage], added: Sequence[BaseMessage]) -> Trace:
    marks = (mark for message in asked for mark in marks_on(message).values())
    if drawn := list(dict.fromkeys(mark["run"] for mark in marks if mark.get("drawn"))):
        trace["earlier_draws"] = drawn
    if media_in(asked):
        trace["has_media"] = True
    used_tools = any(attempt["trajectory"] for attempt in trace["attempts"])
    if not used_tools and (end := closing_place([*asked, *added])) < len(asked):
        trace["closing"] = len(asked) - end
        trace["task"] = request_of(asked[:end]) if request_places(asked[:end]) else trace["task"]
    return trace


def right_answer(trace: Trace) -> str | None:
    """A correction, or a whole answer that passed more than a check of its form."""
    own = [attempt for attempt in trace["attempts"] if attempt["answer"] == trace["answer"]]
    unfinished = own and all(attempt.get("unfinished") for attempt in own)
    passed = trace["passed"] and not trace.get("form_only") and not unfinished
    return trace["correction"] or (trace["answer"] if passed else None)


def read_result(value: Any) -> Result:
    return _checked(_RESULT, value, "reflexion", "Pass a run's result as it came.")


def read_trace(value: Any) -> Trace:
    return _checked(_TRACE, value, "trace", "A later version needs a later release.")


_RESULT, _TRACE = TypeAdapter(Result), TypeAdapter(Trace)


def _checked(kind: TypeAdapter[T], value: Any, name: str, hint: str) -> T:
    try:
        return kind.validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, (name, *first["loc"])))
        raise InputError(f"{where}: {first['msg']}. {hint}") from None


def turns_of(messages: Sequence[BaseMessage]) -> list[Turn]:
    """A human message that is not the user's counts as the system's."""
    places = request_places(messages)
    turns: list[Turn] = [
        {"role": "system" if x.type == "human" else x.type, "text": own_words(x)} for x in messages
    ]
    for start, end in zip(places, [*places[1:], len(messages)], strict=False):
        turns[start]["role"] = "human"
        if calls := trajectory(messages[start:end]):
            turns[start]["calls"] = calls
    return turns
