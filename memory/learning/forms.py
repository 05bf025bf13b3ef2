"""How a value that worked differs from the one that failed, by classes of character.

Another value of the same shape shows only that a record was missing or a seat sold.
"""

import unicodedata
from collections.abc import Callable, Iterator
from itertools import groupby
from math import isclose
from string import digits
from typing import Any, NamedTuple

import regex

from langgraph_reflexion.core.text import as_json, words
from langgraph_reflexion.memory.privacy.values import LABEL_WORDS, SHORTEST_NUMBER

LONGEST_VALUE = 300  # characters
UNITS = (60, 100, 1000, 3600, 10**6)  # factors between a unit and a smaller one

_MOMENT = regex.compile(
    r"""(?: (?P<YYYY>[12]\d{3})(?P<gap>[-./]?)(?P<MM>[01]\d)(?P=gap)(?P<DD>[0-3]\d)
          | (?P<one>[0-3]?\d)(?P<gap>[-./])(?P<two>[0-3]?\d)(?P=gap)(?P<YYYY>[12]\d{3}) )?
        (?: (?:^|[T ])(?:(?P<HH>[0-2]\d)|(?P<H>\d)):(?P<mm>\d\d)(?::(?P<SS>\d\d))?
            (?:Z|(?P<zone>[-+]\d\d:\d\d))? )?""",
    regex.VERBOSE,
)
# Letters that stand for a date's parts, in any language: DD.MM.YYYY, JJ/MM/AAAA, HHMM.
LAYOUT = regex.compile(r"(?<![^\W_])(?:(\p{L})\1{1,3}[-./:]?){1,5}(\p{L})\2{1,3}(?![^\W_])")
_TYPES = {str: "a string", bool: "true or false", list: "a list", dict: "an object"}


class Form(NamedTuple):
    """What a fix teaches about one argument, with none of the run's values.

    Attributes:
        before, after: The two shapes.
        is_rewriting: Whether the value itself stayed, so that the first call must have failed.
    """

    before: str
    after: str
    advice: str
    is_rewriting: bool = True


class Pair(NamedTuple):
    """An argument's two values as text, and the first call's error without its echo of them."""

    name: str
    old: str
    new: str
    error: str


def form_of(name: str, old: Any, new: Any, error: str) -> Form | None:
    """The form that the new value has and the old one lacked, if there is one."""
    texts = [x.strip() if isinstance(x, str) else as_json(x) for x in (old, new)]
    kinds = [_TYPES.get(type(x), "a number, with no quotes") for x in (old, new)]
    is_same = content(texts[0]) == content(texts[1])
    if None in (old, new) or not all(texts):
        return None
    if kinds[0] != kinds[1] and (is_same or not {list, dict}.isdisjoint(map(type, (old, new)))):
        return Form(f"<{kinds[0]}>", f"<{kinds[1]}>", f"Give {name} as {kinds[1]}.", is_same)
    if max(map(len, texts)) > LONGEST_VALUE:
        return None
    if texts[0] == texts[1]:
        return Form("<text>", "<trimmed>", f"Write {name} with no spaces around it.")
    pair = Pair(name, texts[0], texts[1], error)
    if _layout(pair.new, pair.old) and not (pair.old + pair.new).isdigit():
        # Two dates often contain each other's parts by chance.
        return _as_a_date(pair)
    return next(filter(None, (reading(pair) for reading in _READINGS)), None)


def content(text: str) -> str:
    """A value's letters and digits, without case or accents."""
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKD", text).casefold()))


def numbers(text: str) -> list[str]:
    """Its runs of digits, without leading zeros."""
    runs = groupby(unicodedata.normalize("NFKC", text), str.isdecimal)
    return ["".join(run).lstrip("0") or "0" for is_number, run in runs if is_number]


def shape_of(text: str) -> str:
    """`a` for each run of letters and `9` for each of digits, as in `a_a_9`."""
    classes = (
        "9" if x.isdecimal() else "a" if unicodedata.category(x)[0] in "LM" else x for x in text
    )
    return "".join(kind for kind, _ in groupby(classes))


def how_to_write(name: str, shape: str) -> str:
    """Advice on a value's shape.

    With no sample a small model drops the punctuation, and with only one it sends the sample. Told
    of a prefix and of a case, it heeds only the case, so the samples alone show that.
    """
    opening, _, rest = shape.partition("<")
    core, _, ending = rest.partition(">")
    if core.endswith("digits"):
        return f"Write {name} as {shape}, with leading zeros."
    one, two = ("42", "7") if core == "number" else ("Abc", "Xyz")
    case = str.upper if core.endswith("capitals") else str.lower if "lower case" in core else str
    first, second = (as_json({name: opening + case(x) + ending}) for x in (one, two))
    ends = (f"{x} with {as_json(y)}" for x, y in (("start", opening), ("end", ending)) if y)
    rule = f"Write {name} as {shape}" if core == "number" else f"{name} must {' and '.join(ends)}"
    return f"{rule}. For {one} send {first}, and for {two} send {second}."


def _as_a_date(pair: Pair) -> Form | None:
    name, old, new, error = pair
    before, after, own = _layout(old, new), _layout(new, old), numbers(old)
    stated = (x[0].upper() for x in LAYOUT.finditer(error))  # which settles day and month
    after = next((x for x in stated if sorted(x) == sorted(after)), after)
    is_same = bool(own) and all(number in content(new) for number in own)
    if before == after or (shape_of(old) == shape_of(new) and not is_same):
        return None
    hours = ", with hours from 00 to 23" * ("HH" in after and not before)
    return Form(before or "<text>", after, f"Write {name} as {after}{hours}.", is_same)


def _layout(text: str, other: str) -> str:
    """A date's or a time's layout, such as `DD.MM.YYYY`. The `other` may show which is the day."""
    if not (found := _MOMENT.fullmatch(text)):
        return ""
    names = {x: x.upper() for x in ("YYYY", "MM", "DD", "HH", "H", "mm", "SS")} | {"zone": "+HH:MM"}
    if found["one"]:
        iso, short = _MOMENT.fullmatch(other), [int(x) for x in numbers(other) if len(x) < 3]
        days = [int(iso["DD"])] if iso and iso["DD"] else short * (len(short) == 1)
        one, two = int(found["one"]), int(found["two"])
        is_second = two > 12 or (one != two and two in days)
        names |= {"one": "MM", "two": "DD"} if is_second else {"one": "DD", "two": "MM"}
    for name in sorted(filter(found.group, names), key=found.start, reverse=True):
        text = text[: found.start(name)] + names[name] + text[found.end(name) :]
    return text


def _is_decimal(text: str) -> bool:
    return text.isascii() and all(map(str.isdigit, text.split(".", 1)))


def _as_a_number(pair: Pair) -> Form | None:
    name, old, new, _ = pair
    if (old + new).isdecimal() and int(old) == int(new) and len(old) != len(new):
        padded = f"as {len(new)} digits, with leading zeros"
        how = padded if len(new) > len(old) else "without leading zeros"
        return Form("<number>", f"<number {how}>", f"Write {name} {how}.")
    if not (_is_decimal(old) and _is_decimal(new) and float(old) and float(new)):
        return None
    if float(old) == float(new) and (places := len(new.partition(".")[2])):
        return Form("<number>", f"<{places} decimals>", f"Write {name} with {places} decimals.")
    for factor in UNITS:
        if isclose(float(old) * factor, float(new)):
            advice = f"Give {name} in a unit {factor} times smaller: 2 is written {2 * factor}."
            return Form("<number>", f"<number times {factor}>", advice, "." in old)
        if isclose(float(old), float(new) * factor) and "." in new:
            advice = f"Give {name} in a unit {factor} times larger: {factor // 2} is written 0.5."
            return Form("<number>", f"<number over {factor}>", advice)
    return None


def _as_a_quantity(pair: Pair) -> Form | None:
    """A number and its unit in words, which the tool wants written its own way."""
    amount, _, unit = pair.old.partition(" ")
    if not (unit.isalpha() and _is_decimal(number := amount.replace(",", "."))):
        return None
    if _is_decimal(pair.new) and content(amount) != pair.new:  # "1,000 g" is 1000 g
        for factor in (x for x in UNITS if isclose(float(number) * x, float(pair.new))):
            advice = f"Give {pair.name} as a bare number: 2 {unit} is written {2 * factor}."
            return Form(f"<number> {unit}", f"<number times {factor}>", advice)
    opening, core, ending = _around(amount, pair.new)
    if not core or " " in pair.new or not (opening + ending).isalpha():
        return None
    advice = f"Write {pair.name} without spaces: 2 {unit} is written {opening}2{ending}."
    return Form(f"<number> {unit}", f"{opening}<number>{ending}", advice)


def _with_other_marks(pair: Pair) -> Form | None:
    """The same letters and digits, in another case or with other separators."""
    name, old, new, _ = pair
    if content(old) != content(new) or not content(old) or sum(map(str.isalpha, words(old))) > 4:
        return None
    first, second = (set(shape_of(text)) - {"a", "9"} for text in (old, new))
    went, came = (" or ".join(map(as_json, sorted(x))) for x in (first - second, second - first))
    said = list(_case(old, new))
    if came and not went and old.casefold() in new.casefold():
        return None  # it has a prefix or a suffix
    if came and went:
        said.append(f"with {came} in place of {went}")
    elif went:
        said.append(f"without {went}")
    elif came:
        digit = "X" if "a9a" in shape_of(new) else "N"  # in a hash, either may stand anywhere
        sample = "".join(digit if x.isdigit() else "X" if x.isalpha() else x for x in new)
        said.append(f"like {sample}" if numbers(new) else f"with {came} between its words")
    if new.isascii() and not old.isascii():
        said.append("in ASCII")
    how = " and ".join(said)
    return Form(f"<{name}>", f"<{name} {how}>", f"Write {name} {how}.") if how else None


def _case(old: str, new: str) -> Iterator[str]:
    if "".join(filter(str.isalpha, old)) != "".join(filter(str.isalpha, new)):
        if new.isupper() and not old.isupper():
            yield "in capitals"
        elif new.islower() and not old.islower():
            yield "in lower case"
        elif new.istitle() and not old.istitle():
            yield "with a capital at the start of each word"


def _as_a_phone_number(pair: Pair) -> Form | None:
    name, old, new, _ = pair
    first, second = content(old), content(new)
    is_same = (first + second).isdecimal() and len(first) > 7 and first[-7:] == second[-7:]
    if not is_same or old.startswith("+") == new.startswith("+"):
        return None
    if first == second and old.startswith("+"):
        return None  # only its marks went
    after = "+<country code><number>" if new.startswith("+") else "<number, with no country code>"
    return Form("<phone>", after, f"Write {name} as {after}.")


def _with_another_scheme(pair: Pair) -> Form | None:
    (old, _, rest), (new, found, same) = pair.old.rpartition("://"), pair.new.partition("://")
    advice = f"Start {pair.name} with {new}://."
    return Form(f"{old}<address>", f"{new}://<address>", advice) if found and rest == same else None


def _with_an_affix(pair: Pair) -> Form | None:
    """The value with something fixed around it."""
    name, old, new, error = pair
    opening, core, ending = _around(old, new)
    if not core or core == new or "@" in old or len(old.split()) > LABEL_WORDS:
        return None
    label = (
        "number"
        if old.isdecimal()
        else " ".join([name, *_case(old.title() if core.isalpha() else old, core)])
    )
    if old.isdecimal() and opening.endswith("0") and not opening.isdecimal():
        opening = opening.rstrip("0")
        label = f"{len(new) - len(opening + ending)} digits"
    elif opening[-1:].isdigit() or ending[:1].isdigit():
        return None
    elif (opening[-1:].isalpha() and core[0].isalpha()) or (
        (core[-1] + ending[:1]).isalpha() and ending
    ):
        return None  # letters that join a word make another word
    # Unless the error names it, an addition may only make another name, as `anna_k` is.
    is_number, is_folder = "a" not in shape_of(old), opening[1:].endswith("/") and "." in old
    is_prefix = is_number or not (opening[-1:].isalpha() or (is_folder and opening[0] != "/"))
    is_unit = is_number and not (numbers(ending) or (ending.isupper() and len(ending) == 1))
    is_suffix = is_unit or not content(ending) or (shape_of(ending) == ".a" and len(ending) < 7)
    has_an_id = any(len(x) >= SHORTEST_NUMBER for x in numbers(opening))
    is_fixed = (is_prefix and not has_an_id) or opening in error, is_suffix or ending in error
    if not all(is_fixed) or (" " in opening + ending and not old.isdecimal()):
        return None
    shape = f"{opening}<{label}>{ending}"
    return Form("<number>" if old.isdecimal() else f"<{name}>", shape, how_to_write(name, shape))


def _with_another_prefix(pair: Pair) -> Form | None:
    """The same number, behind the prefix that the error names."""
    old, new = pair.old.rstrip(digits), pair.new.rstrip(digits)
    if pair.old[len(old) :] == pair.new[len(new) :] != "" and content(new) and new in pair.error:
        return Form(f"{old}<number>", f"{new}<number>", how_to_write(pair.name, f"{new}<number>"))
    return None


def _without_an_affix(pair: Pair) -> Form | None:
    name, old, new, _ = pair
    opening, core, ending = _around(new, old)
    is_number = set(shape_of(new)) <= set("9.") and not numbers(opening + ending)
    is_marked = opening[-1:] not in ("", " ") and not opening[-1].isalnum() and "@" not in old
    if not core or not (is_number or (is_marked and not ending and "/" not in opening[1:])):
        return None
    before = f"{opening}<{'number' if is_number else name}>{ending}"
    where = "" if is_number else " at its start"
    advice = f"Write {name} without {as_json((opening + ending).strip())}{where}."
    return Form(before, f"<{name}>", advice)


def _around(part: str, whole: str) -> tuple[str, str, str]:
    """What stands before the part, the part as the whole has it, and what follows."""
    if (at := whole.lower().rfind(part.lower())) < 0:
        return "", "", ""
    return whole[:at], whole[at : at + len(part)], whole[at + len(part) :]


def _of_another_kind(pair: Pair) -> Form | None:
    """Words gave way to an address, a code or an id, or a date to a timestamp."""
    name, old, new, _ = pair
    is_a_name = set(shape_of(old)) <= set("a -'")
    is_words = is_a_name and not old.isupper() and content(old) not in content(new)
    if is_a_name and "@" in new:
        kind = "an email address"
    elif is_words and new.isalpha() and new.isupper() and len(new) < 5:
        kind = f"a code of {len(new)} capitals"
    elif is_words and new.isdecimal():
        kind = "a number"
    elif is_words and sum(map(str.isdigit, new)) > 2 and " " not in new and "." not in new:
        kind = "an id, and not as a name"
    elif _MOMENT.fullmatch(old) and new.isdecimal() and len(new) in (10, 13):
        kind = "Unix time, in " + "milli" * (len(new) == 13) + "seconds"
    else:
        return None
    return Form("<text>", f"<{kind}>", f"Give {name} as {kind}.", is_rewriting=False)


_READINGS: tuple[Callable[[Pair], Form | None], ...] = (
    _as_a_number,
    _as_a_phone_number,
    _with_another_scheme,
    _with_other_marks,
    _with_an_affix,
    _with_another_prefix,
    _without_an_affix,
    _as_a_quantity,
    _of_another_kind,
)
