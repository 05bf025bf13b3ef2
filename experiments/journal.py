"""A batch's results file, which is also how the batch resumes.

`FILE` has one result a line. `FILE.meta` has the format version and what the results depend on.
"""

import json
import os
import threading
import uuid
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from importlib.metadata import version
from pathlib import Path
from typing import Any, Self

from filelock import FileLock, Timeout
from pydantic import BaseModel, TypeAdapter, ValidationError

from langgraph_reflexion.core.errors import InputError
from langgraph_reflexion.core.files import replacing
from langgraph_reflexion.core.ids import digest
from langgraph_reflexion.core.result import Result
from langgraph_reflexion.experiments.batch import Task

FORMAT = 1
_RESULT = TypeAdapter(Result)


class _Meta(BaseModel):
    """`FILE.meta`. `tasks` has each task's digest by its id. The first release had no `version`."""

    format: int
    id: str
    settings: dict[str, Any]
    tasks: dict[str, str]
    version: str | None = None


class Journal:
    """An open results file, locked against other batches. With no path it keeps nothing.

    Attributes:
        id: The batch's id, which stays the same when it resumes.
        from_first_release: Whether it resumes results that the first release wrote.
    """

    def __init__(
        self, path: Path | None, tasks: Sequence[Task], settings: Mapping[str, Any]
    ) -> None:
        self.path, self.id = path, uuid.uuid4().hex[:8]
        self.from_first_release = False
        self._done: defaultdict[tuple[str | None, str], list[Result]] = defaultdict(list)
        self._writing, self._held = threading.Lock(), ExitStack()
        if path is None or path == Path(os.devnull):
            self.path = None
            return
        if path.exists() and not path.is_file():  # reading a pipe back would wait for ever
            raise InputError(f"Cannot write {path}: results need an ordinary file.")
        try:
            with ExitStack() as held:
                path.parent.mkdir(parents=True, exist_ok=True)
                held.enter_context(FileLock(f"{path}.lock", timeout=0))
                self._open(path, tasks, json.loads(json.dumps(settings)))
                self._held = held.pop_all()
        except Timeout:
            raise InputError(
                f"Another batch is writing {path}. Wait, or name another file."
            ) from None
        except OSError as error:
            raise InputError(f"Cannot write {path}: {error.strerror}.") from error

    def finished(self, task: Task, arm: str | None = None) -> Result | None:
        """The task's stored result, or `None` if it is still to run."""
        results = self._done[arm, task.id]
        return results[task.repeat] if task.repeat < len(results) else None

    def add(self, result: Result, arm: str | None = None) -> None:
        """Append a result, and sync it to disk."""
        if self.path:
            line = json.dumps({"arm": arm, **result} if arm else result)
            with self._writing, self.path.open("a", encoding="utf-8") as file:
                file.write(line + "\n")
                file.flush()
                os.fsync(file.fileno())

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._held.close()

    def _open(self, path: Path, tasks: Sequence[Task], settings: dict[str, Any]) -> None:
        meta_path = Path(f"{path}.meta")
        digests = {x.id: x.source or digest(x.text, x.data) for x in tasks if not x.repeat}
        release = version("langgraph-reflexion")
        meta = _Meta(format=FORMAT, id=self.id, settings=settings, tasks=digests, version=release)
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        if lines:
            earlier = _read_meta(path, meta_path)
            kept = self._resume(path, lines)
            if kept:
                _check_same(path, earlier, meta)
                meta = earlier.model_copy(update={"tasks": earlier.tasks | digests})
                self.id, self.from_first_release = meta.id, not meta.version
            if kept != lines:
                _replace(path, b"".join(kept))
        _replace(meta_path, json.dumps(meta.model_dump(), indent=1).encode())
        path.touch()

    def _resume(self, path: Path, lines: list[bytes]) -> list[bytes]:
        """Load the finished results and return their lines. Errors are left out, to run again."""
        kept = []
        for number, line in enumerate(lines, 1):
            try:
                record = json.loads(line)
                _RESULT.validate_python(record)
            except (ValueError, RecursionError) as error:
                if not line.strip() or (line is lines[-1] and _cut_short(line, error)):
                    continue
                raise InputError(
                    f"{path}, line {number} is not a result. It needs one JSON object on each "
                    "line, in UTF-8. Mend or remove the line, or name another file."
                ) from None
            # A rerun would repeat side effects. Only `compare` has checked that it may.
            acted = "arm" not in record and any("side_effects" in x for x in record["attempts"])
            if record["stop_reason"] != "error" or acted:
                self._done[record.pop("arm", None), record["task_id"]].append(record)
                kept.append(line if line.endswith(b"\n") else line + b"\n")
        return kept


def _cut_short(line: bytes, error: Exception) -> bool:
    """Whether a crash can have left this last line. Any other may be the user's own data."""
    begun = line.startswith((b"{", b"\0")) and not line.endswith(b"\n")
    return begun and not isinstance(error, ValidationError)


def _read_meta(path: Path, meta_path: Path) -> _Meta:
    try:
        fields = json.loads(meta_path.read_bytes())
        if fields["format"] <= FORMAT:
            return _Meta.model_validate(fields)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} exists without a readable {meta_path.name}, so it cannot be resumed. "
            "Name another file."
        ) from None
    raise InputError(f"{path} has format {fields['format']}. Upgrade langgraph-reflexion.")


def _check_same(path: Path, earlier: _Meta, meta: _Meta) -> None:
    """Refuse to resume with other settings, or with a task that has changed."""
    for name in (*earlier.settings, *meta.settings):
        if (then := earlier.settings.get(name)) != (now := meta.settings.get(name)):
            raise InputError(
                f"{path} was run with {name} {then!r}, not {now!r}. Name another file."
            )
    for id, content in meta.tasks.items():
        if earlier.tasks.get(id, content) != content:
            raise InputError(f"The task {id} has changed since {path} was run. Name another file.")


def _replace(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
