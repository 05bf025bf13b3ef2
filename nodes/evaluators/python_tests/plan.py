"""Parse tests, split them into steps, and rewrite each check to report to the runner."""

import ast
import re
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip

Function = ast.FunctionDef | ast.AsyncFunctionDef
Definition = Function | ast.ClassDef

_RUN_BY_PYTEST = re.compile(r"test|(?i:set_?up|tear_?down)")
_CANDIDATE = re.compile(r"candidate|solution|impl\w*|func\w*|fn|f")
_CHECKING_CALL = re.compile(r"assert|raises|^warns$", re.IGNORECASE)
_BROAD = re.compile(r"\b(?:Exception|BaseException|AssertionError)\b")


def read_tests(given: object, where: str) -> list[str]:
    """Return the tests' normalized source. Raise `InputError` unless they parse and check."""
    tests = [given] if isinstance(given, str) else given
    if not isinstance(tests, list | tuple) or not all(isinstance(test, str) for test in tests):
        raise InputError(f"{where} is {clip(repr(given), 80)}. Use a list of Python asserts.")
    trees = []
    for test in tests:
        source = textwrap.dedent(test) if test.lstrip("\r\n")[:1].isspace() else test
        try:
            trees.append(_Normalizer().visit(ast.parse(source.removeprefix("\ufeff").strip())))
        except (SyntaxError, ValueError, RecursionError) as error:
            raise InputError(f"{where} has {clip(test, 80)!r}, not Python: {error}.") from None
    if not any(map(_has_check, trees)):
        raise InputError(f"{where} has no assert. Give at least one.")
    return [ast.unparse(tree) for tree in trees]


def plan(tests: Sequence[str], entry_point: str) -> list[dict[str, Any]]:
    """For each text of tests, return its `steps`, `helpers` and `classes`.

    pytest must not collect the helper functions, and may collect the classes, which nothing uses.
    """
    texts = [list(_without_main_guard(ast.parse(test).body)) for test in tests]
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
            {"label": _label(step[-1]), "statements": list(map(_instrumented, step))}
            for step in (*_steps(statements), *calls)
        ]
        planned.append({"steps": steps, "helpers": helpers, "classes": classes})
    return planned


def count_tests(tests: Sequence[str]) -> int:
    """Estimate the number of tests, for a run that ended before it reached them all."""
    tree = ast.parse("\n".join(tests))
    asserts = sum(isinstance(node, ast.Assert) for node in tree.body)
    functions = (node for node in ast.walk(tree) if isinstance(node, Function))
    return asserts + sum(function.name.startswith("test") for function in functions)


def names_in(nodes: Iterable[ast.AST]) -> set[str]:
    return {x.id for node in nodes for x in ast.walk(node) if isinstance(x, ast.Name)}


def _without_main_guard(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for node in statements:
        if isinstance(node, ast.If) and ast.unparse(node.test) == "__name__ == '__main__'":
            yield from node.body
        else:
            yield node


def _steps(statements: list[ast.stmt]) -> Iterator[list[ast.stmt]]:
    """Group the statements so that each top-level assert ends a step."""
    start = 0
    for end, statement in enumerate(statements, 1):
        if isinstance(statement, ast.Assert) or end == len(statements):
            yield statements[start:end]
            start = end


def _is_used(node: Definition, beside: list[ast.stmt], later: list[list[ast.stmt]]) -> bool:
    """True if the text names the definition, or a later text does before redefining it."""
    users = [other for other in beside if other is not node]
    for text in later:
        if any(isinstance(other, Definition) and other.name == node.name for other in text):
            break
        users += text
    return node.name in names_in(users)


def _missing_call(node: Function, entry_point: str) -> str | None:
    """The call for a function of checks that nothing runs, such as `check(candidate)`."""
    if not _has_check(node):
        return None
    match _required(node):
        case [] if not _RUN_BY_PYTEST.match(node.name):
            return f"{node.name}()"
        case [one] if one == "candidate" or node.name == "check":
            return f"{node.name}({entry_point})"
        # Only its parameter's name tells such a test from a helper that goes unused.
        case [one] if _CANDIDATE.fullmatch(one) and not _RUN_BY_PYTEST.match(node.name):
            return f"{node.name}({entry_point})"
    return None


def _required(node: Function) -> list[str]:
    names = [argument.arg for argument in (*node.args.posonlyargs, *node.args.args)]
    return names[: len(names) - len(node.args.defaults)]


def _label(statement: ast.stmt) -> str:
    return ast.unparse(statement).splitlines()[0][:200]


def _has_check(node: ast.AST) -> bool:
    return any(_compares(inner) or _guards(inner) for inner in ast.walk(node))


def _instrumented(statement: ast.stmt) -> str:
    """The statement's source, with its checks reporting to the runner's `Checks`."""
    module = ast.parse(ast.unparse(statement))
    return ast.unparse(_Instrumenter().generic_visit(module))


class _Normalizer(ast.NodeTransformer):
    """Fixes tests that cannot fail: a bare comparison, `assert (x, y)` or a shadowed method."""

    def visit_Expr(self, node: ast.Expr) -> ast.AST:
        return ast.Assert(node.value) if isinstance(node.value, ast.Compare) else node

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        match node.test:
            case ast.Tuple([test, message]):
                return ast.Assert(test, message)
        return node

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        names = set()
        for method in node.body:
            if isinstance(method, ast.FunctionDef | ast.AsyncFunctionDef):
                while method.name.startswith("test") and method.name in names:
                    method.name += "_again"
                names.add(method.name)
        return self.generic_visit(node)


class _Instrumenter(ast.NodeTransformer):
    def visit(self, node: ast.AST) -> ast.AST | list[ast.AST]:
        if isinstance(node, ast.Assert):
            return _explained(node)
        is_check = _compares(node) or _guards(node)
        if isinstance(node, ast.Try) and any(_compares(x) for y in node.body for x in ast.walk(y)):
            for handler in filter(_swallows, node.handlers):
                handler.body.insert(0, ast.Expr(_call("caught")))
        if isinstance(node, ast.With) and "aises(AssertionError" in ast.unparse(node.items[0]):
            node.items.append(ast.withitem(_call("expecting_failure")))
        node = self.generic_visit(node)
        return [ast.Expr(_call("reached")), node] if is_check else node


def _explained(node: ast.Assert) -> ast.AST:
    """Rewrite an assert so that its failure shows the actual and the expected value."""
    match node.test:
        case ast.Compare(left, [ast.Eq()], [right]):
            if isinstance(right, ast.Call) and not isinstance(left, ast.Call):
                left, right = right, left
            return ast.Expr(_call("equal", ast.Constant(ast.unparse(left)), left, right))
    message = node.msg or ast.Constant(f"{ast.unparse(node.test)} is not true")
    return ast.If(_call("untrue", node.test), [ast.Expr(_call("fail", message))], [])


def _call(method: str, *arguments: ast.expr) -> ast.expr:
    return ast.Call(ast.Attribute(ast.Name("__checks__"), method), list(arguments), [])


def _compares(node: ast.AST) -> bool:
    """True for an assert, or a call such as `self.assertEqual` or `pytest.raises`."""
    parts: list[ast.AST]
    match node:
        case ast.Assert():
            return not _fails(node)
        case ast.Expr() | ast.Assign() | ast.Return():
            parts = [node]
        case ast.With(items) | ast.AsyncWith(items):
            parts = list(items)
        case _:
            return False
    return any(_CHECKING_CALL.search(_called(x)) for part in parts for x in ast.walk(part))


def _guards(node: ast.AST) -> bool:
    """True for a check such as `if wrong: raise`, whose failure right code never reaches."""
    return isinstance(node, ast.If | ast.Try | ast.Match) and any(map(_fails, ast.walk(node)))


def _fails(node: ast.AST) -> bool:
    match node:
        case ast.Assert(ast.Constant(value)):
            return not value
    return isinstance(node, ast.Raise) or _called(node) == "fail"


def _swallows(handler: ast.ExceptHandler) -> bool:
    """True for an `except` clause that would hide a failed assert."""
    broad = not handler.type or _BROAD.search(ast.unparse(handler.type))
    return bool(broad) and not any(_compares(x) or _fails(x) for x in ast.walk(handler))


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)):
            return name
    return ""
