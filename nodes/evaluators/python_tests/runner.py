"""The child process of `PythonTests`. It runs as a script, so it imports nothing of this package.

It reports each step on a descriptor of its own, so exiting early or printing proves nothing.
"""

import __future__

import ast
import json
import os
import re
import resource
import runpy
import sys
import threading
import types
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NoReturn

SHOWN = 200
FOLDER = Path.cwd()


class Checks:
    """Receives the rewritten asserts, and records a failure even if the test then catches it."""

    def __init__(self, send: Callable[..., None]) -> None:
        self.send, self.count, self.label = send, 0, "The code"
        self.problems: list[str] = []
        self.blocks: list[str] = []  # the answer's code

    def begin(self, label: str) -> None:
        self.label, self.problems = label, []
        self.send(running=label)

    def end(self, *, counts: bool) -> None:
        if self.problems or counts:
            self.send(result=self.problems[0] if self.problems else None)

    def reached(self) -> None:
        self.count += 1

    def equal(self, source: str, actual: object, expected: object) -> None:
        if self.untrue(actual == expected):
            shown = [repr(value)[:SHOWN] for value in (actual, expected)]
            with suppress(Exception):  # comparing them runs the answer's code
                self.send(fact=_difference(actual, expected))
            self.fail(f"{source[:SHOWN]} gave {shown[0]}, expected {shown[1]}")
        if _equals_anything(actual):
            self.fail(f"{source[:SHOWN]} gave an object that equals anything")

    def untrue(self, value: object) -> bool:
        self.reached()
        if isinstance(value, types.CoroutineType):
            self.fail(f"{value.__name__}() gave a coroutine, which the test does not await")
        return not value

    def fail(self, message: object) -> NoReturn:
        self.problems.append(str(message)[: 4 * SHOWN] or f"{self.label} failed")
        raise AssertionError(message)

    def caught(self, error: BaseException | None = None) -> None:
        error = error or sys.exception()
        said = " ".join(str(error)[:SHOWN].split())
        self.problems.append(f"{self.label} raised {type(error).__name__}: {said}")
        with suppress(Exception):
            self.send(fact=_place_of(error, self.blocks))

    def outputs(self, *calls: Callable[[], object]) -> None:
        """Report a digest of what the calls return. All exceptions count as the same output."""
        from hashlib import sha256

        found = []
        for call in calls:
            try:
                found.append(repr(call()))
            except Exception:
                found.append("raises")
        self.send(outputs=sha256(repr(found).encode()).hexdigest())

    @contextmanager
    def expecting_failure(self) -> Iterator[None]:
        known = len(self.problems)
        try:
            yield
        finally:
            del self.problems[known:]


def _difference(actual: Any, expected: Any) -> str:
    """Describe how two values differ, where that is easy to overlook."""
    given, wanted = type(actual).__name__, type(expected).__name__
    if actual is None:
        return "The result is None, as when a return is missing."
    if {given, wanted} <= {"int", "float"}:
        way = "high" if actual > expected else "low"
        return f"The result is too {way} by {abs(actual - expected):g}."
    if given != wanted:
        return f"The result has the type {given}, and must have the type {wanted}."
    if given not in ("list", "tuple", "str"):
        return ""
    if len(actual) != len(expected):
        return f"The result has the length {len(actual)}, and must have the length {len(expected)}."
    if sorted(map(repr, actual)) == sorted(map(repr, expected)):
        return "The result has the right items in the wrong order."
    return ""


def _place_of(error: BaseException | None, blocks: list[str]) -> str:
    """Describe the answer's line that raised, with the values of its variables."""
    from traceback import walk_tb

    frames = walk_tb(error.__traceback__ if error else None)
    *_, (frame, number) = (x for x in frames if x[0].f_code.co_filename == "answer.py")
    block = next((x for x in reversed(blocks) if f"def {frame.f_code.co_name}(" in x), blocks[-1])
    line = block.split("\n")[number - 1].strip()[:SHOWN]
    names = (name for name in dict.fromkeys(re.findall(r"\w+", line)) if name in frame.f_locals)
    variables = (name for name in names if not hasattr(frame.f_locals[name], "__name__"))
    values = ", ".join(f"{name} = {repr(frame.f_locals[name])[:60]}" for name in variables)
    return f"The line `{line}` raised it{values and f', with {values[: 2 * SHOWN]}'}."


def _equals_anything(value: object) -> bool:
    with suppress(Exception):
        return (value == object()) is True
    return False


def execute(source: str, file: str, names: dict[str, Any], *, asserts: bool = True) -> None:
    """Run source in `names`. Top-level `await` is allowed, and top-level asserts may be dropped."""
    tree = ast.parse(source, file)
    tree.body = [node for node in tree.body if asserts or not isinstance(node, ast.Assert)]
    tree.body = [node for node in tree.body if not _imports_the_answer(node, names)]
    flags = ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
    if names.get("annotations") is __future__.annotations:
        flags |= __future__.annotations.compiler_flag
    match tree.body:
        case [ast.Expr(value)]:  # its value may be a test that is still to be awaited
            code = compile(ast.Expression(value), file, "eval", flags)
        case _:
            code = compile(tree, file, "exec", flags)
    if isinstance(result := eval(code, names), types.CoroutineType):
        import asyncio

        asyncio.run(result)


def _imports_the_answer(node: ast.stmt, names: dict[str, Any]) -> bool:
    """True for `from my_module import double` if the module is missing and the answer has it.

    Any `as` names are bound here, since the statement is then dropped.
    """
    if not isinstance(node, ast.ImportFrom):
        return False
    package = (node.module or "answer").partition(".")[0]
    if not node.level and (package in sys.modules or find_spec(package)):
        return False
    if known := all(alias.name in names or alias.name == "*" for alias in node.names):
        names.update({alias.asname: names[alias.name] for alias in node.names if alias.asname})
    return known


def run_step(statements: list[str], names: dict[str, Any], checks: Checks, suite: Any) -> None:
    try:
        for statement in statements:
            before = dict(names)
            try:
                execute(statement, "tests.py", names)
            except SystemExit as ending:
                if ending.code or _came_through_the_answer(ending):
                    raise
            if suite and not statement.startswith(("import ", "from ")):
                suite.notice(before)
    except BaseException as error:
        checks.caught(error)


def _came_through_the_answer(error: BaseException) -> bool:
    from traceback import extract_tb

    frames = extract_tb(error.__traceback__)
    own = (__file__, "tests.py", "<frozen _sitebuiltins>")
    return any(frame.filename not in own for frame in frames)


def run(job: dict[str, Any], checks: Checks) -> None:
    module = sys.modules["answer"] = sys.modules["solution"] = types.ModuleType("answer")
    names, suite = vars(module), None
    if job["pytest"]:
        sys.path.append(job["pytest"])
        may_skip = not re.search(r"\bpytest\b|[sS]kipTest", "\n".join(job["code"]))
        suite = runpy.run_path("suite.py")["Suite"](names, checks, may_skip)
    checks.begin("The code")
    try:
        for place, block in enumerate(job["code"]):
            checks.blocks.append(block)
            # Only the setup keeps its asserts. A failing one in the answer would stop the tests.
            execute(block, "answer.py", names, asserts=place == 0)
    except BaseException as error:
        checks.caught(error)
        checks.end(counts=True)
        return
    sys.modules["__main__"] = module
    names.update(__name__="__main__", __file__=str(FOLDER / "tests.py"), __checks__=checks)
    for text in job["tests"]:
        for step in text["steps"]:
            checks.begin(step["label"])
            before = checks.count
            run_step(step["statements"], names, checks, suite)
            checks.end(counts=checks.count > before)
        if suite:
            suite.run(text["helpers"], text["classes"])
    checks.send(checks=checks.count)


def main() -> None:
    descriptor, job_file = int(sys.argv[1]), Path("job.json")
    job = json.loads(job_file.read_text(encoding="utf-8"))
    job_file.unlink()
    for name, limit in job["limits"].items():
        with suppress(ValueError, OSError):  # macOS has no address-space limit
            resource.setrlimit(getattr(resource, name), (limit, limit))
    threading.stack_size(4 << 20)  # stacks count against the address space
    write, encode = os.write, json.dumps

    def send(**report: Any) -> None:
        write(descriptor, f"{job['token']}{encode(report)}\n".encode())

    run(job, Checks(send))
    send(finished=True)
    os._exit(0)  # without waiting for the answer's threads and exit handlers


if __name__ == "__main__":
    main()
