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
from langgraph_reflexion.experiments.batch.task import Task

FORMAT = 1
_RESULT = TypeAdapter(Result)


class _Meta(BaseModel):
    id: str
    settings: dict[str, Any]
    tasks: dict[str, str]


class Journal:
    """With no path it keeps nothing. `older`: it resumes results of the first release."""

    def __init__(
        self, path: Path | None, tasks: Sequence[Task], settings: Mapping[str, Any]
    ) -> None:
        self.path, self.id = path, uuid.uuid4().hex[:8]
        self.older = False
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
        """Its result from an earlier sitting. One that only ended in an error is run again."""
        results = self._done[arm, task.id]
        return results[task.repeat] if task.repeat < len(results) else None

    def add(self, result: Result, arm: str | None = None) -> None:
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
        meta = {"format": FORMAT, "id": self.id, "settings": settings, "tasks": digests}
        meta["version"] = version("langgraph-reflexion")
        lines = path.read_bytes().splitlines(keepends=True) if path.exists() else []
        if lines:
            earlier = _earlier_meta(path, meta_path)
            kept = self._resume(path, lines)
            if kept:
                _check_same(path, earlier, meta)
                meta["version"] = earlier.get("version")
                self.older = not meta["version"]
                self.id = meta["id"] = earlier["id"]
                meta["tasks"] = earlier["tasks"] | digests
            if kept != lines:
                _replace(path, b"".join(kept))
        _replace(meta_path, json.dumps(meta, indent=1).encode())
        path.touch()

    def _resume(self, path: Path, lines: list[bytes]) -> list[bytes]:
        """Take in the finished results, and return their lines."""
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
            # Outside `compare`, which has leave to repeat them, a side effect is never had again.
            acted = "arm" not in record and any("side_effects" in x for x in record["attempts"])
            if record["stop_reason"] != "error" or acted:
                self._done[record.pop("arm", None), record["task_id"]].append(record)
                kept.append(line if line.endswith(b"\n") else line + b"\n")
        return kept


def _cut_short(line: bytes, error: Exception) -> bool:
    """Whether a crash can have left it. Anything else is somebody's data."""
    begun = line.startswith((b"{", b"\0")) and not line.endswith(b"\n")
    return begun and not isinstance(error, ValidationError)


def _earlier_meta(path: Path, meta_path: Path) -> dict[str, Any]:
    try:
        meta: dict[str, Any] = json.loads(meta_path.read_bytes())
        if not (newer := meta["format"] > FORMAT):
            _Meta.model_validate(meta)
    except (FileNotFoundError, ValueError, KeyError, TypeError):
        raise InputError(
            f"{path} exists without a readable {meta_path.name}, so it cannot be resumed. "
            "Name another file."
        ) from None
    if newer:
        raise InputError(f"{path} has format {meta['format']}. Upgrade langgraph-reflexion.")
    return meta


def _check_same(path: Path, earlier: dict[str, Any], meta: dict[str, Any]) -> None:
    for name in (*earlier["settings"], *meta["settings"]):
        if (then := earlier["settings"].get(name)) != (now := meta["settings"].get(name)):
            raise InputError(
                f"{path} was run with {name} {then!r}, not {now!r}. Name another file."
            )
    for id, content in meta["tasks"].items():
        if earlier["tasks"].get(id, content) != content:
            raise InputError(f"The task {id} has changed since {path} was run. Name another file.")


def _replace(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)
