"""promptfoo's test cases: `__expected` columns, `assert` lists, and a configuration around them."""

import json
import re
from collections.abc import Iterator
from typing import Any

from langgraph_reflexion.cli.tasks.entry import Entry, filled
from langgraph_reflexion.core.errors import InputError

_VARIABLE = re.compile(r"\{\{\s*(\w+)\s*\}\}")
_RUN = (
    "equals|i?contains(?:-any|-all)?|starts-with|regex|(?:is|contains)-json|llm-rubric|factuality"
    "|model-graded-(?:closedqa|factuality)"
)
_NOT_RUN = (
    "javascript|fn|eval|python|ruby|file|webhook|similar|levenshtein|rouge-n|bleu|gleu|meteor|cost"
    "|latency|perplexity(?:-score)?|classifier|moderation|g-eval|answer-relevance|select-best"
    "|finish-reason|word-count|(?:is|contains|context|trace)-[a-z-]+"
)
_CELL = re.compile(rf"((?:not-)?(?:{_RUN}|grade|{_NOT_RUN}))(\([\d.]+\))?(?::(.*))?", re.DOTALL)


def cases_of(config: dict[str, Any], cases: list[Any]) -> list[Any]:
    """Apply the configuration's defaults and prompt to each case, and pop them from `config`."""
    default = config.pop("defaultTest") if isinstance(config.get("defaultTest"), dict) else {}
    prompts = config.get("prompts")
    prompt = prompts[0] if isinstance(prompts, list) and len(prompts) == 1 else prompts
    # A template with logic, or in a file of its own, is promptfoo's to render.
    simple = isinstance(prompt, str) and _VARIABLE.search(prompt)
    template = (
        prompt if simple and not re.search(r"\{[{%]", _VARIABLE.sub("", str(prompt))) else None
    )
    if template:
        del config["prompts"]
    return [_case(case, default, template) for case in cases] if default or template else cases


def _case(case: Any, default: dict[str, Any], template: Any) -> Any:
    try:
        variables = {**(default.get("vars") or {}), **(case.get("vars") or {})}
        checks = [*(default.get("assert") or []), *(case.get("assert") or [])]
    except (TypeError, AttributeError):
        raise InputError("A test's 'vars' must be an object, and its 'assert' a list.") from None
    merged = {**default, **case, "vars": variables, "assert": checks}
    if template:
        if missing := set(_VARIABLE.findall(template)) - set(variables):
            raise InputError(
                f"A test lacks {min(missing)!r}, which the prompt needs, in its 'vars'."
            )
        merged["task"] = _rendered(template, variables)
        merged["assert"] = _rendered(checks, variables)
        used = _VARIABLE.findall(f"{template} {checks}")
        merged["vars"] = {name: value for name, value in variables.items() if name not in used}
    return merged


def _rendered(value: Any, variables: dict[str, Any]) -> Any:
    if isinstance(value, str):
        return _VARIABLE.sub(lambda found: str(variables.get(found[1], found[0])), value)
    if isinstance(value, dict):
        return {key: _rendered(part, variables) for key, part in value.items()}
    return [_rendered(part, variables) for part in value] if isinstance(value, list) else value


def read_assertions(entry: Entry, *, may_be_reference: bool) -> None:
    """Take the assertions that can run here, and list the others as unused.

    With `may_be_reference`, the first `equals` becomes the task's reference.
    """
    for name, assertion in list(_assertions(entry)):
        kind = str(assertion.get("type")).strip().lower()
        value = _with_variables(entry, assertion.get("value"))
        runs = re.fullmatch(rf"(not-)?({_RUN})", kind) and "transform" not in assertion
        # A schema, a file or a template is more than the plain check that is run here.
        plain = not re.match(r"file://|.*\{[{%]\s*\w", str(value), re.DOTALL)
        if not runs or not plain or filled(value) == kind.endswith("-json"):
            entry.dropped += (f"{name}: {kind}",)
        elif kind == "equals" and may_be_reference and "reference" not in entry.data:
            entry.note(name, "reference")
            entry.data["reference"] = json.dumps(value) if isinstance(value, list) else value
        else:
            entry.note(name, "assertions")
            entry.data.setdefault("assert", []).append({"type": kind, "value": value})


def _assertions(entry: Entry) -> Iterator[tuple[str, dict[str, Any]]]:
    listed = entry.fields.get("assert")
    if isinstance(listed, list) and all(isinstance(one, dict) for one in listed):
        yield from (("assert", one) for one in entry.fields.pop("assert"))
    entry.drop("assert")
    for name in [x for x in entry.fields if x.startswith("__expected")]:
        if filled(cell := entry.fields.pop(name)):
            yield name, _from_cell(cell)


def _from_cell(cell: Any) -> dict[str, Any]:
    """The assertion in a cell such as `contains: Paris`. Any other text must be equalled."""
    found = _CELL.fullmatch(str(cell).strip())
    # A bare word such as "python" is an answer.
    if not found or not (found[2] or found[3] is not None or "-" in found[1]):
        return {"type": "equals", "value": cell}
    kind = "llm-rubric" if found[1] == "grade" else found[1]
    return {"type": kind, "value": (found[3] or "").strip()}


def _with_variables(entry: Entry, value: Any) -> Any:
    """Fill the record's fields into the `{{variables}}` of an assertion's value."""
    variables = {}
    for variable in _VARIABLE.findall(str(value)):
        for name in (f"vars.{variable}", variable):
            if found := entry.locate(name):
                variables[variable] = entry.fields[found]
                entry.note(found, "assertions")
    return _rendered(value, variables)
