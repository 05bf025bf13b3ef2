"""Programming: write a function, run its tests, and try again."""

import ast
import doctest
import re
import threading
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage

from langgraph_reflexion.core.errors import ModelError
from langgraph_reflexion.core.steps import Steps, call
from langgraph_reflexion.graphs.reflexion import Graph, create_reflexion
from langgraph_reflexion.models.asking import ask
from langgraph_reflexion.models.embedded import terse
from langgraph_reflexion.models.names import as_model
from langgraph_reflexion.models.wrappers import Model
from langgraph_reflexion.nodes import Attempt, Brief, Draft, PythonTests, Score
from langgraph_reflexion.nodes.actors.protocol import ModelActor
from langgraph_reflexion.nodes.evaluators.grading import Evaluators, When, listed
from langgraph_reflexion.nodes.evaluators.python_tests.plan import read_tests

INSTRUCTIONS = (
    "You write short Python code. Reply with one code block: the function, with no examples."
)
WRITE_TESTS = (
    "{task}\n\nDo not solve this. Write three one-line asserts that test a solution. "
    "If the task gives examples, use only those."
)
# Without an example, a small model writes the solution all the same.
EXAMPLE = (
    HumanMessage(WRITE_TESTS.format(task="Write `negate(n)`, which flips a number's sign.")),
    AIMessage("assert negate(2) == -2\nassert negate(-5) == 5\nassert negate(0) == 0"),
)
MAX_WRITTEN_TESTS, RUNS_KEPT = 6, 256
MAX_PROBE_CALLS, PROBE_SECONDS = 40, 3


def create_code(
    actor: Model | str,
    evaluators: Evaluators = (),
    *,
    timeout: float = 10,
    sandbox: bool = True,
    **options: Any,
) -> Graph:
    """A loop that writes Python, judged by `task_data["tests"]` or by tests that the model writes.

    `task_data["hidden_tests"]` grade only the final answer, into the result's `hidden`.

    Args:
        actor: A chat model or its name.
        evaluators: Further ones, such as a linter.
        timeout: As in `PythonTests`.
        sandbox: As in `PythonTests`.
        **options: As in `create_reflexion`.
    """
    model = as_model(actor, "actor")
    visible = PythonTests(timeout=timeout, sandbox=sandbox)
    hidden = PythonTests(key="hidden_tests", name="hidden_tests", timeout=timeout, sandbox=sandbox)
    probe = PythonTests(timeout=PROBE_SECONDS, sandbox=sandbox)

    def tests(attempt: Attempt) -> Score:
        chosen = attempt.data.get("tests") or attempt.artifacts["tests"]
        if not chosen:
            raise ModelError("The model wrote no test that parses. Give the task its own tests.")
        score = visible(replace(attempt, data={**attempt.data, "tests": chosen}))
        if options.get("candidates", 1) == 1:
            return score
        # Candidates agree if they give the same outputs for inputs near those of the tests.
        calls = list(dict.fromkeys(_calls(read_tests(chosen, "tests"))))[:MAX_PROBE_CALLS]
        return replace(score, outcome=probe.outputs(attempt, calls) if calls else None)

    defaults: dict[str, Any] = {
        "instructions": INSTRUCTIONS,
        "model": model,
        "hidden": When(lambda data: bool(data.get("hidden_tests")), hidden),
        "name": "code",
    }
    return create_reflexion(Programmer(model), [tests, *listed(evaluators)], **defaults | options)


class Programmer(ModelActor):
    """Writes the code. A task without tests gets its `>>>` examples, or tests by the model."""

    def __init__(self, model: Model) -> None:
        super().__init__(terse(model, 400, stop=["\n```\n"]))
        self._tester = terse(model, 200)
        self._writing = dict[str, Future[list[str]]]()  # by run
        self._lock = threading.Lock()

    def check_data(self, data: Mapping[str, Any]) -> None:
        for key in ("tests", "hidden_tests"):
            if data.get(key):
                read_tests(data[key], f"task_data[{key!r}]")

    def steps(self, brief: Brief, /) -> Steps[Draft]:
        if brief.data.get("tests"):
            return (yield from super().steps(brief))
        known = (x["artifacts"]["tests"] for x in brief.attempts if "tests" in x["artifacts"])
        if (tests := next(known, _examples_in(brief.task) or None)) is None:
            tests = yield from self._written(brief)
        draft = yield from super().steps(brief)
        return replace(draft, artifacts={"tests": tests})

    def _written(self, brief: Brief) -> Steps[list[str]]:
        """Have the model write tests once for a run, so that candidates' scores are comparable."""
        own = Future[list[str]]()
        with self._lock:
            shared = self._writing.setdefault(brief.run_id, own)
            if len(self._writing) > RUNS_KEPT:
                del self._writing[next(iter(self._writing))]
        if shared is own:
            prompt = [*EXAMPLE, HumanMessage(WRITE_TESTS.format(task=brief.task))]
            try:
                own.set_result(_asserts_in((yield from ask(self._tester, prompt))))
            except BaseException as error:
                self._writing.pop(brief.run_id, None)  # so that a resumed run asks again
                own.set_exception(error)
        tests: list[str] = yield from call(shared.result)
        return tests


def _examples_in(task: str) -> list[str]:
    """Turn the task's `>>>` examples into asserts, if each is a call with a literal result."""
    try:
        examples = doctest.DocTestParser().get_examples(re.sub(r'"""|\'\'\'|```', "\n", task))
    except ValueError:
        return []
    found = []
    for example in examples:
        try:
            called = ast.parse(example.source, mode="eval").body
            wanted = ast.literal_eval(example.want.strip())
        except (SyntaxError, ValueError, TypeError, RecursionError):
            return []  # it prepares the others, or shows printed text
        if not isinstance(called, ast.Call) or "print(" in example.source:
            return []
        found.append(f"assert {ast.unparse(called)} == {wanted!r}")
    return found


def _asserts_in(reply: str) -> list[str]:
    """Return the reply's distinct lines that parse as an assert with a call."""
    found = []
    for line in reply.splitlines():
        try:
            tree = ast.parse(line[line.index("assert ") :].strip("` "))
        except (SyntaxError, ValueError, RecursionError):
            continue
        if any(isinstance(node, ast.Call) for node in ast.walk(tree)):
            found.append(ast.unparse(tree.body[0]))
    return list(dict.fromkeys(found))[:MAX_WRITTEN_TESTS]


def _calls(tests: Sequence[str]) -> Iterator[str]:
    """Yield each call on literals in the tests, as it is and with each argument varied."""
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
