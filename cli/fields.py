"""The line that says which field of a task file is what, and which are unused."""

from argparse import Namespace
from collections import Counter
from collections.abc import Mapping

from langgraph_reflexion.cli.grading import Grading
from langgraph_reflexion.cli.tasks.entry import Entry, filled
from langgraph_reflexion.cli.tasks.files import TaskFile
from langgraph_reflexion.core.text import headline

MAX_NAMES = 30
_HOW = {"exact": "exact match", "judge": "shown to a judge", "own": "for --evaluator"}
_READS = {
    "translate": ("glossary", "source_language", "target_language"),
    "alfworld": ("game",),
    "code": ("setup", "entry_point"),
}


def fields_line(file: TaskFile, grading: Grading, options: Namespace) -> str:
    """Empty for tasks that are plain text."""
    if file.plain and not file.unused:
        return ""
    used: dict[str, dict[str, None]] = {"task": {}}
    unused, counts, total = dict(file.unused), Counter[str](), len(file.entries)
    for entry in file.entries:
        for role, names in entry.roles.items():
            if grading.uses(role, entry):
                used.setdefault(role, {}).update(dict.fromkeys(names))
                counts[role] += 1
            else:
                unused |= dict.fromkeys(names)
        for name in _left_over(entry, options):
            if name in _READS.get(options.recipe, ()):
                used.setdefault("recipe", {})[name] = None
            elif options.evaluator and name in entry.fields:
                used.setdefault("for --evaluator", {})[name] = None
            else:
                unused[name] = None
    parts = []
    for role, own in used.items():
        how = "same rows" if (options.recipe, grading.match) == ("sql", "exact") else None
        notes = [how or _HOW[grading.match]] if role == "reference" else []
        notes += [f"in {counts[role]} of {total}"] if 0 < counts[role] < total else []
        parts.append(f"{role}: {_listed(own)}" + (f" ({', '.join(notes)})" if notes else ""))
    return f"Fields. {'; '.join(parts)}; unused: {_listed(unused) or 'none'}."


def _left_over(entry: Entry, options: Namespace) -> list[str]:
    variables = entry.roles.get("assertions", ())
    names = [x for x, value in entry.fields.items() if x not in variables and filled(value)]
    # These are shown only the task.
    alone = options.recipe in ("translate", "alfworld") or options.react
    return [*names, *entry.dropped, *(["earlier turns"] if entry.chat and alone else [])]


def _listed(names: Mapping[str, None]) -> str:
    shown = ", ".join(repr(headline(name, 60)) for name in list(names)[:MAX_NAMES])
    return shown + (f" and {len(names) - MAX_NAMES} more" if len(names) > MAX_NAMES else "")
