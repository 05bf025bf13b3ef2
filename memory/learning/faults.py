"""What a tool's error teaches. A transient failure teaches nothing.

Another value of the same kind that works shows only that a record was missing or a seat sold. A
fix teaches when it gives the value another form or kind, or mends a name of the schema.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

from langgraph_reflexion.core.conversation import ToolCall, as_json
from langgraph_reflexion.core.text import (
    after_first_sentence,
    clip,
    is_identifier,
    one_line,
    without_numbers,
    words,
)
from langgraph_reflexion.memory.learning.complaints import Edit, change
from langgraph_reflexion.memory.masking import OwnValues, is_program, leaves

ERROR_CHARACTERS = 240
SAMPLE = re.compile(r",? \(?(?:as in|e\.g\.|for example|such as|like)[,:]? \S*[^\s.]", re.I)
_PASSING = re.compile(
    r"\b(?:50[0-4]|429)\b(?<!most 500)(?= [A-Z]|:)|\b(?:http|status|code)\W{0,3}(?:5\d\d|429)\b"
    r"|(?i:time[d ]*out|rate.?limit|too many requests|temporar|overload|outage|again (?:later|in )"
    r"|connection|(?:service|server)\w* (?:is )?(?:unavailable|down|error|busy)|user rejected)"
    r"|超时|稍后"
)
_BOUND = r"(?:most|least|max\w*|min\w*|limit|exceed\w*|than|between|within|up to)\b"
_STATED_BOUND = re.compile(rf"(\b{_BOUND}[^\d<]{{0,12}}\d[\d,.]*(?: and \d[\d,.]*)?)", re.I)
_PRESCRIBES = re.compile(
    rf"\b(?:{_BOUND}|form(?:at)?|like|use|write|written|must|starts?|expected|one of|as in|e\.g)\b",
    re.IGNORECASE,
)
_DATE_FORMAT = re.compile(r"\b(?:YY|MM|DD|HH)(?:[-/.:]?(?:YY|MM|DD|HH|SS))+\b", re.IGNORECASE)
_PREFIXED = re.compile(r"(?<!\S)([A-Za-z]+[-_:/])(<\w+>|\d+|[a-z]+)(?=[.,)]?(?:\s|$))")
_SCHEMA = re.compile(r"column|field|table|key|param|argument|attribute|propert|option|endpoint")
# What LangGraph puts around an exception.
_WRAPPING = re.compile(
    r"\AError (?:invoking|executing) tool .*? with error:|\AError:|Please fix (?:your|the) .*\Z"
)


class Fix(NamedTuple):
    """The arguments that it changed, by name and as shapes."""

    before: dict[str, Any]
    after: dict[str, Any]

    @property
    def edit(self) -> Edit:
        return Edit(as_json(self.before), as_json(self.after))

    def advice(self, error: str) -> str:
        said = [f"It worked without {name}." for name in self.before if name not in self.after]
        for name, shape in self.after.items():
            old, spelt = str(self.before.get(name)), _DATE_FORMAT.search(error)
            if spelt and re.search("YYYY|<number>", str(shape)):
                said.append(f"Write {name} as {spelt[0]}.")
            elif old != shape and re.fullmatch(r"<\w+>", old):
                said.append(_how_to_write(name, str(shape)))
            elif old != shape:  # one kind or name that works, among others
                said.append(f"Then {shape} worked as {name}.")
        return " ".join(said)


def error_of(call: ToolCall) -> str:
    text = _WRAPPING.sub("", one_line(call.result[:4000])).strip() or "It failed"
    return clip(text, ERROR_CHARACTERS) + "." * text[-1].isalnum()


def is_outage(text: str) -> bool:
    """Whether an error is transient, or is a person's refusal of one call."""
    return bool(_PASSING.search(text))


def prescribes(text: str) -> bool:
    return bool(_PRESCRIBES.search(text))


def without_echoes(call: ToolCall, text: str, mark: str = "") -> str:
    for _, value in leaves(call.arguments):
        if echo := one_line(str(value))[:ERROR_CHARACTERS]:
            text = re.sub(rf"(?<!\w){re.escape(echo)}(?!\w)", lambda _: mark, text)
    return text


def general_error(call: ToolCall, values: OwnValues, *, names: str = "") -> str:
    """The error with the run's values masked. Any bound that it states stays, as do the `names`.

    A sample date goes, since a small model would send it in place of the task's.
    """
    error = error_of(call)
    error = SAMPLE.sub("", error) if _DATE_FORMAT.search(error) else error
    for _, value in leaves(call.arguments):
        echo, shape = one_line(str(value)), str(values.shape(value))
        if echo and echo not in names:
            error = re.sub(rf"(?<![\w<]){re.escape(echo)}(?![\w>])", shape.replace("\\", ""), error)
    parts = _STATED_BOUND.split(error)
    parts[::2] = (values.general(part, wherever_from=True) for part in parts[::2])
    parts[::2] = (re.sub(r"(?<![\w-])\d[\d,.]+\d\b", "<number>", part) for part in parts[::2])
    return "".join(parts)


def general_fix(call: ToolCall, fix: ToolCall, values: OwnValues) -> Fix | None:
    """What the fix has mended, if that teaches."""
    error, mended = error_of(call), Fix({}, {})
    changes, said = list(_changes(call, fix)), without_echoes(call, error)
    for name, old, new in changes:
        named = _is_in(name, error) or any(_is_in(str(x), error) for x in old)
        if old and new and (named or len(changes) == 1 or _is_in(_kind(old[0], values), said)):
            for shapes in filter(None, [_mended(name, old[0], new[0], error, said, values)]):
                mended.before[name], mended.after[name] = shapes
        elif not (old and new) and _is_in(name, error):  # one was missing, or too many
            (mended.after if new else mended.before)[name] = values.shape((new or old)[0])
    return mended if any(mended) else None


def stated_form(call: ToolCall) -> str:
    """How to write the value that an error echoes, where the error shows its prefix."""
    error = error_of(call)
    advice = after_first_sentence(error)
    echoed = [(path[-1], str(x)) for path, x in leaves(call.arguments) if _is_in(str(x), error)]
    for prefix, rest in _PREFIXED.findall(advice) if len(echoed) == 1 else ():
        if rest.startswith("<") or advice.count(prefix) > 1:  # or "new-york" would have one
            ((name, value),) = echoed
            rest = f"<{name} in lower case>" if rest.isalpha() and value.isalpha() else rest
            return _how_to_write(name, prefix + (rest if "<" in rest else "<number>"))
    return ""


def _how_to_write(name: str, shape: str) -> str:
    """Advice on a value's shape. It has a sample, or a small model drops the punctuation."""
    value = "42" if "<number>" in shape else "ABC" if "capitals" in shape else "abc"
    filled = re.sub(r"<[\w ]+>", value, shape)
    bare = "Abc" if re.search("capitals|lower case", shape) else value
    sample = f": {as_json({name: filled})} works, and {as_json({name: bare})} does not"
    return f"Write {name} as {shape}{sample * (filled not in (value, shape))}."


def _changes(call: ToolCall, fix: ToolCall) -> Iterator[tuple[str, list[Any], list[Any]]]:
    """Each argument's name, with the values that went and those that came."""
    old, new = defaultdict[tuple[str, ...], list[Any]](list), defaultdict[Any, list[Any]](list)
    for side, arguments in ((old, call.arguments), (new, fix.arguments)):
        for path, value in leaves(arguments):
            side[path].append(value)
    for path in list({**old, **new}):
        went, came = ([x for x in a[path] if x not in b[path]] for a, b in ((old, new), (new, old)))
        if (went and came) or not (old[path] and new[path]):
            yield path[-1], went, came


def _mended(
    name: str, old: Any, new: Any, error: str, said: str, values: OwnValues
) -> tuple[Any, Any] | None:
    """A value's old and new shape, if its change teaches. `said` is the error without echoes."""
    first, second, shapes = str(old), str(new), (values.shape(old), values.shape(new))
    if is_program(first) or is_program(second):
        made = change(*map(str, shapes))
        edits = [x for x in made.edits if x.is_named_in(error)] or made.edits * made.small
        return (edits[0].old, edits[0].new) if edits else None
    if first == second:
        return f"<{_type(old)}>", f"<{_type(new)}>"
    if form := _reformed(name, first, second, values):
        return form
    if isinstance(old, int | float) and isinstance(new, int | float):
        return shapes if _STATED_BOUND.search(said) else None
    copied = second in "".join(SAMPLE.findall(error)) and not _DATE_FORMAT.search(error)
    if shapes[0] == shapes[1] or copied:  # a tool accepts its own sample, but nobody asked for that
        return None
    if shapes == (first, second):  # so both are words of a schema or of a list of choices
        schema = is_identifier(first + second) or _SCHEMA.search(f"{name} {said}".lower())
        return shapes if (schema and _is_in(first, error)) or prescribes(said) else None
    kinds = (_kind(value, values) for value in (old, new))
    dated = re.search(r"\d\d\D\d\d", second) and (prescribes(said) or _is_in(name, said))
    return shapes if dated or any(_is_in(kind, said) for kind in kinds) else None


def _reformed(name: str, old: str, new: str, values: OwnValues) -> tuple[str, str] | None:
    """The two shapes, if one value was written another way: 7 as ORD-7, or Oslo as shop:oslo."""
    numbers = [re.findall(r"\d+", text) for text in (old, new)]
    if numbers[0]:
        same = "".join(numbers[0]) == "".join(numbers[1])
        same |= len(numbers[0]) > 1 and set(map(_whole, numbers[0])) <= set(map(_whole, numbers[1]))
        one, other = (set(re.findall(r"[a-z]+", text.lower())) for text in (old, new))
        dated = len(numbers[1]) > 2
        if not same or not (dated or one <= other or other <= one):
            return None
        short = (text if len(text) < 30 and " " not in text else "<text>" for text in (old, new))
        first, second = (
            values.shape(x) if dated or "@" in x else without_numbers(x) for x in short
        )
        return (first, second) if first != second and not values.has_any(second) else None
    frame = re.sub(rf"(?<![A-Za-z]){re.escape(old)}(?![A-Za-z])", "\0", new, flags=re.IGNORECASE)
    if "\0" not in frame or re.search(r"[\s\d@]|[A-Z][a-z]", frame):
        return None
    case = " in lower case" * (old not in new and new.islower())
    case += " in capitals" * (old not in new and new.isupper())
    return f"<{name}>", frame.replace("\0", f"<{name}{case}>")


def _kind(value: Any, values: OwnValues) -> str:
    """The fixed part of a value's shape, such as `certificate` of `certificate_7504069`."""
    return re.sub(r"<\w+>", "", str(values.shape(value))).strip("_-/ ")


def _is_in(name: str, text: str) -> bool:
    own, others = (" ".join(words(x.replace("_", " "))) for x in (name, text))
    return bool(own) and bool(re.search(rf"\b{re.escape(own)}s?\b", others))


def _whole(digits: str) -> str:
    return digits.lstrip("0")


def _type(value: Any) -> str:
    return "text" if isinstance(value, str) else "number, with no quotes"
