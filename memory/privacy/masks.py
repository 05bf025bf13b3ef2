"""Replace private values: by a placeholder in a lesson, and by a stand-in in a procedure.

Emails, cards, accounts and phone numbers are replaced wherever they stand.
"""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from datetime import date, timedelta
from itertools import groupby
from typing import Any

import regex

from langgraph_reflexion.core.conversation import ToolCall, as_json
from langgraph_reflexion.core.text import clauses
from langgraph_reflexion.memory.privacy.contacts import contacts_in
from langgraph_reflexion.memory.privacy.values import (
    LABEL_WORDS,
    PIECE,
    SHORTEST_NUMBER,
    key_of,
    names_in,
    opens_a_sentence,
    pairs,
    pieces,
    rows_of,
)

GAP = "…"  # in place of words that are left out
NAME = "<name>"
LONGEST_NAME = 8  # characters of a script without spaces
_CONSONANTS, _VOWELS = "tmrklndvs", "aeoiu"
_SHIFT = timedelta(days=37)


class Mask:
    """Rewrites text with placeholders such as `<name>` and `<email>`.

    Args:
        values: The pieces to replace.
        rare: Terms to leave out. One that looks like a name or a number is replaced instead.
    """

    def __init__(self, values: Collection[str] = (), rare: Collection[str] = ()) -> None:
        self._values, self._rare = set(values), set(rare)
        self._lengths = sorted({len(x) for x in values if x.lower() == x.upper()}, reverse=True)

    def __call__(self, text: str) -> str:
        parts, end = [], 0
        for contact in contacts_in(text):
            parts.append(PIECE.sub(self._piece, text[end : contact.start]))
            parts.append(
                self._for_contact(contact.kind, text[contact.start : (end := contact.end)])
            )
        masked = "".join([*parts, PIECE.sub(self._piece, text[end:])])
        if not self._rare:
            return masked
        runs = groupby(masked.split(" "), GAP.__eq__)
        return " ".join(word for is_gap, run in runs for word in ([GAP] if is_gap else run))

    def _for_contact(self, kind: str, text: str) -> str:
        return f"<{kind}>"

    def _for_value(self, text: str) -> str:
        if text[0].isdigit() and not any(map(str.isalpha, text)):
            return "<date>" if "-" in text else "<number>"
        return "<id>" if text.isupper() or any(map(str.isdigit, text)) else NAME

    def _piece(self, piece: regex.Match[str]) -> str:
        text, key = piece[0], key_of(piece[0])
        if piece["unspaced"]:
            return "".join(self._stretch(text))
        if key in self._values:
            return self._for_value(text)
        if key not in self._rare or (text.isdigit() and len(text) < SHORTEST_NUMBER):
            return text
        opens = opens_a_sentence(piece)
        return GAP if text.isalpha() and (opens or not text[0].isupper()) else self._for_value(text)

    def _stretch(self, text: str) -> Iterator[str]:
        """With no spaces to part its words, a value is looked for at every place."""
        rare = {n + step for n, x in enumerate(pairs(text)) if x in self._rare for step in (0, 1)}
        at, last = 0, ""
        while at < len(text):
            found = (text[at : at + n] for n in self._lengths)
            value = next((x for x in found if key_of(x) in self._values), "")
            if value and len(value) <= LONGEST_NAME:
                part = self._for_value(value)
            else:
                part = GAP if value or at in rare else text[at]
            if not part == last == GAP:
                yield part
            at, last = at + (len(value) or 1), part


def template_of(request: str, values: Collection[str]) -> str:
    """The request with one placeholder for each value, and for each name of several words."""
    return Mask(values)(request).replace(f"{NAME} {NAME}", NAME)


def template_like(request: str, templates: Sequence[str]) -> str:
    """A new request's template. A word that no other has is a value by its form or by its place."""
    known = pieces(" ".join(templates))
    slots = [(a, b) for x in templates for a, piece, b in _in_context(x) if NAME[1:-1] == piece[0]]
    befores, afters = ({slot[side] for slot in slots} for side in (0, 1))
    by_place = (x[0] for a, x, b in _in_context(request) if a in befores and b in afters)
    return template_of(request, set(map(key_of, by_place)).union(*names_in(request, 1)) - known)


def _in_context(text: str) -> Iterator[tuple[str, regex.Match[str], str]]:
    """Each piece between its neighbours in the sentence."""
    found = list(PIECE.finditer(text))
    befores = [
        "" if opens_a_sentence(x) else key_of(y[0])
        for x, y in zip(found, found[:1] + found, strict=False)
    ]
    afters = ["" if opens_a_sentence(x) else key_of(x[0]) for x in found[1:]]
    return zip(befores, found, [*afters, ""], strict=False)


class StandIns(Mask):
    """Rewrites a run with made-up values that look real, the same one for each value throughout.

    They depend only on a value's shape and turn, so they reveal nothing. Dates keep their order.

    Args:
        whole: All of the run's text. No stand-in is one of its pieces.
        start: Differs between examples, so that they do not seem to be about the same people.
    """

    def __init__(
        self, values: Collection[str], rare: Collection[str], whole: str, start: int
    ) -> None:
        super().__init__(values, rare)
        self._taken, self._start = pieces(whole), start
        self._chosen, self._turns = dict[str, str](), Counter[str]()
        dates = (x[0] for x in PIECE.finditer(whole) if x["date"])
        self._kept_dates = sorted({x for x in dates if x not in self._values | self._rare})

    @property
    def made_up(self) -> tuple[str, ...]:
        """The stand-ins so far. Dates are left out, since an agent may well work one out."""
        return tuple(sorted(self._chosen.values()))

    def in_prose(self, text: str) -> str:
        """The text without the sentences that would have gaps, which no model should imitate."""
        if len(text.split()) <= LABEL_WORDS and text.isascii():
            return self(text)
        masked = ((sentence, self(sentence)) for sentence in clauses(text, ".!?。！？"))
        return (
            "".join(new for old, new in masked if old.count(GAP) == new.count(GAP)).strip() or GAP
        )

    def in_call(self, call: ToolCall) -> ToolCall:
        rows = (
            self(x) if isinstance(x, str) else as_json(self._data(x)) for x in rows_of(call.result)
        )
        return replace(call, arguments=self._data(call.arguments), result="\n".join(rows))

    def _data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self(str(name)): self._data(part) for name, part in value.items()}
        if isinstance(value, list):
            return list(map(self._data, value))
        if type(value) in (int, float):
            return value if "e" in str(value) else type(value)(self(str(value)))
        return self.in_prose(value) if isinstance(value, str) else value

    def _for_contact(self, kind: str, text: str) -> str:
        if kind == "email":  # one that followed from the name would teach a model to guess
            return f"{self._choose(text, 'a99')}@example.com"
        return PIECE.sub(lambda piece: self._for_value(piece[0]), text)

    def _for_value(self, text: str) -> str:
        if text[0].isdigit() and "-" in text:
            return self._moved(text)
        if not any(map(str.isdigit, text)):
            name = self._choose(text, "a" * (len(text) if text.isupper() else 5))
            return name.upper() if text.isupper() else name if text.islower() else name.title()
        digits = text.replace(",", "")
        own = ("9" if x.isdigit() else "a" for x in digits.lstrip("0"))
        shape = "".join(own).ljust(SHORTEST_NUMBER, "9")
        made = self._choose(text, shape, "0" * (len(digits) - len(shape)))
        return made.upper() if text.isupper() else made

    def _choose(self, value: str, shape: str, opening: str = "") -> str:
        """The value's stand-in, in which `9` becomes a digit and `a` a letter."""
        while (key := key_of(value)) not in self._chosen:
            self._turns[shape] += 1
            tries = self._turns[shape]
            made = opening + _filled(
                shape + "9" * (tries // 500), 7 * self._start + tries + 200 * len(shape)
            )
            if made not in self._taken:
                self._taken.add(made)
                self._chosen[key] = made
        return self._chosen[key]

    def _moved(self, day: str) -> str:
        """A date, moved away from those that stay. One that lies among them stays as well."""
        first, last = (self._kept_dates or ["9"])[0], (self._kept_dates or ["9"])[-1]
        try:
            return str(date.fromisoformat(day) + _SHIFT * ((day > last) - (day < first)))
        except (ValueError, OverflowError):
            return GAP


def _filled(shape: str, turn: int) -> str:
    """A value of this shape. Letters make syllables, and a number has no leading zero."""
    seed, filled = (turn + 11) * 7_919_113_547_633_207_671_093, ""
    for place, kind in enumerate(shape):
        choices = (_CONSONANTS, _VOWELS)[place % 2] if kind == "a" else "123456789"
        seed, choice = divmod(seed or turn + place, len(choices))
        filled += choices[choice]
    return filled
