"""Choose the code blocks of an answer that the tests need, leaving out usage examples."""

import ast
import builtins
import re
import symtable
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

from langgraph_reflexion.core.text import fenced_blocks
from langgraph_reflexion.nodes.evaluators.python_tests.plan import Definition, names_in

_PYTHON = ("", "py", "py3", "python", "python3")
_DEFINED = re.compile(r"^(?:async +def|def|class) +(\w+)", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    """Some code, with the global names that it binds and those that it reads."""

    code: str
    defines: list[str]
    binds: set[str]
    reads: set[str]

    @classmethod
    def of(cls, code: str) -> Self:
        try:
            table = symtable.symtable(code, "answer.py", "exec")
        except (SyntaxError, ValueError, RecursionError, MemoryError):
            return cls(code, _DEFINED.findall(code), set(), set())  # the runner reports the error
        symbols = table.get_symbols()
        defines = [x.get_name() for x in symbols if x.is_namespace()]
        binds = {x.get_name() for x in symbols if x.is_assigned() or x.is_imported()}
        return cls(code, defines, binds, set(_globals_read(table)))


def _blocks_in(answer: str) -> list[Block]:
    if (whole := Block.of(answer)).binds:  # it is bare code, so any fence is in a string
        return [whole]
    fences = fenced_blocks(answer)
    python = [code for language, code in fences if language in _PYTHON]
    return list(map(Block.of, python or [fences[0][1] if fences else answer]))


def entry_point(answer: str, task: str) -> str:
    """Choose the function to test: the one the task names, else the last non-helper."""
    blocks = _blocks_in(answer)
    parsed = (node for block in blocks if block.binds for node in ast.parse(block.code).body)
    real = [node for node in parsed if isinstance(node, Definition) and not _is_demo(node)]

    def rank(name: str) -> tuple[bool, ...]:
        others = [node for node in real if node.name != name]
        is_named = bool(re.search(rf"\b{name}[(`]", task))
        return is_named, len(others) < len(real), name not in names_in(others)

    defined = [name for block in blocks for name in block.defines]
    return max(reversed(defined), key=rank, default="candidate")


def solution(answer: str, sources: list[str], entry: str) -> list[str]:
    """Return the blocks that define what the tests use, and the blocks that those need."""
    blocks, tests = _blocks_in(answer), Block.of("\n".join(sources))
    wanted = (tests.reads - set(tests.defines)) | {entry}
    chosen = [block for block in blocks if wanted.intersection(block.defines)] or blocks[:1]
    while True:
        missing = (tests.reads - tests.binds).union(*(block.reads for block in chosen))
        missing = missing.difference(vars(builtins), *(block.binds for block in chosen))
        if not (needed := next((block for block in blocks if block.binds & missing), None)):
            return [block.code for block in blocks if block in chosen or _only_imports(block)]
        chosen.append(needed)


def is_replaced(entry: str, answer: str, sources: list[str]) -> bool:
    """True if the tests define their own solution, and so use nothing of the answer."""
    blocks, tests = _blocks_in(answer), Block.of("\n".join(sources))
    used = tests.reads.intersection(name for block in blocks for name in block.defines)
    return entry in used - {"check", "main"} and used <= set(tests.defines)


def _only_imports(block: Block) -> bool:
    """Such a block is always kept, since the names of `from math import *` are unknown."""
    return all(re.match(r"\s*(from \S+ import |import |#|$)", x) for x in block.code.splitlines())


def _is_demo(node: Definition) -> bool:
    returns = any(isinstance(x, ast.Return | ast.Yield) and x.value for x in ast.walk(node))
    return not returns or bool(re.match(r"main$|test|demo|example", node.name, re.IGNORECASE))


def _globals_read(table: symtable.SymbolTable) -> Iterator[str]:
    yield from (x.get_name() for x in table.get_symbols() if x.is_referenced() and x.is_global())
    for child in table.get_children():
        yield from _globals_read(child)
