"""Run the tests' functions and classes with pytest, in the child process."""

import asyncio
import functools
import inspect
import sys
import types
import unittest
from collections.abc import Callable, Generator
from pathlib import Path
from typing import Any

import pytest

_OPTIONS = [
    *("-q", "-s", "--tb=no", "--assert=plain", "--noconftest", "--disable-plugin-autoload"),
    *("-p", "no:cacheprovider", "-W", "error::pytest.PytestCollectionWarning"),
]


class _Success(int):
    """What a disabled `pytest.main()` or `unittest.main()` returns."""

    result = unittest.TestResult()


class Suite:
    """A pytest plugin that reports to `Checks`. Unless `may_skip`, a skip is a failure."""

    def __init__(self, names: dict[str, Any], checks: Any, may_skip: bool) -> None:
        self._names, self._checks, self._may_skip = names, checks, may_skip
        self._folder = Path.cwd()  # read now, as the answer may change it
        self._defined: list[tuple[str, Any]] = []
        self._shared: dict[str, Any] = {}  # fixtures, marks and hooks
        self._runs, self._pending, self._skipped = 0, 0, False
        # Tests often end by starting a runner, which would exit or hide its result.
        self._main = pytest.main
        vars(pytest)["main"] = vars(unittest)["main"] = lambda *_, **__: _Success()
        unittest.TextTestRunner.run = self._recording(unittest.TextTestRunner.run)  # type: ignore[method-assign]

    def notice(self, before: dict[str, Any]) -> None:
        """Record what a statement defined, before a later one can reuse the name."""
        self._defined += [(k, v) for k, v in self._names.items() if v is not before.get(k)]

    def run(self, helpers: list[str], classes: list[str]) -> None:
        tests: dict[str, Any] = {}
        for name, value in self._defined:
            if name in helpers:
                continue
            if not _is_test(name, value, classes):
                self._shared |= {} if isinstance(value, type) else {name: value}
                continue
            if isinstance(value, type):
                name = name if name.startswith("Test") else f"Test{name}"
                _await_methods(value)
            while name in tests:
                name += "_again"
            tests[name] = value
        self._defined = []
        if tests:
            self._collect_and_run(tests)

    def _collect_and_run(self, tests: dict[str, Any]) -> None:
        self._runs += 1
        sys.modules["_tests"] = types.SimpleNamespace(found=self._shared | tests)  # type: ignore[assignment]
        file, settings = self._folder / f"test_{self._runs}.py", self._folder / "pytest.ini"
        file.write_text("globals().update(__import__('_tests').found)")
        settings.write_text("[pytest]")
        self._checks.begin("The tests")
        status = self._main([*_OPTIONS, "-c", str(settings), str(file)], [self])
        if self._pending or status not in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED):
            self._checks.problems.append(f"{self._checks.label} stopped pytest before its end")
            self._checks.end(counts=True)

    def _recording(self, run: Callable[..., Any]) -> Callable[..., Any]:
        """Wrap a test's own unittest runner, so that its failures are recorded."""

        def recording(runner: Any, test: Any) -> Any:
            result = run(runner, test)
            for case, trace in (*result.failures, *result.errors):
                self._checks.problems.append(f"{case}: {trace.splitlines()[-1][:200]}")
            return result

        return recording

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            cause = report.longreprtext.strip().splitlines()[-1].removeprefix("E ").strip()
            self._checks.problems.append(f"The tests cannot be collected: {cause[:400]}")

    def pytest_collection_finish(self, session: pytest.Session) -> None:
        self._pending = len(session.items)

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._skipped = False
        self._checks.begin(nodeid.partition("::")[2].rpartition("::")[2][:200])

    @pytest.hookimpl(wrapper=True)
    def pytest_pyfunc_call(self, pyfuncitem: pytest.Function) -> Generator[None, Any, Any]:
        pyfuncitem.obj = _completed(pyfuncitem.obj)
        return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self, call: pytest.CallInfo[None]) -> Generator[None, Any, Any]:
        report = yield
        if report.skipped and self._may_skip:
            if type(report) is pytest.TestReport and not self._checks.problems:
                self._skipped = True
            elif hasattr(report, "wasxfail"):
                self._skipped, self._checks.problems = True, []
        elif not report.passed:
            self._checks.caught(call.excinfo.value if call.excinfo else AssertionError("it passed"))
        return report

    def pytest_runtest_logfinish(self) -> None:
        self._pending -= 1
        self._checks.end(counts=not self._skipped)


def _is_test(name: str, value: Any, unused_classes: list[str]) -> bool:
    if not isinstance(value, type):
        return name.startswith("test") and callable(value) and "fixture" not in repr(type(value))
    has_tests = any(x.startswith(("test", "Test")) or x == "runTest" for x in dir(value))
    named = name.startswith("Test") or name in unused_classes
    return has_tests and (named or issubclass(value, unittest.TestCase))


def _await_methods(case: type) -> None:
    """Make a plain `TestCase` run its async methods, which it would pass without running."""
    if issubclass(case, unittest.TestCase) and not hasattr(case, "asyncSetUp"):
        for name in unittest.TestLoader().getTestCaseNames(case):
            setattr(case, name, _completed(getattr(case, name)))


def _completed(test: Callable[..., Any]) -> Callable[..., None]:
    """Wrap a test so that a coroutine is awaited, and `False` or a generator fails."""

    @functools.wraps(test)
    def completed(*arguments: Any, **keywords: Any) -> None:
        result = test(*arguments, **keywords)
        if inspect.iscoroutine(result):
            result = asyncio.run(result)
        if result is False or inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise AssertionError(f"the test returned {result!r}")

    return completed
