"""What a solution gives for inputs near those of its tests, so that candidates can agree."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any

from langgraph_reflexion.nodes import Attempt, PythonTests

MOST_CALLS, SECONDS = 40, 3
# It always fails, with the digest as its feedback.
_PROBE = """
def _output(call):
    try:
        return repr(call())
    except Exception:
        return "raises"
assert not 1, __import__("hashlib").sha256(repr([{}]).encode()).hexdigest()
"""


def outputs_of(attempt: Attempt, tests: Sequence[str], *, sandbox: bool) -> str | None:
    """A digest, or `None` where the tests have no plain call or the code does not finish."""
    calls = list(islice(dict.fromkeys(_calls(tests)), MOST_CALLS))
    if not calls:
        return None
    probe = _PROBE.format(", ".join(f"_output(lambda: {call})" for call in calls))
    said = PythonTests([probe], timeout=SECONDS, sandbox=sandbox)(attempt).feedback
    return said if said.isalnum() else None


def _calls(tests: Sequence[str]) -> Iterator[str]:
    """Each call on literals, as it is and with each argument varied."""
    for node in (node for test in tests for node in ast.walk(ast.parse(test))):
        if isinstance(node, ast.Call) and node.args and not node.keywords:
            with suppress(ValueError, TypeError):
                name, given = ast.unparse(node.func), [ast.literal_eval(x) for x in node.args]
                for place, value in enumerate(given):
                    for other in (value, *_near(value)):
                        arguments = [*given[:place], other, *given[place + 1 :]]
                        yield f"{name}({', '.join(map(repr, arguments))})"


def _near(value: Any) -> list[Any]:
    if type(value) in (int, float):
        return [value + 1, value - 1, value + 4]
    if isinstance(value, str | list | tuple):
        return [value[::-1], value[1:], value * 2]
    return []
