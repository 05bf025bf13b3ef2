"""Find the calls of a run that failed and were mended, and what each fix teaches.

A failure was transient if the same call then worked, or only another value of the same shape did.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from http import HTTPStatus
from itertools import takewhile
from string import digits
from typing import Any, NamedTuple

import regex

from langgraph_reflexion.core.conversation import ToolCall, as_json, leaves, reports_failure
from langgraph_reflexion.core.text import is_identifier, one_line, words
from langgraph_reflexion.memory.learning.edits import Edit, change
from langgraph_reflexion.memory.learning.forms import (
    LAYOUT,
    content,
    form_of,
    how_to_write,
    numbers,
    shape_of,
)
from langgraph_reflexion.memory.privacy.values import TECHNICAL, rows_of

ERROR_CHARACTERS = 1000
LONGEST_NOTICE = 300  # characters. A longer result that is not marked as an error is data
LOOK_AHEAD = 5  # the tool's next calls that worked, among which a failed one's fix is sought

# The statuses by which HTTP says that the request itself was not at fault.
_OUTAGES = [f"{code} {HTTPStatus(code).phrase}" for code in (429, 502, 503, 504)]
_ABSENT: Any = object()
_WORD_OF_A_PROGRAM = regex.compile(r"""'[^'\n]{0,200}'|"[^"\n]{0,200}"|[-\w./]+|\S""")
_PREFIX = regex.compile(r"(?<![^\s'\"(])(\p{L}+[-_:/]|#)(<\w+>|\w*)(?=[.,)'\"]*(?:\s|$))")


class Fix(NamedTuple):
    """What one failed call teaches.

    Attributes:
        key: The same for each failure that this advice would prevent.
        edit: What went and what came, as shapes or names. `None` if no call showed the fix.
        cues: Words that a sentence of the error has if it bears on the fix. They are no secret.
        is_choice: Whether other values would have worked too, so that only a pass vouches for it.
    """

    call: ToolCall
    key: str
    advice: str
    edit: Edit | None
    cues: Sequence[str]
    is_choice: bool = False

    @property
    def is_of_a_program(self) -> bool:
        """Whether it edits a command, a query or a name, where others give a value's shape."""
        return bool(self.edit and not self.edit.new.startswith("{"))


def error_of(call: ToolCall) -> str:
    """A result's message. In JSON that is its values, and of an unmarked call its sentences."""
    result = call.result[: 4 * ERROR_CHARACTERS].strip()
    rows = rows_of(result.removeprefix("Error:").rpartition(" with error:")[2])  # LangGraph's words
    parts = [x for row in rows for _, x in leaves(row) if isinstance(x, str)]
    kept = (x for x in parts if call.failed or " " in x.strip() or not x.isascii())
    return "\n".join(map(one_line, kept))[:ERROR_CHARACTERS]


def fixes_in(calls: Sequence[ToolCall]) -> list[Fix]:
    """The fixes, in order. A call has also failed if the very next one only rewrote its value."""
    worked = defaultdict[str, deque[int]](lambda: deque(maxlen=LOOK_AHEAD))
    found: list[Fix] = []
    for place, call in reversed(list(enumerate(calls))):
        later = worked[call.tool]
        if later and call.failed and not any(x in call.result[:ERROR_CHARACTERS] for x in _OUTAGES):
            at = max(later, key=lambda n: _likeness(call, calls[n]))
            found += reversed(list(_fixes(call, calls[at], calls[place + 1 : at][-LOOK_AHEAD:])))
        elif (
            later
            and not call.failed
            and later[0] == place + 1
            and (own := _unmarked(call, calls[place + 1]))
        ):
            found += own
            continue
        if not call.failed:
            later.appendleft(place)
    return found[::-1]


def stated_fix(call: ToolCall) -> Fix | None:
    """The form that an error spells out, by a layout such as `DD.MM.YYYY` or a prefix."""
    given = [(path[-1], str(x)) for path, x in leaves(call.arguments)]
    echoed = [x for x in given if mentions(error_of(call), x[1])] or given
    if len(echoed) != 1:
        return None
    (name, value), error = echoed[0], _without(error_of(call), echoed[0][1])
    layouts = (x[0] for x in LAYOUT.finditer(error) if x[0].isupper() or not x[0].isalpha())
    if numbers(value) and (layout := next(layouts, "")):
        return Fix(call, name, f"Write {name} as {layout}.", None, [layout])
    found = _PREFIX.findall(error)
    for prefix, rest in found:
        is_repeated = sum(prefix == other for other, _ in found) > 1  # or "new-york" would have one
        if rest.startswith("<") or is_repeated or not (rest or prefix.endswith(":")):
            samples = [x for own, x in found if own == prefix]
            is_number = any(x.isdecimal() or x == "<number>" for x in (value, *samples))
            is_lower = any(x.islower() and x.isalpha() for x in samples)
            core = "number" if is_number else name + " in lower case" * is_lower
            return Fix(call, name, how_to_write(name, f"{prefix}<{core}>"), None, [prefix])
    return None


def _unmarked(call: ToolCall, later: ToolCall) -> list[Fix]:
    """The fix of a call that nothing marks as failed. Its result is short, and unlike the next."""
    changed, error = list(_differences("", call.arguments, later.arguments)), error_of(call)
    is_overruled = reports_failure(call.result)  # by the caller's `tool_failed`
    is_notice = len(call.result) <= LONGEST_NOTICE and _overlap(call.result, later.result) < 0.5
    if is_overruled or not is_notice or not 0 < len(changed) < 3:
        return []
    name, old, new = changed[0]
    if isinstance(new, str) and new in call.result and not mentions(error, name):
        return []  # it looked the next value up
    fixes = list(_fixes(call, later, []))
    form = len(changed) == 1 and _ABSENT not in (old, new) and form_of(name, old, new, error)
    if not (form and form.is_rewriting):
        named = (x for x in fixes if any(mentions(error, cue) for cue in x.cues))
        return [
            x
            for x in named
            if not (x.is_of_a_program and x.edit and mentions(later.result, x.edit.new))
        ]
    # Words that were added to words may only lead further, as from a folder to its file.
    adds_words = "://" not in form.after and content(str(new)) != content(str(old))
    is_stated = any(cue and cue in error for fix in fixes for cue in fix.cues)
    return fixes if is_stated or numbers(str(old)) or not adds_words else []


def _fixes(call: ToolCall, later: ToolCall, between: Sequence[ToolCall]) -> Iterator[Fix]:
    changed = list(_differences("", call.arguments, later.arguments))
    needed = [] if changed else [x.tool for x in between if _is_needed(x, call)]
    for first in needed[:1]:
        yield Fix(call, f"after {first}", f"It worked after {first}.", Edit("", first), [first])
    added = {name: new for name, old, new in changed if old is _ABSENT}
    removed = {name: old for name, old, new in changed if new is _ABSENT}
    yield from _of_the_arguments(call, added, removed)
    for name, old, new in (x for x in changed if _ABSENT not in x):
        yield from _of_a_value(call, name, old, new, is_alone=len(changed) == 1)


def _of_the_arguments(
    call: ToolCall, added: dict[str, Any], removed: dict[str, Any]
) -> Iterator[Fix]:
    """An argument that was renamed or moved, or that the error names as missing or unknown."""
    error = error_of(call)
    for name, old in removed.items():
        advice, edit = f"Leave out {name}.", Edit(name, "")
        for other, new in added.items():
            if old == new or (name,) in dict(leaves(new)):
                how = "Name it {1}, and not {0}." if old == new else "Put {0} inside {1}."
                advice, edit = how.format(name, other), Edit(name, other)
        added = {other: new for other, new in added.items() if other != edit.new}
        if edit.new or mentions(error, name):
            yield Fix(call, f"without {name}", advice, edit, [name, edit.new])
    for name in (x for x in added if mentions(error, x)):
        is_switch = isinstance(added[name], bool)
        advice = (
            f"It then worked with {as_json({name: added[name]})}."
            if is_switch
            else f"It needs {name}."
        )
        yield Fix(call, f"with {name}", advice, Edit("", name), [name], is_switch)


def _of_a_value(call: ToolCall, name: str, old: Any, new: Any, *, is_alone: bool) -> list[Fix]:
    error = error_of(call)
    is_blamed = is_alone or mentions(error, name) or mentions(error, str(old))
    said = _without(error, str(old))
    form = None if _are_commands(old, new) else form_of(name, old, new, said)
    are_texts = is_blamed and isinstance(old, str) and isinstance(new, str)
    choice = _of_a_choice(call, name, old, new) if are_texts else []
    if form and (form.is_rewriting or (is_blamed and not choice)):
        edit = _shapes(name, form.before, form.after)
        return [Fix(call, name, form.advice, edit, [name, form.after.partition("<")[0]])]
    if mentions(error, name) and (bound := _bound(old, new, said)):
        edit = _shapes(name, "<number>", f"<{bound}>")
        return [Fix(call, name, f"Keep {name} {bound}.", edit, [name, *numbers(bound)])]
    return choice or (_of_a_program(call, name, old, new) if are_texts else [])


def _are_commands(old: Any, new: Any) -> bool:
    """Whether both run one program on as many operands. Only an operand has a form."""
    first, second = (x.split() if isinstance(x, str) else [] for x in (old, new))
    is_one_program = first[:1] == second[:1] and "".join(first[:1]).islower()
    return is_one_program and len(first) == len(second) > 1 and first != second


def _shapes(name: str, before: str, after: str) -> Edit:
    return Edit(as_json({name: before}), as_json({name: after}))


def _of_a_program(call: ToolCall, name: str, old: str, new: str) -> list[Fix]:
    """The edit of a command, a query or a schema's name that the error asks for."""
    error, opening = error_of(call), "".join(old.split()[:1])
    if " " not in old + new and not _renames(old, new, error):
        return []
    error = _without(error, old) if " " in old else error
    edits = change(old, new, _WORD_OF_A_PROGRAM).edits
    if len(edits) == 1 and (operand := _of_an_operand(call, old, edits[0], error)):
        return [operand]
    for edit in edits:
        tokens = f"{edit.old} {edit.new}".split()
        if not edit.old and edit.new.startswith("-") and mentions(error, flag := tokens[0]):
            advice = f"It then worked with `{flag}` after `{opening}`."
            return [Fix(call, f"{name} {flag}", advice, Edit("", flag), [flag], is_choice=True)]
        if not edit.old and new.startswith(edit.new) and (edit.new + opening).islower():
            edit = Edit(opening, f"{edit.new} {opening}")  # a runner, as in `uv run pytest`
        is_data = any(x[0] in "'\"" or "a" not in shape_of(x) for x in tokens)
        is_extended = numbers(edit.old) and edit.old in edit.new  # as from one file to its copy
        is_data |= bool(is_extended) and edit.old != opening and edit.old[0] != "-"
        is_new = edit.old.casefold() != edit.new.casefold()
        if is_new and mentions(error, edit.old) and not (is_data or _is_another_record(edit)):
            return [Fix(call, f"{name} {edit.old}", edit.advice, edit, [edit.old])]
    return []


def _of_an_operand(call: ToolCall, command: str, edit: Edit, error: str) -> Fix | None:
    """The form of an id or a date in a command, if the error quotes it."""
    lead = " ".join(takewhile(str.isalpha, command.split()[:2]))
    is_a_value = edit.old in command.split() and numbers(edit.old) and " " not in edit.new
    if not (lead and is_a_value and mentions(error, edit.old)):
        return None
    form = form_of("value", edit.old, edit.new, _without(error, edit.old))
    if not (form and form.is_rewriting) or numbers(form.after.partition("<")[0]):
        return None
    if "/" in form.after.partition("<")[0] or form.after.partition(">")[2].startswith("."):
        return None  # it only led on to a file
    advice = f"After `{lead}`, write {form.after} in place of {form.before}."
    cues = [lead, form.after.partition("<")[0]]
    return Fix(call, f"{lead} {form.before}", advice, _shapes(lead, form.before, form.after), cues)


def _renames(old: str, new: str, error: str) -> bool:
    """Whether one word gave way to a schema's name, such as `nm_last`."""
    is_name = new.isidentifier() and is_identifier(new) and not numbers(old + new)
    return is_name and old.isidentifier() and (old not in new or mentions(error, new))


def _is_another_record(edit: Edit) -> bool:
    """Whether a typo was mended, or one file or id gave way to another."""
    old, new = content(edit.old), content(edit.new)
    if edit.new.endswith(f" {edit.old}"):
        return False
    is_akin = not new or new.startswith(old) or new.endswith(old)
    is_other = (numbers(old) and numbers(new)) or SequenceMatcher(None, old, new).ratio() > 0.8
    return bool(TECHNICAL.fullmatch(edit.old) or (is_other and not is_akin))


def _of_a_choice(call: ToolCall, name: str, old: str, new: str) -> list[Fix]:
    """A word from a list in the error, or an id of another kind than the one that it names."""
    error, kind = error_of(call), old.rstrip(digits).strip("_-")
    lists = (x for x in _without(error, old).split("\n") if not set(x).isdisjoint(",|、，"))
    is_word = new.replace("-", "_").isidentifier() and not (old + new).isupper()
    if is_word and any(mentions(x, new) for x in lists) and not _is_another_record(Edit(old, new)):
        advice = f"Give {name} as one of its choices, such as {new}."
        return [Fix(call, name, advice, _shapes(name, "<text>", "<a choice>"), [new], True)]
    is_other_kind = kind != old and numbers(new) and shape_of(old) != shape_of(new)
    if is_other_kind and mentions(error, kind) and not mentions(error, old):
        edit = _shapes(name, f"<{kind}>", "<another kind>")
        return [Fix(call, f"{name} {kind}", f"Another kind of {name} worked.", edit, [kind], True)]
    return []


def _bound(old: Any, new: Any, error: str) -> str | None:
    """A limit between two numbers. People set round ones, and a stock or a balance is rarely so."""
    if {type(old), type(new)} <= {int, float}:
        if old <= 0 < new:
            return "above 0"
        for number in numbers(error.replace(",", "")):
            if len(number) > 1 and len(number.rstrip("0")) == 1 and new <= int(number) < old:
                return f"within {number}"
    return None


def _is_needed(step: ToolCall, call: ToolCall) -> bool:
    """Whether the error names the step. If it served the same record, its verb or words suffice."""
    error, parts = error_of(call), words(step.tool.replace("_", " "))
    verb = "".join(parts[:1])[:5]
    shares = any(x in call.arguments.values() for x in step.arguments.values())
    is_hinted = (len(verb) > 3 and verb in error.casefold()) or all(
        mentions(error, x) for x in parts
    )
    is_named = mentions(error, step.tool) or (shares and is_hinted)
    return is_named and step.tool != call.tool and not step.failed


def _differences(name: str, old: Any, new: Any) -> Iterator[tuple[str, Any, Any]]:
    """Each argument that changed, with both its values."""
    if isinstance(old, dict) and isinstance(new, dict):
        for key in {**old, **new}:
            yield from _differences(str(key), old.get(key, _ABSENT), new.get(key, _ABSENT))
    elif isinstance(old, list) and isinstance(new, list):
        went, came = ([x for x in a[:50] if x not in b[:50]] for a, b in ((old, new), (new, old)))
        for pair in list(zip(went, came, strict=False))[:1]:
            yield from _differences(name, *pair)
    elif old != new or isinstance(old, bool) != isinstance(new, bool):
        yield name, old, new


def _likeness(call: ToolCall, other: ToolCall) -> float:
    first, second = as_json(call.arguments), as_json(other.arguments)
    return (first == second) + _overlap(first, second)


def _overlap(one: str, other: str) -> float:
    """The share of their first words that both texts have."""
    first, second = (set(words(text[:500])) for text in (one, other))
    return len(first & second) / len(first | second) if first | second else 1


def mentions(text: str, phrase: str) -> bool:
    """Whether the text has these words in a row, however they are joined."""
    own, all = (" ".join(words(x[:ERROR_CHARACTERS].replace("_", " "))) for x in (phrase, text))
    return bool(own) and any(f" {x} " in f" {all} " for x in (own, f"{own}s", own.replace(" ", "")))


def _without(text: str, echo: str) -> str:
    """An error without its echo of a value. A short one may be part of any word, and stays."""
    return text.replace(one_line(echo), " ") if len(echo.strip()) > 3 else text
