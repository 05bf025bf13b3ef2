"""A log's turns as memory takes them: as traces to learn from, and as facts to count."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from langgraph_reflexion.cli.logs.customers import Customers
from langgraph_reflexion.cli.logs.files import Logs, Turn
from langgraph_reflexion.cli.logs.ratings import Said, Scale
from langgraph_reflexion.cli.terminal import Terminal
from langgraph_reflexion.core.conversation import (
    ToolFailed,
    exchange,
    judged,
    own_words,
    request_of,
    request_places,
)
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.text import headline
from langgraph_reflexion.core.trace import Trace, turns_of
from langgraph_reflexion.memory.learning.intake import as_trace
from langgraph_reflexion.memory.mistakes.kept import verdict_of
from langgraph_reflexion.memory.mistakes.signs import (
    QUOTE_CHARACTERS,
    signs_in,
    steps_of_feedback,
    steps_of_turns,
)
from langgraph_reflexion.memory.privacy.redaction import Redact, redacted
from langgraph_reflexion.memory.runs import RunFacts, Step

SHOWN = 10


def trace_of(turn: Turn, passed: bool | None, by: str | None = None) -> Trace:
    correction = turn.said.correction
    verdict = None if correction else passed
    trace, _ = as_trace(
        turn.messages, verdict, comments(turn.said), correction, turn.user, None, by=by
    )
    trace["run_id"], trace["no_retry"] = digest(trace["run_id"], turn.user), True
    if "reward" in turn.said.ratings:  # which is for the whole conversation
        trace["task"] = request_of(exchange(turn.messages)[0], whole=True)
    if request_places(rest := turn.conversation[turn.end : turn.end + 2]) == [0] and not rest[1:]:
        trace["next_message"] = own_words(rest[0])
    if turn.at:
        trace["at"] = turn.at
    return trace


def comments(said: Said) -> str:
    return " ".join(dict.fromkeys(said.comments))


def grade_of(said: Said, scale: Scale) -> bool | None:
    """A reply has failed if it was corrected, or drew a comment and no good rating."""
    passed = scale.passed(said)
    return False if said.correction or (passed is None and said.comments) else passed


class LoggedChats:
    """The little that is kept of each conversation while a log is read.

    What a rating means is known only at the end, since the whole log decides its scale.
    """

    def __init__(self, tool_failed: ToolFailed | None, redact: Redact | None) -> None:
        self.said: list[Said] = []
        self._chats: dict[str, tuple[RunFacts, list[Said]]] = {}
        self._tool_failed, self._redact = tool_failed, redact
        self._customers, self._places = Customers(), Counter[str]()
        self._ids, self._copies = dict[tuple[str, int], str](), Counter[tuple[str, Path]]()

    def add(self, turns: Sequence[Turn], file: Path) -> str:
        """Returns its id, which is its place. One that an earlier file holds replaces that."""
        first, said = turns[0], [turn.said for turn in turns if turn.said or turn.said.keys]
        read = turns_of(first.conversation)
        for turn in (x for x in read if "calls" in x):
            turn["calls"] = judged(turn["calls"], self._tool_failed)
        # A result that is no error is never shown, so it need not be searched for secrets.
        steps = [
            replace(x, text="") if x.status == "passed" else x
            for x in steps_of_turns(read)
            if x.kind in ("user", "call")
        ]
        request = request_of(exchange(turns[-1].messages)[0], whole=True)
        request, steps = redacted((request, steps), self._redact)
        self._places[where := first.said.where] += 1
        id = where if self._places[where] == 1 else f"{where} ({self._places[where]})"
        content = digest(first.user, first.at, [(x.text, x.type) for x in first.conversation])
        self._copies[content, file] += 1
        id = self._ids.setdefault((content, self._copies[content, file]), id)
        chat = RunFacts(
            id=id,
            chat=id,
            at=first.at or turns[-1].at,
            user=first.user or self._customers.add(first.conversation),
            request=headline(request, QUOTE_CHARACTERS),
            signs=signs_in(steps),
        )
        self._chats[id] = chat, said
        self.said += said
        return id

    def graded(self, scale: Scale) -> list[RunFacts]:
        return [
            replace(
                chat,
                user=self._customers.of(chat.user or ""),
                passed=verdict_of([grade_of(one, scale) for one in said]),
                signs=(*chat.signs, *signs_in(redacted(_grades(said, scale), self._redact))),
            )
            for chat, said in self._chats.values()
        ]


def _grades(said: Sequence[Said], scale: Scale) -> list[Step]:
    """People's comments, and a tracer's named scores that are bad."""
    steps: list[Step] = []
    for one in said:
        steps += steps_of_feedback(grade_of(one, scale), comments(one), None)
        scores = (replace(one, ratings={name: one.ratings.get(name, [])}) for name in one.keys)
        steps += [
            Step(kind="check", name=name, status="failed")
            for name, score in zip(one.keys, scores, strict=True)
            if scale.passed(score) is False
        ]
    return steps


def describe_logs(notes: Terminal, logs: Logs, scale: Scale) -> None:
    """Say how the ratings were read, and what was left out."""
    notes.line(str(scale), "dim")
    if skipped := logs.skipped:
        notes.line(f"Skipped, having no request with a reply: {len(skipped)}, first {skipped[0]}")
    for cause in logs.odd[:SHOWN]:
        notes.line(f"Left out {cause}")
    if len(logs.odd) > SHOWN:
        notes.line(f"Left out {len(logs.odd) - SHOWN:,} more that are unreadable.")
