"""`PythonTests`: run an answer's code against tests, in a sandboxed child process."""

import json
import math
import os
import re
import secrets
import shutil
import sys
import tempfile
from collections.abc import Mapping, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from langgraph_reflexion.core.errors import InputError, require_extra
from langgraph_reflexion.core.text import clip
from langgraph_reflexion.nodes.evaluators.process import MAX_OUTPUT_BYTES, Finished, run_bounded
from langgraph_reflexion.nodes.evaluators.protocol import Attempt, Score
from langgraph_reflexion.nodes.evaluators.python_tests.plan import count_tests, plan, read_tests
from langgraph_reflexion.nodes.evaluators.python_tests.solution import (
    entry_point,
    is_replaced,
    solution,
)
from langgraph_reflexion.nodes.evaluators.sandbox import working_sandbox

PROBLEMS_SHOWN = 5
# Loading pytest is slow, so it is loaded only for tests that may need it.
_SUITE = re.compile(r"unittest|pytest|TestCase|(?:def |class |^ *|['\"])[tT]est", re.MULTILINE)
_ENVIRONMENT = {
    "PATH": os.defpath,
    "OMP_NUM_THREADS": "1",
    "MALLOC_ARENA_MAX": "1",  # or each thread reserves 64 MB of the address space
}


class PythonTests:
    """Passes when tests ran and every one passed; its value is the share that did.

    The code runs in a sandbox, which keeps it from your files, your environment variables and the
    network. Where no sandbox works, building the check raises `InputError`.

    Args:
        tests: A text or a list of them: asserts, pytest or unittest tests, or a `check(candidate)`.
            By default `task_data[key]`.
        timeout: Seconds for all of them together.
        memory_mb: The child's address space.
        sandbox: With `False`, the code runs with all of your access.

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
        sandbox: bool = True,
        name: str = "tests",
    ) -> None:
        if os.name != "posix":
            raise InputError("PythonTests needs Linux or macOS. On Windows, use WSL.")
        require_extra("code", "PythonTests", "pytest")
        if not timeout > 0 or not memory_mb >= 64:
            raise InputError("PythonTests needs a timeout above 0, and memory_mb from 64.")
        self.tests = None if tests is None else read_tests(tests, "tests")
        self.key, self.timeout, self.memory_mb, self.name = key, timeout, memory_mb, name
        self.sandbox = None if sandbox is False else working_sandbox()

    def check_data(self, data: Mapping[str, Any]) -> None:
        self._tests(data)
        _named_entry(data)

    def __call__(self, attempt: Attempt) -> Score:
        tests, entry = self._tests(attempt.data), _entry(attempt)
        reports, child = self._run(attempt, tests, entry)
        results = [report["result"] for report in reports if "result" in report]
        last = {key: value for report in reports for key, value in report.items()}
        problems = [problem for problem in results if problem is not None]
        passed, total = results.count(None), len(results)
        if "checks" not in last:
            total = max(total + ("finished" not in last), count_tests(tests))
        if "finished" not in last:
            problems.append(f"{last.get('running', 'The code')} {self._ending(child)}")
        elif not problems and not (passed and last["checks"]):
            passed, problems = 0, ["No test ran: each was skipped, or reached no assert."]
        elif not problems and is_replaced(entry, attempt.answer, tests):
            passed, problems = 0, [f"The tests define their own {entry}, and test only that."]
        details = {"passed": passed, "total": total, "sandbox": self.sandbox is not None}
        facts = "".join([report["fact"] for report in reports if "fact" in report][:1])
        return Score(
            passed / (total or 1),
            _listed(problems),
            passed=not problems,
            details=details,
            facts=facts,
        )

    def outputs(self, attempt: Attempt, calls: Sequence[str]) -> str | None:
        """For the loop's nodes: a digest of what the calls return, or `None` if they do not end."""
        functions = ", ".join(f"lambda: {call}" for call in calls)
        reports, _ = self._run(attempt, [f"__checks__.outputs({functions})"], _entry(attempt))
        return next((report["outputs"] for report in reports if "outputs" in report), None)

    def _tests(self, data: Mapping[str, Any]) -> list[str]:
        return self.tests or read_tests(data.get(self.key), f"task_data[{self.key!r}]")

    def _ending(self, child: Finished) -> str:
        if child.stopped_for == "time":
            return f"did not finish within {self.timeout:g} seconds"
        return "printed too much" if child.stopped_for else f"exited early (status {child.code})"

    def _run(
        self, attempt: Attempt, tests: list[str], entry: str
    ) -> tuple[list[dict[str, Any]], Finished]:
        """Run `runner.py` on the answer and the tests, and return what it reported."""
        token = secrets.token_hex(16)  # starts each report, so that stray writes are ignored
        job: dict[str, Any] = {
            "code": [str(attempt.data.get("setup") or ""), *solution(attempt.answer, tests, entry)],
            "tests": plan(tests, entry),
            "pytest": _pytest_folder() if any(map(_SUITE.search, tests)) else None,
            "token": token,
            "limits": {
                "RLIMIT_AS": self.memory_mb << 20,
                "RLIMIT_CPU": math.ceil(self.timeout) + 1,
                "RLIMIT_FSIZE": 16 << 20,
                "RLIMIT_CORE": 0,
            },
        }
        with (
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name,
            tempfile.TemporaryFile() as report,
        ):
            folder = Path(name)
            (folder / "job.json").write_text(json.dumps(job))
            for script in ("runner.py", "suite.py"):
                shutil.copy(Path(__file__).with_name(script), folder)
            wrap = self.sandbox(folder, *filter(None, [job["pytest"]])) if self.sandbox else []
            child = run_bounded(
                [*wrap, sys.executable, "-I", "-Xutf8", "runner.py", str(report.fileno())],
                timeout=self.timeout,
                environment={**_ENVIRONMENT, "HOME": name, "TMPDIR": name},
                folder=folder,
                keep_open=[report.fileno()],
            )
            report.seek(0)
            lines = report.read(16 * MAX_OUTPUT_BYTES).decode(errors="replace").split("\n")[:-1]
        reports = [json.loads(x.removeprefix(token)) for x in lines if x.startswith(token)]
        if not reports and not child.stopped_for:
            raise RuntimeError(f"Python did not start: {clip(child.output, 300)}")
        return reports, child


def _entry(attempt: Attempt) -> str:
    return _named_entry(attempt.data) or entry_point(attempt.answer, attempt.task)


def _named_entry(data: Mapping[str, Any]) -> str:
    entry = str(data.get("entry_point") or "").strip()
    if entry and not re.fullmatch(r"[^\W\d]\w*(?:(?:\(\))?\.\w+)*", entry):
        raise InputError(f"task_data['entry_point'] is {clip(entry, 80)!r}. Name a function.")
    return entry


def _pytest_folder() -> str:
    """Import pytest here to compile it, which the child cannot do in read-only folders."""
    return str(Path(import_module("pytest").__path__[0]).parent)


def _listed(problems: list[str]) -> str:
    lines = list(dict.fromkeys(problems))
    if len(lines) > PROBLEMS_SHOWN:
        lines[PROBLEMS_SHOWN:] = [f"{len(lines) - PROBLEMS_SHOWN} more tests failed."]
    return "\n".join(lines)
