"""What people said of a logged answer: a rating, a comment, a correction."""

import re
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from langgraph_reflexion.cli.logs.messages import messages_in
from langgraph_reflexion.cli.tasks.entry import decoded, filled, folded
from langgraph_reflexion.core.conversation import as_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

_RATINGS = ("passed", "rating", "score", "thumbs", "thumbs_up", "stars", "vote", "liked")
_KNOWN = (*_RATINGS, "correct", "correctness", "helpful", "helpfulness", "accuracy", "feedback")
_COMMENTS = ("comment", "comments", "feedback", "feedback_text", "user_feedback")
_CORRECTIONS = (
    "correction",
    "corrected",
    "corrected_answer",
    "corrected_output",
    "preferred_output",
)
_GROUPS = ("feedback", "feedbacks", "user_feedback", "feedback_stats", "metadata")
_UNRATED = ("nan", "n/a", "na", "null", "none", "neutral")
_WORDS = {
    **dict.fromkeys(("up", "thumbs_up", "thumbsup", "👍", "good", "positive", "like"), True),
    **dict.fromkeys(("down", "thumbs_down", "thumbsdown", "👎", "bad", "negative"), False),
    **dict.fromkeys(("true", "yes", "pass", "passed", "correct"), True),
    **dict.fromkeys(("false", "no", "fail", "failed", "incorrect", "dislike"), False),
}


@dataclass
class Said:
    """`ratings` are by their field's name, or by LangSmith's feedback key."""

    where: str
    ratings: dict[str, list[Any]] = field(default_factory=dict)
    comments: list[str] = field(default_factory=list)
    correction: str | None = None

    def __bool__(self) -> bool:
        return bool(self.ratings or self.comments or self.correction)

    def read(self, record: dict[str, Any], named: str | None) -> None:
        key = folded(str(record.get("key") or ""))
        for name, value in ((folded(x), value) for x, value in record.items() if filled(value)):
            is_word = isinstance(value, str) and folded(value) in _WORDS
            if name in _CORRECTIONS:
                self.correction = _text(value)
            elif name in _GROUPS and _is_group(group := decoded(value)):
                self._read_group(name, group, named)
            elif name in _COMMENTS and isinstance(value, str | list) and not is_word:
                texts = value if isinstance(value, list) else [value]
                self.comments += [x.strip() for x in texts if isinstance(x, str) and x.strip()]
            elif name in (*_RATINGS, "feedback", "user_feedback", named):
                self.ratings.setdefault(key or name, []).append(value)
            elif key and (name == "avg" or (name == "value" and is_word)):
                self.ratings.setdefault(key, []).append(value)

    def _read_group(self, name: str, group: Any, named: str | None) -> None:
        if name == "feedback_stats" and isinstance(group, dict):
            group = [{**x, "key": key} for key, x in group.items() if isinstance(x, dict)]
        for part in group if isinstance(group, list) else [group]:
            self.read(part, named)


class Scale:
    """Which ratings count, and what they mean. A lone 1 cannot say, so the whole file decides."""

    def __init__(self, said: Sequence[Said], named: str | None, good_from: float | None) -> None:
        found = list(dict.fromkeys(name for one in said for name in one.ratings))
        usual = [x for x in found if x.removeprefix("user_") in _KNOWN]
        self.names = [named] if named else usual
        if (found or named) and not set(self.names) & set(found):
            # LangSmith's keys are free, and a high "toxicity" is no praise.
            raise InputError(
                "Say with --rating-field which rating means a good answer. The file has "
                f"{clip(', '.join(map(repr, found)), 200) or 'none'}."
            )
        self.unused = [name for name in found if name not in self.names]
        self._bounds = {name: _bounds(name, said, good_from) for name in self.names}

    def __str__(self) -> str:
        used = [f"{name!r} (good from {good:g})" for name, (_, good) in self._bounds.items()]
        unused = f"; unused: {', '.join(map(repr, self.unused))}" if self.unused else ""
        return f"Ratings: {', '.join(used) or 'none'}{unused}."

    def passed(self, said: Said) -> bool | None:
        """One bad rating outweighs any good one, since a false pass becomes an example."""
        verdicts = [
            x if isinstance(x, bool) else True if x >= good else False if x < bad else None
            for name, (bad, good) in self._bounds.items()
            for x in _values(name, said)
        ]
        return False if False in verdicts else True if verdicts and all(verdicts) else None


def _bounds(name: str, said: Sequence[Said], good_from: float | None) -> tuple[float, float]:
    """Below the first a rating is bad, and from the second it is good."""
    numbers = {x: one for one in said for x in _values(name, one) if not isinstance(x, bool)}
    low, high = min(numbers, default=0), max(numbers, default=1)
    if good_from is not None:
        return good_from, good_from
    if name != "stars" and low >= -1 and high <= 1:
        return (0, 1) if low < 0 else (0.5, 0.8)
    if low >= 1 and high <= 5:
        return 3, 4
    raise InputError(
        f"{numbers[high].where}: {name!r} runs from {low:g} to {high:g}. Say with --good-from "
        "which rating is good."
    )


def _values(name: str, said: Said) -> list[bool | float]:
    given = (x for x in said.ratings.get(name, ()) if folded(str(x)) not in _UNRATED)
    return [_value(x, name, said.where) for x in given]


def _value(given: Any, name: str, where: str) -> bool | float:
    if (word := folded(str(given))) in _WORDS:
        return _WORDS[word]
    with suppress(ValueError, OverflowError):
        text = unicodedata.normalize("NFKC", str(given)).replace("−", "-")
        if abs(number := float(re.sub(r",(?=\d\d?$)", ".", text))) < float("inf"):
            return number
    raise InputError(
        f"{where} has {clip(repr(given), 60)} as its {name!r}. Use a number, true or false, or "
        "up or down."
    )


def _is_group(value: Any) -> bool:
    parts = value if isinstance(value, list) else [value]
    return all(isinstance(part, dict) for part in parts)


def _text(correction: Any) -> str:
    """LangSmith keeps a correction as the outputs that were wanted."""
    if replies := [x for x in messages_in(correction, "assistant") if x["role"] == "assistant"]:
        return str(replies[-1]["content"])
    values = list(correction.values()) if isinstance(correction, dict) else []
    if len(values) == 1 and isinstance(values[0], str | dict):
        return _text(values[0])
    return as_json(correction)
