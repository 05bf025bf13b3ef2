"""`CommandCheck`: run a program, such as a linter, on the answer."""

import ast
import os
import re
import shlex
import shutil
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.text import clip, fenced_blocks
from langgraph_reflexion.nodes.evaluators.process import run_bounded
from langgraph_reflexion.nodes.evaluators.protocol import EMPTY, Attempt, Score

FEEDBACK_CHARACTERS = 8000
_SUFFIXES = {
    **dict.fromkeys(["python", "python3", "py3"], "py"),
    **dict.fromkeys(["bash", "shell", "console"], "sh"),
    **{"javascript": "js", "typescript": "ts", "rust": "rs", "c++": "cpp", "text": "txt"},
}
_PROSE = (".md", ".txt", ".rst")
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:[^"\\]|\\.)*\"""", re.DOTALL)
_SHELL_SYNTAX = re.compile(r"[|&;<>`]|\$[({A-Za-z_]|\A\s*\w+=")
# Ruff and ESLint print this, and exit with 0, when they skip a file in another language.
_SKIPPED = re.compile(r"No Python files found|File ignored because")
_DEFINITION = re.compile(r"^(?:def|async def|class) ", re.MULTILINE)
_IMPORT = re.compile(r"^(?:import|from) ", re.MULTILINE)

MAX_MISTAKES = 20

_LOCATED = re.compile(r"^\S+?(?::\d+(?::\d+)?|\(\d+,\d+\)):\s*(.+)|^\s+\d+:\d+\s+(.+)")
_POINTER = re.compile(r"\s*--> \S+")
_SUMMARY = re.compile(r"(Found \d+ |\d+ (error|warning|problem|file)s?\b|note:|help:)", re.I)
_MASKS = [
    (re.compile(r"`[^`]*`|\"[^\"]*\"|(?<!\w)'[^']*'|‘[^’]*’|“[^”]*”"), "_"),
    (re.compile(r"(?<!\S)\S*(?:[/\\]\S|\w\.[a-z]{1,4}\b)\S*"), "_"),
    (re.compile(r"(?<![A-Za-z\d])\d+(\.\d+)?"), "N"),  # codes such as E501 stay
]


class CommandCheck:
    """Exit status 0 passes. The output is the feedback, and its distinct messages the mistakes.

    No shell is involved: the answer reaches the command only as a file.

    Args:
        command: With `{file}` for the answer's path, which otherwise comes last.
        suffix: The file's ending; by default that of the answer's code. The file holds that code,
            or the whole answer when it has no code fence or the suffix is .md, .txt or .rst.
        timeout: Seconds, after which the attempt fails.

    Example:
        >>> CommandCheck("ruff check --select D103 {file}")(Attempt(answer="def f(): ...")).mistakes
        {'D103 Missing docstring in public function': 'D103 Missing docstring in public function'}
    """

    def __init__(
        self,
        command: str | Sequence[str],
        *,
        suffix: str | None = None,
        timeout: float = 60,
        name: str | None = None,
    ) -> None:
        try:
            words = _words(command) if isinstance(command, str) else list(map(str, command))
        except ValueError as error:
            raise InputError(f"Cannot read the command {command!r}: {error}.") from None
        if not words or "{file}" in words[0]:
            raise InputError(f"The command {command!r} must start with a program.")
        if isinstance(command, str) and (sign := _SHELL_SYNTAX.search(_QUOTED.sub("-", command))):
            script = shlex.quote(re.sub(r"""(['"]?)\{file\}\1""", '"$1"', command))
            raise InputError(
                f"{command!r} has the shell syntax {sign[0]!r}, and checks have no shell. Quote "
                f"it, or name a shell: sh -c {script} sh {{file}}"
            )
        if not timeout > 0:
            raise InputError(f"timeout is {timeout!r}. Use a number of seconds above 0.")
        if suffix is not None and not re.fullmatch(r"(\.\w+)+", suffix):
            raise InputError(f"suffix is {suffix!r}. Use an ending such as '.py'.")
        # Tools installed beside this Python are found even when its environment is not active.
        program = shutil.which(words[0]) or shutil.which(words[0], path=Path(sys.executable).parent)
        if not program:
            raise InputError(f"The program {words[0]!r} was not found. Install it, or mend PATH.")
        placed = any("{file}" in word for word in words)
        self.command = [str(Path(program).absolute()), *words[1:], *([] if placed else ["{file}"])]
        self.suffix, self.timeout, self.name = suffix, timeout, name or Path(words[0]).name

    def __call__(self, attempt: Attempt) -> Score:
        language, code = _code_in(attempt.answer, self.suffix)
        content = attempt.answer if self.suffix in _PROSE else code
        if not content.strip():  # a linter would pass an empty file
            return EMPTY
        with tempfile.TemporaryDirectory() as folder:
            file = Path(folder).resolve() / f"answer{self.suffix or _suffix(language, code)}"
            file.write_bytes((content.rstrip("\n") + "\n").encode(errors="replace"))
            child = run_bounded(
                [word.replace("{file}", str(file)) for word in self.command],
                timeout=self.timeout,
                environment={**os.environ, "NO_COLOR": "1"},
            )
        if child.stopped_for:
            return Score(False, f"{self.name} was stopped: it took too much {child.stopped_for}.")
        output = _COLOUR.sub("", child.output)
        with suppress(ValueError):  # on Windows, another drive has no relative path
            output = output.replace(os.path.relpath(file), file.name)
        output = output.replace(str(file), file.name).strip()
        if child.code == 0 and not _SKIPPED.search(output):
            return Score(True, clip(output, FEEDBACK_CHARACTERS))
        # Linters exit with 1 for findings. A usage error is not the answer's fault, so it must
        # not cause a retry or a lesson.
        if child.code in (126, 127) or (child.code > 1 and _misused(output, file.name)):
            raise InputError(f"It exited with {child.code}: {clip(output, 300)}")
        feedback = clip(output, FEEDBACK_CHARACTERS) or f"{self.name} exited with {child.code}."
        return Score(False, feedback, mistakes=complaints(output))


def _words(command: str) -> list[str]:
    """Split a command as a POSIX shell does, but keep backslashes on Windows."""
    reader = shlex.shlex(command, posix=True)
    reader.whitespace_split, reader.commenters = True, ""
    reader.escape = "" if sys.platform == "win32" else "\\"
    return list(reader)


def _code_in(answer: str, suffix: str | None) -> tuple[str, str]:
    """The answer's language and code, without blocks that only install it or show its use."""
    blocks = [(_SUFFIXES.get(name, name), code) for name, code in fenced_blocks(answer)]
    if suffix:
        blocks = [block for block in blocks if f".{block[0]}" in (suffix, ".")] or blocks
    python = [code for language, code in blocks if language in ("", "py")]
    if ends := [end for end, code in enumerate(python, 1) if _DEFINITION.search(code)]:
        kept = (x for x in python[: ends[-1]] if _DEFINITION.search(x) or _IMPORT.search(x))
        return "py", "\n\n".join(kept)
    return min(blocks, key=lambda block: block[0] in ("sh", "txt"), default=("", answer))


def _misused(output: str, file: str) -> bool:
    """True if the output is a usage error, and not a finding about the file."""
    signs = r"usage:|--help|ruff failed|can't open file"
    return file not in output and bool(re.search(signs, output, re.IGNORECASE))


def _suffix(language: str, code: str) -> str:
    """The file ending for a fence's language. Unlabelled code is Python if it parses."""
    if re.fullmatch(r"[a-z0-9]{1,12}", language):
        return f".{language}"
    try:
        ast.parse(code)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return ".txt"
    return ".py"


def complaints(output: str) -> dict[str, str]:
    """The distinct messages in a command's output, by keys that are part of the stored format."""
    lines = [line[:500] for line in output.splitlines()[:2000] if line.strip()]
    messages = []
    for line, following in zip(lines, [*lines[1:], ""], strict=False):
        if _POINTER.match(following):  # as ruff and rustc print: the message, then its place
            messages.append(line)
        elif located := _LOCATED.match(line):
            messages.append(located[1] or located[2])
    if not messages:
        crashed = any(line.startswith(("Traceback (most", '  File "')) for line in lines)
        messages = lines[-1:] if crashed else lines
    found: dict[str, str] = {}
    for message in (" ".join(message.replace("[*] ", "").split()) for message in messages):
        if any(map(str.isalpha, message)) and not _SUMMARY.match(message):
            found.setdefault(masked(message), message)
    return dict(list(found.items())[:MAX_MISTAKES])


def masked(message: str) -> str:
    """Replace quoted names, paths and numbers, so that a message is the same for any file."""
    for pattern, mask in _MASKS:
        message = pattern.sub(mask, message)
    return message
