"""A chat with what memory has added to it. What was sent is sent again, unless it was erased.

A provider's cache needs that, and Claude refuses a thinking block whose prompt has changed.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import NamedTuple

from langchain_core.messages import BaseMessage

from langgraph_reflexion.core.conversation import full_text, last_request, request_places
from langgraph_reflexion.core.conversation.messages import EXAMPLES, LESSONS, NOTES, Mark, marks_on
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.prompting import advice_lines
from langgraph_reflexion.core.result import Recalled
from langgraph_reflexion.memory.lesson import Lesson
from langgraph_reflexion.memory.recall.prompt import (
    Addition,
    Example,
    addition_of,
    as_line,
    as_recalled,
    as_turns,
    tool_notes,
    with_additions,
    with_calls,
    with_stand_ins,
)
from langgraph_reflexion.memory.storage.records import Records
from langgraph_reflexion.memory.storage.schema import Run

MOST_RESTORED = 2000  # ids, since a server's caller can send any marks
_BOUND = ("thinking", "redacted_thinking", "reasoning_content", "reasoning")


class Prompt(NamedTuple):
    """The messages to send, notes for the tools, and a digest of all the additions in them."""

    messages: list[BaseMessage]
    tool_notes: dict[str, str]
    sent: str


@dataclass(frozen=True)
class Thread:
    """A chat, with what memory has added to its prompts.

    Attributes:
        owner: Whose marks on the replies count: the loop's, or a middleware's.
        additions: Those that the marks name, by `key_of`.
        earlier: Where it has no marks, its earlier runs as the store knows them.
    """

    messages: Sequence[BaseMessage]
    owner: str = ""
    additions: Mapping[str, Addition] = field(default_factory=dict)
    earlier: Sequence[Run] = ()

    @cached_property
    def marks(self) -> dict[int, Mark]:
        found = (marks_on(message).get(self.owner) for message in self.messages)
        return {place: mark for place, mark in enumerate(found) if mark}

    @property
    def in_use(self) -> dict[str, Addition]:
        """The additions that a summary has not made needless."""
        keys = (
            key for x in self.marks.values() for key in (x.get("added", ""), x.get("inserted", ""))
        )
        return {key: self.additions[key] for key in keys if key in self.additions}

    @property
    def withheld(self) -> set[str]:
        draws = (*self.marks.values(), *(run.holdout for run in self.earlier if run.holdout))
        return {name for draw in draws if (name := draw.get("without"))}

    @property
    def opens(self) -> bool:
        """Whether the model has yet to reply to the user."""
        places = request_places(self.messages) or [0]
        earlier = self.messages[places[0] : last_request(self.messages)]
        return not self.marks and all(message.type != "ai" for message in earlier)

    @property
    def has_begun(self) -> bool:
        """Whether memory has served an earlier turn."""
        return bool(self.marks or self.earlier) or not self._lines.isdisjoint(
            (EXAMPLES, NOTES, LESSONS)
        )

    @property
    def has_examples(self) -> bool:
        shown = (
            *(x.get("examples") for x in self.marks.values()),
            *(x.examples for x in self.earlier),
        )
        return any(shown) or EXAMPLES in self._lines

    @cached_property
    def had_later(self) -> set[str]:
        """The ids of the lessons that its prompt has after a tool's error."""
        marks = (x for x in self.marks.values() if x.get("inserted") in self.additions)
        return {id for mark in marks for id in mark.get("later", ())}

    def was_shown(self, lesson: Lesson) -> bool:
        """Whether an earlier turn had it, even if the caller's history does not."""
        return self.has_lesson(lesson.prompt_text) or any(
            lesson.id in x.lessons for x in self.earlier
        )

    def has_lesson(self, text: str) -> bool:
        return advice_lines([text]) in self._lines

    def has_example(self, example: Example) -> bool:
        task, answer = example
        turns = (asked.endswith(task) and said == answer for asked, said in pairwise(self._texts))
        return as_line(example) in self._lines or any(turns)

    def addition(
        self,
        lessons: Sequence[str],
        examples: Sequence[Example],
        cases: Sequence[Example] = (),
        *,
        as_text: bool = False,
    ) -> Addition:
        """The part of this advice that the chat has not had yet."""
        return addition_of(
            [text for text in lessons if not self.has_lesson(text)],
            [example for example in examples if not self.has_example(example)],
            cases,
            opens=self.opens and not as_text,
        )

    def mark(self, run: str, recalled: Recalled, addition: Addition) -> Mark:
        """The mark for the replies of a run that was shown this."""
        mark: Mark = {"run": run, "sent": self.prompt(run, addition).sent}
        if holdout := recalled.get("holdout"):
            mark["drawn"] = True
            if holdout["without"]:
                mark["without"] = holdout["without"]
        if not is_empty(addition):
            examples = recalled.get("examples", [])
            mark["added"] = key_of(addition)
            mark["lessons"] = [
                x["id"] for x in recalled["lessons"] if not self.has_lesson(x["text"])
            ]
            own = (x for x in examples if "case" not in x and not self.has_example(as_turns(x)))
            mark["examples"] = [example["id"] for example in own]
            if "cases" in addition:
                mark["cases"] = [example["id"] for example in examples if "case" in example]
        return mark

    def restored(self, records: Records) -> "Thread":
        """A copy whose additions are in step with the store.

        One with a lesson that has been erased or rejected is dropped, at the price of a cache miss.
        A missing one is worded again, if its lessons are unchanged.
        """
        marks = {x["added"]: x for x in self.marks.values() if "added" in x}
        ids = [id for mark in marks.values() for part in _ids(mark) for id in part]
        later = {
            x["inserted"]: x["later"]
            for x in self.marks.values()
            if "later" in x and "inserted" in x
        }
        known = records.lessons([*ids, *chain(*later.values())][-MOST_RESTORED:])
        stored = {x.id: x for x in known if x.status != "rejected" and x.is_heard_by(records.user)}
        found = {
            key: x for key, x in self.additions.items() if stored.keys() >= {*later.get(key, ())}
        }
        for key, mark in marks.items():
            if any(id not in stored for part in _ids(mark) for id in part):
                found.pop(key, None)
            elif key not in found:
                lessons, examples, cases = ([stored[x] for x in ids] for ids in _ids(mark))
                shown = [as_recalled(x) for x in examples]
                wordings = _wordings(lessons, examples, cases, mark.get("aside", ()))
                if same := next((x for x in wordings if key_of(x) == key), None):
                    found[key] = with_stand_ins(same, shown)
        return replace(self, additions=found)

    def prompt(
        self, run: str = "", addition: Addition | None = None, inserted: Addition | None = None
    ) -> Prompt:
        """The messages with every addition in its place, this run's, and one `inserted` last."""
        messages, placed = list(self.messages), dict[tuple[str, str], tuple[int, Addition]]()
        requests = request_places(messages)

        def add(run: str, own: Addition, end: int) -> None:
            """Place an addition on the last request before `end`, or on its summary."""
            asked = [n for n in requests if n < end]
            for place in (asked or [n for n in range(end) if messages[n].type == "human"])[-1:]:
                placed.setdefault((run, key_of(own)), (place, own))

        sent = digest()
        for place, mark in self.marks.items():
            key = mark.get("added", "")
            if key in self.additions and (mark["run"], key) not in placed:
                add(mark["run"], self.additions[key], place)
                sent = digest(*placed)
            if (key := mark.get("inserted", "")) in self.additions and place:
                placed[mark["run"], f"{key} {len(placed)}"] = place - 1, self.additions[key]
                sent = digest(*placed)
            if mark["sent"] != sent:
                messages[place] = without_thinking(messages[place])
        if addition and not is_empty(addition):
            add(run, addition, len(messages))
        if inserted:
            placed[run, f"{key_of(inserted)} {len(placed)}"] = len(messages) - 1, inserted
        additions = list(placed.values())
        notes = {tool: note for _, own in additions for tool, note in own.get("tools", {}).items()}
        return Prompt(with_additions(messages, additions), notes, digest(*placed))

    @cached_property
    def _texts(self) -> list[str]:
        """The texts of the prompt so far, with procedures in words."""
        in_words: dict[str, Addition] = {k: {**x, "calls": []} for k, x in self.additions.items()}
        messages = replace(self, additions=in_words).prompt().messages
        return [full_text(x) for x in messages if x.type in ("human", "ai")]

    @cached_property
    def _lines(self) -> set[str]:
        return {line for text in self._texts for line in text.split("\n")}


def key_of(addition: Addition) -> str:
    """An addition's digest, whatever order a checkpointer gives its keys."""
    tools = sorted(addition.get("tools", {}).items())
    texts = (addition["opening"], addition["before"], addition["after"], addition.get("retry", []))
    form = ["calls"] if addition.get("calls") else []  # so that stored marks keep their keys
    return digest(*texts, tools, *form)


def is_empty(addition: Addition) -> bool:
    return not any(addition.values())


def _ids(mark: Mark) -> tuple[list[str], ...]:
    return mark.get("lessons", []), mark.get("examples", []), mark.get("cases", [])


def _wordings(
    lessons: list[Lesson], examples: list[Lesson], cases: list[Lesson], aside: Sequence[str]
) -> Iterator[Addition]:
    """Each way in which these may have been added. The mark's digest tells which it was."""
    texts = [lesson.prompt_text for lesson in lessons if lesson.id not in aside]
    turns, book = ([as_turns(as_recalled(x)) for x in part] for part in (examples, cases))
    yield addition_of(texts, turns, opens=False)
    yield (opening := addition_of(texts, turns, book, opens=True))
    described: Addition = {**opening, "tools": tool_notes(lessons)}
    yield described
    yield with_calls(described, [as_recalled(x) for x in (*cases, *examples)])


def without_thinking(reply: BaseMessage) -> BaseMessage:
    """A reply without its thinking, which a provider refuses once its prompt has changed."""
    if isinstance(reply.content, str):
        return reply
    kept = [x for x in reply.content if not (isinstance(x, dict) and _is_bound(x))]
    return reply.model_copy(update={"content": kept})


def _is_bound(block: Mapping[str, object]) -> bool:
    """Whether a block is tied to its prompt. OpenAI's reasoning has an id, and is not."""
    return block.get("type") in _BOUND and "id" not in block
