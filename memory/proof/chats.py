"""Find a chat's earlier draws where its messages carry no marks, as over HTTP."""

import time
from collections.abc import Sequence

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import answer_in, own_words, request_places
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import RUNS, Run

RETRY_SECONDS = 86_400


def turn_key(messages: Sequence[BaseMessage], user: str | None) -> str:
    """A digest of the user and their last two requests, so that a history may have been cut."""
    return _key(messages, request_places(messages)[-2:], user)


def reply_key(answer: str) -> str:
    return digest(answer.split())


def earlier_runs(
    records: Records, messages: Sequence[BaseMessage], follows: str | None
) -> list[Run]:
    """The chat's earlier runs that drew or showed something new. `follows` names its last."""
    if not (last := records.run(follows) if follows else _last_run(records, messages)):
        return []
    if last.forgotten or last.user != records.user:
        return []
    earlier = records.get_all(RUNS, last.earlier)
    shown = {id for run in earlier for id in run.lessons}
    has_first_examples = last.examples and not any(run.examples for run in earlier)
    adds = not earlier or last.holdout or has_first_examples or not shown.issuperset(last.lessons)
    return [*earlier, last] if adds else earlier


def is_a_retry(records: Records, turn: str, run_id: str) -> bool:
    """Whether a named user has lately asked the same, in a run that drew."""
    recent = time.time() - RETRY_SECONDS
    others = (
        (x for x in records.runs_of_turn(turn) if x.run != digest(run_id)) if records.user else ()
    )
    return any(run.holdout and run.at > recent for run in others)


def _last_run(records: Records, messages: Sequence[BaseMessage]) -> Run | None:
    """The run whose request and answer the history has.

    Of two that it could be, the later is taken. Choosing by their advice would bias the draw.
    """
    places = request_places(messages)
    is_under_way = places and any(x.type == "ai" for x in messages[places[-1] :])
    served, end = (places, len(messages)) if is_under_way else (places[:-1], max(places, default=0))
    if not served:
        return None
    reply = reply_key(answer_in(messages[served[-1] + 1 : end]).text)
    # An example that stands before the first request reads as one more.
    for key in dict.fromkeys(_key(messages, served[-count:], records.user) for count in (2, 1)):
        alike = records.runs_of_turn(key)
        possible = [x for x in alike if x.reply == reply]
        if possible := possible or [x for x in alike if x.user or x.reply is None]:
            return possible[0]
    return None


def _key(messages: Sequence[BaseMessage], places: Sequence[int], user: str | None) -> str:
    return digest(user, [own_words(messages[place]).split() for place in places])
