"""Write a file whole or not at all, and name one to SQLite."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PurePath
from tempfile import NamedTemporaryFile
from urllib.parse import urlsplit

from langgraph_reflexion.core.errors import InputError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Give a path to write to, which takes the target's place only if the block ends well.

    A file that exists keeps its mode and its owner, and a link to it stays a link.
    """
    target = Path(os.path.realpath(target))
    partial = target.with_name(f"{target.name}.partial")
    try:
        remove(partial)  # after a kill
        if before := target.stat() if target.is_file() else None:
            partial.touch(0o600)
        yield partial
        if before:
            if hasattr(os, "chown"):
                with suppress(PermissionError):
                    os.chown(partial, before.st_uid, before.st_gid)
            partial.chmod(before.st_mode)
        partial.replace(target)
    finally:
        remove(partial)


def sqlite_uri(file: PurePath, mode: str) -> str:
    """A file's URI for SQLite. That refuses a host, so a Windows share's goes into the path."""
    _, host, path, *_ = urlsplit(file.as_uri())
    return f"file://{host and f'//{host}'}{path}?mode={mode}"


def remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path)
    path.unlink(missing_ok=True)


def check_writable(path: Path, name: str) -> None:
    """Raise now if the file cannot be written later. It creates nothing."""
    try:
        if path.is_dir():
            raise InputError(f"{name} {path} is a folder. Name a file.")
        if path.is_file():
            path.open("a").close()
        elif not path.exists():
            target = path.resolve()
            folder = next(parent for parent in target.parents if parent.exists())
            NamedTemporaryFile(dir=folder).close()
    except OSError as error:
        raise InputError(f"Cannot write {name} {path}: {error.strerror}.") from error
