"""What people said of a logged answer: a rating, a comment, a correction."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from langgraph_reflexion.cli.logs.layouts import Record, first_of, is_feedback
from langgraph_reflexion.cli.logs.messages import messages_in
from langgraph_reflexion.cli.tasks.entry import as_list, decoded, filled, folded
from langgraph_reflexion.core.conversation import as_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

_RATINGS = ("passed", "rating", "score", "thumbs", "thumbs_up", "stars", "vote", "liked", "reward")
_KNOWN = (*_RATINGS, "correct", "correctness", "helpful", "helpfulness", "accuracy", "feedback")
_COMMENTS = ("comment", "comments", "feedback", "feedback_text", "user_feedback")
_CORRECTIONS = ("correction", "corrected", "corrected_answer", "corrected_output")
_GROUPS = ("feedback", "feedbacks", "user_feedback", "feedback_stats", "metadata", "scores")
_UNRATED = ("nan", "n/a", "na", "null", "none", "neutral")
_WORDS = {
    **dict.fromkeys(("up", "thumbs_up", "thumbsup", "👍", "good", "positive", "like"), True),
    **dict.fromkeys(("down", "thumbs_down", "thumbsdown", "👎", "bad", "negative"), False),
    **dict.fromkeys(("true", "yes", "pass", "passed", "correct"), True),
    **dict.fromkeys(("false", "no", "fail", "failed", "incorrect", "dislike"), False),
}


@dataclass
class Said:
    """The feedback on one reply.

    Attributes:
        where: Its record's place in the file.
        named: The field that `--rating-field` names.
        ratings: The ratings by their field's name, or by a tracer's key.
        keys: Each of a tracer's keys that was seen, whether it counts or not.
    """

    where: str
    named: str | None = None
    ratings: dict[str, list[bool | float]] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    correction: str | None = None
    keys: dict[str, None] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(any(self.ratings.values()) or self.comments or self.correction)

    def read(self, record: dict[str, Any]) -> None:
        """Add the feedback in a record's fields."""
        fields = {folded(name): value for name, value in record.items() if filled(value)}
        if is_feedback(record):
            self._read_keyed(fields)
            return
        for name, value in fields.items():
            if name in _CORRECTIONS:
                self.correction = _text(value)
            elif name in _GROUPS and _is_group(group := decoded(value)):
                self._read_group(name, group)
            elif name in _COMMENTS and isinstance(value, str | list) and not _is_word(value):
                self._comment(value)
            elif name in (*_RATINGS, "feedback", "user_feedback", self.named):
                self._rate(name, value)

    def _read_group(self, name: str, group: Any) -> None:
        if name == "scores":  # a list of them is read as records of their own
            for key, value in group.items() if isinstance(group, dict) else ():
                self._rate(folded(key), value)
            return
        if name == "feedback_stats" and isinstance(group, dict):
            group = [{**x, "key": key} for key, x in group.items() if isinstance(x, dict)]
        for part in as_list(group):
            if name != "metadata" and filled(part.get("key")):
                self._read_keyed({folded(x): value for x, value in part.items() if filled(value)})
            else:
                self.read(part)

    def _read_keyed(self, fields: Record) -> None:
        """Add a tracer's feedback. It counts only under a rating's key, unlike "toxicity"."""
        key, kind = folded(str(first_of(fields, "key", "name"))), first_of(fields, "data_type")
        label = first_of(fields, "string_value", "value")
        if kind == "CORRECTION":
            self.correction = _text(first_of(fields, "long_string_value") or label)
            return
        self.keys[key] = None
        if self._counts(key) or key.removeprefix("user_") in (*_COMMENTS, *_CORRECTIONS):
            self._comment(first_of(fields, "comment", "comments"))
            self._comment(label if kind == "TEXT" else None)
            if "correction" in fields:
                self.correction = _text(fields["correction"])
        # Beside a category's label, the number is only its place in a list.
        if isinstance(counts := fields.get("values"), dict):
            self._rate(key, list(counts))
        elif kind == "CATEGORICAL" or _is_word(label):
            self._rate(key, label)
        elif kind != "TEXT":
            number = first_of(fields, "score", "avg")
            rating = label if number is None and "key" not in fields else number
            self._rate(key, bool(rating) if kind == "BOOLEAN" and rating in (0, 1) else rating)

    def _counts(self, name: str) -> bool:
        return name == self.named if self.named else name.removeprefix("user_") in _KNOWN

    def _rate(self, name: str, given: Any) -> None:
        values = found if isinstance(found := decoded(given), list) else [given]
        if values := [x for x in values if folded(str(x)) not in _UNRATED]:
            own = self.ratings.setdefault(name, [])
            own += [_value(x, name) for x in values] if self._counts(name) else []

    def _comment(self, given: Any) -> None:
        self.comments += [x.strip() for x in as_list(given) if isinstance(x, str) and x.strip()]


class Scale:
    """Which ratings count, and what their numbers mean. The whole file decides both."""

    def __init__(self, said: Sequence[Said], named: str | None, good_from: float | None) -> None:
        found = list(dict.fromkeys(name for one in said for name in one.ratings))
        keys = list(dict.fromkeys([*found, *(key for one in said for key in one.keys)]))
        self.names = [named] if named else [x for x in found if x.removeprefix("user_") in _KNOWN]
        if (named not in keys) if named else (found and not self.names):
            raise InputError(
                "Say with --rating-field which rating means a good answer. The file has "
                f"{clip(', '.join(map(repr, keys)), 200) or 'none'}."
            )
        rewards = (x for one in said for x in one.ratings.get("reward", ()))
        if not named and good_from is None and any(not 0 <= x <= 1 for x in rewards):
            self.names.remove("reward")  # outside 0 to 1, it is a training signal with no scale
        self.unused = [x for x in keys if x not in (*self.names, *_COMMENTS, *_CORRECTIONS)]
        self._bounds = {name: _bounds(name, said, good_from) for name in self.names}

    def __str__(self) -> str:
        used = [f"{name!r} (good from {good:g})" for name, (_, good) in self._bounds.items()]
        unused = f"; unused: {', '.join(map(repr, self.unused))}" if self.unused else ""
        return f"Ratings: {', '.join(used) or 'none'}{unused}."

    def passed(self, said: Said) -> bool | None:
        """The verdict, if any. One bad rating decides, since a false pass becomes an example."""
        verdicts = [
            x if isinstance(x, bool) else True if x >= good else False if x < bad else None
            for name, (bad, good) in self._bounds.items()
            for x in said.ratings.get(name, ())
        ]
        return False if False in verdicts else True if verdicts and all(verdicts) else None


def _bounds(name: str, said: Sequence[Said], good_from: float | None) -> tuple[float, float]:
    """The number below which a rating is bad, and the one from which it is good."""
    given = ((x, one) for one in said for x in one.ratings.get(name, ()))
    numbers = {x: one for x, one in given if not isinstance(x, bool)}
    low, high = min(numbers, default=0), max(numbers, default=1)
    if good_from is not None:
        return good_from, good_from
    if set(numbers) == {1} and name not in ("reward", "stars"):  # these two have fixed ranges
        raise InputError(
            f"{numbers[1].where}: every {name!r} is 1, which may be the best or the worst. Say "
            "which rating is good: --good-from 1 for thumbs, or --good-from 4 for five stars."
        )
    if name != "stars" and low >= -1 and high <= 1:
        return (0, 1) if low < 0 else (0.5, 0.8)
    if low >= 1 and high <= 5:
        return 3, 4
    raise InputError(
        f"{numbers[high].where}: {name!r} runs from {low:g} to {high:g}. Say with --good-from "
        "which rating is good."
    )


def _is_word(value: Any) -> bool:
    return isinstance(value, str) and folded(value) in _WORDS


def _value(given: Any, name: str) -> bool | float:
    if (word := folded(str(given))) in _WORDS:
        return _WORDS[word]
    with suppress(ValueError, OverflowError):
        text = unicodedata.normalize("NFKC", str(given)).replace("−", "-")
        if abs(number := float(re.sub(r",(?=\d\d?$)", ".", text))) < float("inf"):
            return number
    raise InputError(
        f"It has {clip(repr(given), 60)} as its {name!r}. Use a number, true or false, or "
        "up or down."
    )


def _is_group(value: Any) -> bool:
    return all(isinstance(part, dict) for part in as_list(value))


def _text(correction: Any) -> str:
    """A correction's text. LangSmith keeps it as the outputs that were wanted."""
    with suppress(InputError):  # then it is a typed answer
        if replies := [x for x in messages_in(correction, "assistant") if x.type == "ai"]:
            return str(replies[-1].text)
    values = list(correction.values()) if isinstance(correction, dict) else []
    if len(values) == 1 and isinstance(values[0], str | dict):
        return _text(values[0])
    return as_json(correction)
