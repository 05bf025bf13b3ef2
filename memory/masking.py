"""Keep private text out: mask a run's own values, and apply a caller's `redact`.

A run's values are the ids, names, addresses and amounts of its user and its tools' data. None may
reach another user, so each gives way to its shape: `ORD-2210` becomes `ORD-<number>`.
"""

import calendar
import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import cycle
from string import ascii_lowercase
from typing import Any, TypeVar, cast

import regex

from langgraph_reflexion.core.conversation import ToolCall, as_json
from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import FILLER, stem, stems, without_numbers, words
from langgraph_reflexion.memory.lesson import DATE, Stored

DATA_CHARACTERS = 200_000
_EMAIL = r"(?<![\w.+-])[\w.+-]++@[\w-]+(?:\.[\w-]+)+"
_MONEY = r"[$€£¥]\s?\d[\d,.]*(?<![,.])|\d[\d,.]*+\s?(?:[€元]|(?:USD|EUR|dollars|euros)\b)"
_VALUE = re.compile(rf"{_EMAIL}|{_MONEY}|\d{{3,}}(?: \d{{3,}})+|[^\W_]+(?:[-_/.,][^\W_]+)*", re.A)
_CODE = re.compile(r"(?=[A-Z\d]{5,}$)(?:[A-Z]*\d+[A-Z]+[A-Z\d]*|[A-Z]+\d\d?)|[a-f\d-]{16,}")
_NAMED_CODE = re.compile(r"(?i:id|code|number|reference|reservation|booking)\W+(?:is )?([A-Z]{5,})")
_INTRODUCED = regex.compile(
    r"(?i:\b(?:I['’]?m|I am|this is|name is|name['’]s)) (\p{Lu}\p{Ll}+(?: \p{Lu}\p{Ll}+)*)"
    r"|我叫(\p{Han}{2,3})"
)
_CAPITALS = regex.compile(r"(^|[.!?:\"\n]\s*)?\b(\p{Lu}\p{Ll}+(?:[ -]\p{Lu}\p{Ll}+)*)\b")
_OF_A_PERSON = re.compile(
    r"(?:first|last|full|sur|user)_?name|user|customer|client|passenger|contact|owner|holder"
    r"|address|street|phone|mail|birth|password|token|secret",
    re.IGNORECASE,
)
_OF_A_CHOICE = re.compile(r"(?:list|stat(?:e|us)|stage|type|category|queue|field)_?name", re.I)
_NAMES_SOMEBODY = re.compile(rf"name|(?:{_OF_A_PERSON.pattern})(?:_?name)?|assignee", re.I)
_OF_ANYTHING = re.compile(r"name|(?:^|[_ ])(?:id|code|ref|reservation)s?$", re.IGNORECASE)
_PROGRAM = re.compile(r"[=(*]|\b[A-Z]{4,} \w|[a-z]_[a-z]|\bselect .+ from ")
_PROSE = re.compile(r"\A[A-Z][a-z]* .*?(?: [a-z]+){4} ", re.DOTALL)
_QUERY = re.compile(
    r"\s*(?:select|with|insert|update|delete)\b.*\b(?:from|into|set)\b", re.I | re.S
)
_LITERAL = re.compile(r"""(?<!\w)'[^'\n]*'|(?<=[=(] )"[^"\n]*"|(?<=[=(])"[^"\n]*\"""")
# Verbs that open a request about a person. None is a name too, as Mark and Bill are.
_ORDERS = words(
    "add ask assign book call cancel change charge check contact delete email find forward get "
    "give invite make message move notify pay promote put reassign refund remind remove schedule "
    "send set show tell transfer update"
)
_DATES = {*calendar.month_name, *calendar.day_name}

_TOKEN = re.compile(r"<\w+>|\w+|[.!?]")
_EDGE = "."

T = TypeVar("T")
Redact = Callable[[str], str]

_IDS = {"id", "run_id", "task_id", "request_id", "content_id", "from_run", "withheld", "holdout"}
_NOT_TEXT = _IDS | {
    *("user", "namespace", "created_at", "check", "name", "role", "kind", "status", "author"),
    *("strategy", "trust", "details", "earlier_draws"),
    *("repeated_at", "point", "overrides", "expires", "stale"),
    *("tool", "digest"),
}


class OwnValues:
    """The private values of one run.

    Args:
        said: What the user wrote.
        others: What the system and the model wrote.
        named: Whether the user is a customer, known by name or from a chat of several turns.
        wary: Whether capitalised words count as names even where no tool was called.
    """

    def __init__(
        self,
        said: Sequence[str],
        calls: Sequence[ToolCall],
        others: Sequence[str],
        *,
        named: bool,
        wary: bool = False,
    ) -> None:
        self._said, self._calls, self._others, self._named = "\n".join(said), calls, others, named
        self._data = "\n".join(x.result for x in calls if not x.failed)[-DATA_CHARACTERS:]
        self._wary = wary or bool(calls)
        self.are_personal = named or bool(calls)

    def general(self, text: str, *, wherever_from: bool = False) -> str:
        """The text with the values masked. Short numbers stay.

        With `wherever_from`, ids are masked even if the run shows no source for them.
        """

        def masked(found: re.Match[str]) -> str:
            own = _bare(found[0])
            known = (wherever_from or own in self._seen) and own not in self._schema
            return self._shape_of(found[0]) if known and _is_value(found[0]) else found[0]

        text = _VALUE.sub(masked, text)
        if self._names:
            text = self._names.sub(lambda x: "<id>" if x[0].isupper() else "<name>", text)
        return re.sub(r"<name>(?:[ ,_-]+<name>)+", "<name>", text)

    def shape(self, value: Any, beside: str = "") -> Any:
        """An argument with its values masked. Words of a schema or a list of choices stay.

        Args:
            beside: General text that is shown with it. A word of that is no secret.
        """
        if isinstance(value, dict):
            return {self.general(str(x)): self.shape(part, beside) for x, part in value.items()}
        if isinstance(value, list):
            shapes = (self.shape(part, beside) for part in value)
            return list({as_json(x): x for x in shapes}.values())[:3]
        if value is None or isinstance(value, bool):
            return value
        text = str(value).strip()
        if is_program(text):
            masked = self.general(_LITERAL.sub("'<text>'", text))
            return re.sub(r"\b\d+(?:\.\d+)?\b", "<number>", masked)
        if text in self.choices:
            return self.general(text)
        if re.search(r"\s", text) or not text.isascii():
            return "<text>"
        if date := re.fullmatch(r"([<>=]*)\d{4}-\d\d-\d\d", text):
            return f"{date[1]}{DATE}"
        shape = without_numbers(self.general(text, wherever_from=True))
        own = shape.istitle() or (shape.isupper() and text.lower() in self._seen_in_data)
        is_name = shape.isalpha() and own and stem(shape.lower()) not in stems(beside)
        return "<name>" if is_name else shape

    def has_any(self, text: str) -> bool:
        return self.general(text) != text

    @cached_property
    def choices(self) -> set[str]:
        """Values that an argument's name shows to be from a fixed list. A customer has none."""
        given = (x for call in self._calls for x in leaves(call.arguments) if not self._named)
        return {x for path, x in given if type(x) is str and _OF_A_CHOICE.fullmatch("".join(path))}

    def _shape_of(self, value: str) -> str:
        """A value's shape. Its prefix stays unless it may be a name, as in `ann_lee_4397`."""
        if "@" in value:
            return "<email>"
        prefixes = re.findall(r"[A-Za-z]+", value)
        plain = all(word.isupper() or word in self._plain_words for word in prefixes)
        return without_numbers(value) if plain and not _CODE.fullmatch(value) else "<id>"

    @cached_property
    def _seen_in_data(self) -> set[str]:
        return set(map(_bare, _VALUE.findall(f"{self._said}\n{self._data}")))

    @cached_property
    def _seen(self) -> set[str]:
        return self._seen_in_data | set(map(_bare, _VALUE.findall(" ".join(self._arguments))))

    @cached_property
    def _schema(self) -> set[str]:
        """The names that stand bare in a query, and so belong to the schema."""
        queries = (_LITERAL.sub("", text) for text in self._arguments if _is_query(text))
        return set(re.findall(r"\b[a-z]+_\w+", " ".join(queries).lower()))

    @cached_property
    def _arguments(self) -> list[str]:
        return [str(value) for call in self._calls for _, value in leaves(call.arguments)]

    @cached_property
    def _plain_words(self) -> set[str]:
        """The words that stand in lower case somewhere, outside any id."""
        results = (f"{call.tool} {call.result}" for call in self._calls)
        text = "\n".join([self._said, *self._others, *results])[-2 * DATA_CHARACTERS :]
        tokens = (x for x in _VALUE.findall(text) if not re.search(r"[\d@]", x))
        plain = {word for x in tokens for word in re.split(r"[\W_]", x) if word.islower()}
        return plain - self._people

    @cached_property
    def _people(self) -> set[str]:
        """People's names in any case: a tool took them as a name, and they own something."""
        given = (x for call in self._calls for x in leaves(call.arguments))
        named = (str(x) for path, x in given if _NAMES_SOMEBODY.fullmatch("".join(path[-1:])))
        boxes = (x.partition("@")[0] for x in re.findall(_EMAIL, self._data))
        owners = [*boxes, *re.findall(r"\b(\w+)['’]s\b", self._said)]
        return set(words(" ".join(named))) & set(words(" ".join(owners).replace("_", " ")))

    @cached_property
    def _names(self) -> re.Pattern[str] | None:
        found = {*self._in_words(), *self._in_fields(), *self._people} - self.choices
        parts = (part for name in found for part in name.split() if part.istitle())
        names = sorted({*found, *filter(self._is_rare, parts)} - _DATES, key=len, reverse=True)
        # A long name is found in any case, unless it is a word too.
        patterns = (
            f"(?i:{re.escape(x)})"
            if x in self._people or (len(x) > 3 and self._is_rare(x))
            else re.escape(x)
            for x in names
            if len(x) > 1
        )
        joined = "|".join(patterns)
        return re.compile(rf"(?<![A-Za-z<])(?:{joined})(?![A-Za-z>])") if joined else None

    def _in_words(self) -> Iterator[str]:
        yield from _NAMED_CODE.findall(self._said)
        yield from (one or other for one, other in _INTRODUCED.findall(self._said))
        for text in (self._said, self._data) if self._wary else ():
            for found in _CAPITALS.finditer(text):
                name = found[2].split(" ")
                opens = found[1] is not None  # any word has a capital there
                is_name = name[1:] and self._is_rare(name[0]) and name[0].lower() not in _ORDERS
                name = name[1:] if opens and not is_name else name
                enough = 1 if self._named and text is self._said else 2
                if len(name) >= enough and any(map(self._is_rare, name)):
                    yield " ".join(name)

    def _in_fields(self) -> Iterator[str]:
        for call in self._calls:
            data = None
            with suppress(ValueError, RecursionError):
                data = json.loads(call.result[:DATA_CHARACTERS])
            given = [value for _, value in leaves(call.arguments)]
            for path, value in leaves([call.arguments, data]):
                if not isinstance(value, str) or len(value) > 80 or _is_value(value):
                    continue
                name, group = "".join(path[-1:]), "".join(path[-2:-1])
                personal = _OF_A_PERSON.search(name) or group in ("name", "address")
                proper = _OF_ANYTHING.search(name) and not (value.isascii() and value.islower())
                worded = " " in value or not any(map(str.isdigit, value))
                proper = proper or (self._named and value.isupper() and value in given)
                if (personal or proper) and worded and not is_program(value):
                    yield value

    def _is_rare(self, word: str) -> bool:
        return word.lower() not in self._plain_words


def leaves(value: Any, path: tuple[str, ...] = ()) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each plain value with the keys above it. A list adds none."""
    if isinstance(value, dict):
        for name, part in value.items():
            yield from leaves(part, (*path, str(name)))
    elif isinstance(value, list):
        for part in value:
            yield from leaves(part, path)
    else:
        yield path, value


def is_program(text: str) -> bool:
    """Whether a text is code, such as a query or a command."""
    return " " in text and bool(_PROGRAM.search(text)) and not _PROSE.match(text[:300])


def _is_query(text: str) -> bool:
    return is_program(text) and bool(_QUERY.match(text))


def _is_value(token: str) -> bool:
    if not _VALUE.fullmatch(token):
        return False
    digits, worded = len(re.findall(r"\d", token)), re.search("[A-Za-z]", token)
    marked = re.search("[@$€£¥元 ]", token) or (digits and _CODE.fullmatch(token))
    return bool(marked) or digits >= (3 if worded else 5)


def _bare(token: str) -> str:
    """A token in a form to compare, so that `$1,200.00` matches a tool's `1200`."""
    amount = re.fullmatch(r"[$€£¥ ]*([\d,]+?)(?:\.0+)?\s?(?:[€元]|USD|EUR|dollars|euros)?", token)
    return amount[1].replace(",", "") if amount else token.lower()


def without_values(request: str, stored: Sequence[str]) -> str:
    """A new request, masked as it would be stored, so that it can be found near a procedure.

    A word that no `stored` task has counts as a name if it stands where those have names.
    """
    text = OwnValues([request], [], [], named=True, wary=True).general(request)
    known = FILLER.union(*map(words, stored))
    slots = [x for task in stored for x in _in_context(task) if x[1][0].startswith("<name")]
    befores, afters = ({slot[side] for slot in slots} for side in (0, 2))
    for before, word, after in reversed(list(_in_context(text))):
        is_new = word[0].isalpha() and word[0].casefold() not in known
        if is_new and before in befores and after in afters:
            text = f"{text[: word.start()]}<name>{text[word.end() :]}"
    letters = cycle(ascii_lowercase)
    several = text.count("<name>") > 1
    return re.sub("<name>", lambda _: f"<name_{next(letters)}>", text) if several else text


def _in_context(text: str) -> Iterator[tuple[str, re.Match[str], str]]:
    """Each token between its neighbours."""
    tokens = list(_TOKEN.finditer(text))
    plain = [_EDGE, *(_EDGE if x[0] in "!?" else x[0].casefold() for x in tokens), _EDGE]
    return zip(plain, tokens, plain[2:], strict=False)


def checked_redact(redact: Redact | None) -> Redact | None:
    """Wrap `redact` to give clear errors. Its own might quote the text, so they are hidden."""
    if redact is None:
        return None
    if not callable(redact):
        raise InputError(f"redact is {redact!r}. Use a function from text to text.")

    def checking(text: str) -> str:
        try:
            clean = redact(text) if text else text
        except Exception as error:
            raise InputError(f"redact raised {type(error).__name__}. Nothing was stored.") from None
        if not isinstance(clean, str):
            raise InputError(f"redact returned a {type(clean).__name__}. Return text.")
        return clean

    return checking


def redacted(value: T, redact: Redact | None) -> T:
    """A redacted copy of a text, a trace or a row. Ids and the format's own words stay."""
    return cast(T, _walk(value, redact)) if redact else value


def _walk(value: Any, redact: Redact) -> Any:
    if isinstance(value, str):
        return redact(value)
    if isinstance(value, list | tuple):
        return (list if isinstance(value, list) else tuple)(_walk(x, redact) for x in value)
    if isinstance(value, Stored | ToolCall):
        return replace(value, **_walk(vars(value), redact))
    if not isinstance(value, Mapping):
        return value
    clean = {name: x if name in _NOT_TEXT else _walk(x, redact) for name, x in value.items()}
    for name in (x for x in ("mistakes", "arguments", "args") if isinstance(value.get(x), Mapping)):
        clean[name] = _data(value[name], redact)
    if "action" in value and "arguments" in value:
        clean["action"] = ToolCall(value["tool"], clean["arguments"]).action
    return clean


def _data(value: Any, redact: Redact) -> Any:
    """Redact free-form data, in which keys and numbers may be private too."""
    if isinstance(value, Mapping):
        return {redact(name): _data(item, redact) for name, item in value.items()}
    if isinstance(value, list):
        return [_data(item, redact) for item in value]
    return value if (clean := redact(str(value))) == str(value) else clean
