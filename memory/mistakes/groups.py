"""Group the signs of many conversations into the mistakes that recur."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.memory.mistakes.chance import telling_calls
from langgraph_reflexion.memory.mistakes.templates import (
    SLOT,
    by_wording,
    template,
    with_more_slots,
)
from langgraph_reflexion.memory.runs import RunFacts, Sign, SignKind

Key = tuple[SignKind, str, str]  # with the name, if that tells groups apart, and the text
Found = list[tuple[RunFacts, Sign]]


@dataclass(eq=False)
class Recurring:
    """One mistake, with each of its signs and their conversations."""

    kind: SignKind
    name: str
    text: str
    found: Found = field(default_factory=list)

    @cached_property
    def id(self) -> str:
        return digest(self.kind, self.name, self.text)

    @cached_property
    def ids(self) -> set[str]:
        """Each id that it may have had, since its commonest wording can change."""
        return {self.id} | {digest(self.kind, self.name, sign.text) for _, sign in self.found}

    @cached_property
    def chats(self) -> dict[str, tuple[RunFacts, Sign]]:
        return {chat.id: (chat, sign) for chat, sign in reversed(self.found)}

    @cached_property
    def names(self) -> list[str]:
        """The tools, checks or lessons of its signs, the commonest first."""
        return [x for x, _ in Counter(x.name for _, x in self.found if x.name).most_common()]

    @property
    def title(self) -> str:
        if self.kind == "call":
            return f"{self.name}({self.text})" if self.text else self.name
        quotes = Counter(sign.quote for _, sign in self.found)
        if self.kind == "failed check":
            said = template(quotes.most_common(1)[0][0]) if quotes.keys() - {""} else ""
            return f"{self.name}: {said}" if self.text and said else self.name
        if self.kind == "tool error":
            return self.text or "An error with no message"
        return quotes.most_common(1)[0][0]


def grouped(chats: Sequence[RunFacts]) -> list[Recurring]:
    """Every mistake, the most frequent first. A call counts only where its conversation failed."""
    by_kind, telling = defaultdict[str, Found](list), telling_calls(chats)
    for chat in chats:
        for sign in chat.signs:
            if sign.kind != "call" or (chat.passed is False and sign in telling):
                by_kind[sign.kind].append((chat, sign))
    groups: dict[Key, Recurring] = {}
    for kind, found in by_kind.items():
        for key, one in zip(_KEYS[kind](found), found, strict=True):
            groups.setdefault(key, Recurring(*key)).found.append(one)
    return sorted(groups.values(), key=lambda x: (-len(x.chats), x.kind, x.text, x.name))


def _of_errors(found: Found) -> Iterator[Key]:
    """One template is one mistake, whichever tool gave it, unless it says nothing."""
    known = {sign.text for _, sign in found}
    # A word that some call was given is no value, if other errors have it too.
    own = {x: plain if (plain := template(x.quote)) in known else x.text for _, x in found}
    people, rare = defaultdict[str, set[str]](set), defaultdict[str, set[str]](set)
    for chat, sign in found:
        people[own[sign]].add(chat.user or chat.id)
    for sign, text in own.items():
        rare[sign.name] |= {text} if len(people[text]) == 1 else set()
    wider = {tool: with_more_slots(texts, known) for tool, texts in rare.items()}
    for _, sign in found:
        text = wider[sign.name].get(own[sign], own[sign])
        yield "tool error", "" if any(map(str.isalpha, text.replace(SLOT, ""))) else sign.name, text


def _of_checks(found: Found) -> Iterator[Key]:
    """A judge words each failure anew, so those that never recur are their check's."""
    counts = Counter((sign.name, sign.text) for _, sign in found)
    for _, sign in found:
        yield "failed check", sign.name, sign.text if counts[sign.name, sign.text] > 1 else ""


def _of_words(found: Found) -> Iterator[Key]:
    leading = by_wording(Counter(sign.text for _, sign in found))
    return ((sign.kind, "", leading[sign.text]) for _, sign in found)


def _of_calls(found: Found) -> Iterator[Key]:
    return (("call", sign.name, sign.text) for _, sign in found)


_KEYS = {
    "tool error": _of_errors,
    "failed check": _of_checks,
    "complaint": _of_words,
    "reflection": _of_words,
    "call": _of_calls,
}
