"""The child process of `PythonTests`. It runs as a script, on the standard library alone.

It reports each step on a descriptor of its own, so exiting early or printing proves nothing.
"""

import ast
import json
import os
import resource
import sys
import types
from contextlib import suppress
from pathlib import Path
from typing import Any

SHOWN = 200


class Mismatch(AssertionError):
    pass


class Explain(ast.NodeTransformer):
    """Makes `assert a == b` say what `a` was."""

    def visit_Assert(self, node: ast.Assert) -> ast.AST:
        test = node.test
        if isinstance(test, ast.Compare) and [type(op) for op in test.ops] == [ast.Eq]:
            sides = [test.left, test.comparators[0]]
            if not isinstance(sides[0], ast.Call) and isinstance(sides[1], ast.Call):
                sides.reverse()
            arguments = [ast.Constant(ast.unparse(sides[0])), *sides]
            call = ast.Call(ast.Name("__expect__", ast.Load()), arguments, [])
            return ast.copy_location(ast.Expr(call), node)
        node.msg = node.msg or ast.Constant(f"{ast.unparse(test)} is not true")
        return node


def expect(source: str, actual: object, expected: object) -> None:
    if not actual == expected:  # noqa: SIM201  (an assert uses __eq__, not __ne__)
        shown = [repr(value)[:SHOWN] for value in (actual, expected)]
        raise Mismatch(f"{source[:SHOWN]} gave {shown[0]}, expected {shown[1]}")


def problem_in(source: str, names: dict[str, Any], *, is_test: bool) -> str | None:
    try:
        tree = ast.fix_missing_locations(Explain().visit(ast.parse(source, "answer.py")))
        before = dict(names)
        exec(compile(tree, "answer.py", "exec"), names)
        # A test written for pytest would otherwise pass without having run.
        for name, value in list(names.items()) if is_test else ():
            fresh = isinstance(value, types.FunctionType) and value is not before.get(name)
            if fresh and name.startswith("test") and not value.__code__.co_argcount:
                value()
    except BaseException as error:
        if isinstance(error, AssertionError) and str(error):
            return str(error)[: 4 * SHOWN]
        subject = source.strip().splitlines()[-1][:SHOWN] if is_test else "The code"
        return f"{subject} raised {type(error).__name__}: {str(error)[:SHOWN]}"
    return None


def main() -> None:
    descriptor, job_file = int(sys.argv[1]), Path("job.json")
    job = json.loads(job_file.read_text(encoding="utf-8"))
    job_file.unlink()
    for name, limit in job["limits"].items():
        with suppress(ValueError, OSError):  # macOS has no address-space limit
            resource.setrlimit(getattr(resource, name), (limit, limit))
    module = sys.modules["answer"] = types.ModuleType("answer")
    vars(module)["__expect__"] = expect
    write, encode = os.write, json.dumps

    def report(problem: str | None) -> None:
        write(descriptor, f"{job['token']}{encode(problem)}\n".encode())

    report(None)  # the runner itself works
    problem = problem_in(job["setup"], vars(module), is_test=False)
    report(problem := problem or problem_in(job["code"], vars(module), is_test=False))
    for test in [] if problem else job["tests"]:
        report(problem_in(test, vars(module), is_test=True))
    os._exit(0)  # the answer's threads and exit handlers do not get to linger


if __name__ == "__main__":
    main()
