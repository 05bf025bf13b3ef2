"""Run an answer's code against asserts."""

import ast
import json
import math
import os
import secrets
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, code_in
from langgraph_reflexion.nodes.evaluators import sandbox
from langgraph_reflexion.nodes.evaluators.process import MAX_OUTPUT_BYTES, Finished, run_bounded
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score

PROBLEMS_SHOWN = 5


class PythonTests:
    """Passes when every test does; its value is the share that did.

    The code runs in a child process, in a temporary folder, without your environment variables.
    Only bubblewrap keeps it from your files and the network: see docs/evaluators.md.

    Args:
        tests: Asserts, as a list or one text. By default `task_data[key]`.
        timeout: Seconds for all of them together.
        memory_mb: The child's address space.
        sandbox: `True` demands bubblewrap, `False` goes without, `None` uses it where it works.

    Example:
        >>> PythonTests(["assert double(2) == 4"])(Attempt(answer="double = lambda n: n")).feedback
        'double(2) gave 2, expected 4'
    """

    def __init__(
        self,
        tests: Sequence[str] | str | None = None,
        *,
        key: str = "tests",
        timeout: float = 10,
        memory_mb: int = 1024,
        sandbox: bool | None = None,
        name: str = "tests",
    ) -> None:
        if os.name != "posix":
            raise InputError("PythonTests needs Linux or macOS. On Windows, use WSL.")
        if not timeout > 0 or not memory_mb >= 64:
            raise InputError("PythonTests needs a timeout above 0, and memory_mb from 64.")
        self.tests = None if tests is None else read_tests(tests, "tests")
        self.key, self.timeout, self.memory_mb, self.name = key, timeout, memory_mb, name
        self.sandbox = _demanded(sandbox)

    def check_data(self, data: Mapping[str, Any]) -> None:
        self._tests(data)

    def __call__(self, attempt: Attempt) -> Score:
        tests = self._tests(attempt.data)
        setup = str(attempt.data.get("setup") or "")
        reports, child = self._run(
            {"setup": setup, "code": code_in(attempt.answer)[1], "tests": tests}
        )
        if not reports and not child.stopped_for:
            raise RuntimeError(f"Python did not start: {clip(child.output, 300)}")
        loaded, results = reports[1:2], reports[2:]
        problems = [problem for problem in reports if problem]
        if not any(loaded) and len(results) < len(tests):
            running = clip(tests[len(results)], 200) if loaded else "The code"
            problems.append(f"{running} {self._ending(child)}")
        passed = results.count(None)
        lines = list(dict.fromkeys(problems))
        if len(lines) > PROBLEMS_SHOWN:
            lines[PROBLEMS_SHOWN:] = [f"{len(lines) - PROBLEMS_SHOWN} more tests failed."]
        details = {"passed": passed, "total": len(tests)}
        return Score(passed / len(tests), "\n".join(lines), passed=not problems, details=details)

    def _tests(self, data: Mapping[str, Any]) -> list[str]:
        return self.tests or read_tests(data.get(self.key), f"task_data[{self.key!r}]")

    def _ending(self, child: Finished) -> str:
        if child.stopped_for == "time":
            return f"did not finish within {self.timeout:g} seconds"
        return "printed too much" if child.stopped_for else f"exited early (status {child.code})"

    def _run(self, job: dict[str, Any]) -> tuple[list[str | None], Finished]:
        token = secrets.token_hex(16)
        limits = {
            "RLIMIT_AS": self.memory_mb << 20,
            "RLIMIT_CPU": math.ceil(self.timeout) + 1,
            "RLIMIT_FSIZE": 16 << 20,
            "RLIMIT_CORE": 0,
        }
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,
            tempfile.TemporaryFile() as report,
        ):
            folder = Path(name)
            (folder / "job.json").write_text(json.dumps({**job, "token": token, "limits": limits}))
            shutil.copy(Path(__file__).with_name("python_runner.py"), folder)
            wrap = (
                sandbox.wrapper(folder) if self.sandbox is not False and sandbox.available() else []
            )
            child = run_bounded(
                [*wrap, sys.executable, "-I", "-Xutf8", "python_runner.py", str(report.fileno())],
                timeout=self.timeout,
                environment={
                    "PATH": os.defpath,
                    "HOME": name,
                    "TMPDIR": name,
                    "OMP_NUM_THREADS": "1",
                },
                folder=folder,
                keep_open=[report.fileno()],
            )
            report.seek(0)
            lines = report.read(16 * MAX_OUTPUT_BYTES).decode(errors="replace").split("\n")[:-1]
        return [json.loads(x.removeprefix(token)) for x in lines if x.startswith(token)], child


def read_tests(given: object, where: str) -> list[str]:
    """A list stays as it is. A text splits after each top-level assert."""
    tests = [given] if isinstance(given, str) else given
    if not isinstance(tests, list | tuple) or not all(isinstance(test, str) for test in tests):
        raise InputError(f"{where} is {clip(repr(given), 80)}. Use a list of Python asserts.")
    found: list[str] = []
    pending: list[str] = []
    for test in tests:
        try:
            statements = ast.parse(test.strip()).body
        except (SyntaxError, ValueError, RecursionError) as error:
            raise InputError(f"{where} has {clip(test, 80)!r}, not Python: {error}.") from None
        for statement in statements:
            # A bare comparison would always pass, and can only be meant as an assert.
            if isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Compare):
                statement = ast.Assert(statement.value)
            pending.append(ast.unparse(statement))
            if isinstance(statement, ast.Assert):
                found.append("\n".join(pending))
                pending = []
        # Imports and assignments only prepare the next test, and earn no share of the score.
        if pending and not all(isinstance(s, _PREPARATION) for s in statements[-len(pending) :]):
            found.append("\n".join(pending))
            pending = []
    if not any("assert" in test or "raise" in test for test in found):
        raise InputError(f"{where} has no assert. Give at least one.")
    return found


_PREPARATION = (ast.Import, ast.ImportFrom, ast.Assign)


def _demanded(wanted: bool | None) -> bool | None:
    if wanted and not sandbox.available():
        raise InputError("sandbox=True needs bubblewrap (bwrap), which does not work here.")
    return wanted
