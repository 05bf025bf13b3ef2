"""Read tests as people write them, and plan how the runner goes through them."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.nodes.evaluators.python.checks import Mender, has_check, watched

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

_RUN_BY_PYTEST = re.compile(r"test|(?i:set_?up|tear_?down)")
_CANDIDATE = re.compile(r"candidate|solution|impl\w*|func\w*|fn|f")


def read_tests(given: object, where: str) -> list[str]:
    """The texts, once they are known to be Python that checks something."""
    tests = [given] if isinstance(given, str) else given
    if not isinstance(tests, list | tuple) or not all(isinstance(test, str) for test in tests):
        raise InputError(f"{where} is {clip(repr(given), 80)}. Use a list of Python asserts.")
    trees = []
    for test in tests:
        source = textwrap.dedent(test) if test.lstrip("\r\n")[:1].isspace() else test
        try:
            trees.append(Mender().visit(ast.parse(source.removeprefix("\ufeff").strip())))
        except (SyntaxError, ValueError, RecursionError) as error:
            raise InputError(f"{where} has {clip(test, 80)!r}, not Python: {error}.") from None
    if not any(map(has_check, trees)):
        raise InputError(f"{where} has no assert. Give at least one.")
    return [ast.unparse(tree) for tree in trees]


def plan(tests: Sequence[str], entry_point: str) -> list[dict[str, Any]]:
    """For each text, its steps and what pytest needs to know of its definitions."""
    texts = [list(_unguarded(ast.parse(test).body)) for test in tests]
    planned = []
    for position, statements in enumerate(texts):
        calls, helpers, classes = [], [], []
        for node in (node for node in statements if isinstance(node, Definition)):
            used = _is_used(node, statements, texts[position + 1 :])
            if isinstance(node, ast.ClassDef):
                classes += [] if used else [node.name]
            elif node.decorator_list:
                continue
            elif used:
                helpers += [node.name] if _required(node) else []
            elif call := _missing_call(node, entry_point):
                calls.append(ast.parse(call).body)
                helpers.append(node.name)
        steps = [
            {"label": _label(step[-1]), "statements": list(map(watched, step))}
            for step in (*_steps(statements), *calls)
        ]
        planned.append({"steps": steps, "helpers": helpers, "classes": classes})
    return planned


def estimate(tests: Sequence[str]) -> int:
    """How many tests there are, for a run that ends before they are counted."""
    return len(re.findall(r"^assert |^ *(?:async )?def test", "\n".join(tests), re.MULTILINE))


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {x.id for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name)}


def _unguarded(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in statements:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from node.body
        else:
            yield node


def _steps(statements: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """Each top-level assert is a test of its own, with what leads up to it."""
    start = 0
    for end, statement in enumerate(statements, 1):
        if isinstance(statement, ast.Assert) or end == len(statements):
            yield statements[start:end]
            start = end


def _is_used(node: Definition, beside: list[ast.stmt], later: list[list[ast.stmt]]) -> bool:
    users = [other for other in beside if other is not node]
    for text in later:
        if any(isinstance(other, Definition) and other.name == node.name for other in text):
            break
        users += text
    return node.name in names_in(users)


def _missing_call(node: Function, entry_point: str) -> str | None:
    """For a function of checks that nothing would run, such as HumanEval's `check(candidate)`."""
    if not has_check(node):
        return None
    match _required(node):
        case [] if not _RUN_BY_PYTEST.match(node.name):
            return f"{node.name}()"
        case [one] if one == "candidate" or node.name == "check":
            return f"{node.name}({entry_point})"
        case [one] if _CANDIDATE.fullmatch(one) and not _RUN_BY_PYTEST.match(node.name):
            return f"{node.name}({entry_point})"
    return None


def _required(node: Function) -> list[str]:
    names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
    return names[: len(names) - len(node.args.defaults)]


def _label(statement: ast.stmt) -> str:
    return ast.unparse(statement).splitlines()[0][:200]
